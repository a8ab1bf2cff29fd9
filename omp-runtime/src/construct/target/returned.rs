//! Values that a kernel has made, whose references lead into its launch's variables.

use super::{Item, Launch};
use crate::{
    device::Failure,
    invalid,
    layout::{self, HostSlice, Link, PointerKind, demand},
    mapped::Residency,
    mapping::EntryRef,
    plugin::Address,
};
use omp_device::ownership::Access;
use std::ops::Range;

/// Host memory that the kernel has a copy of.
pub(super) struct CopiedRange<'a> {
    pub(super) device: Address,
    pub(super) host: Range<usize>,
    /// The entry that has the copy, if one does.
    pub(super) entry: Option<&'a EntryRef>,
    /// If the copy is in a pack, the residency of the host's data.
    pub(super) residency: Option<&'a Residency>,
}

impl Launch<'_> {
    /// Makes the references in `values` lead to the host's data, and makes that current.
    ///
    /// # Safety
    /// The launch has been committed. `values` are writable, and are what its kernel made.
    pub(crate) unsafe fn translate_results<T>(&self, item: &Item, values: *mut [T]) -> Result<(), Failure> {
        let values = HostSlice::of::<{ demand::MAPS }, T>(values);
        if !values.is_deep() || self.region.device.is_host() || !layout::is_described() {
            return Ok(());
        }
        let mut links = Vec::new();
        // SAFETY: the caller passes values that the kernel has made, which are valid but for their pointers.
        unsafe { values.for_each_link(&mut |link| links.push(link)) };
        links.retain(|link| link.target.bytes() != 0);
        links.sort_by_key(|link| link.target.address);

        let packed = self.graphs.iter().flat_map(|graph| graph.packed());
        let mut copies = Vec::from_iter(self.bindings.iter().map(|binding| binding.copied()).chain(packed));
        copies.sort_by_key(|copy| copy.device);
        let mut rest = &links[..];
        while let Some(first) = rest.first() {
            let copy = copies[..copies.partition_point(|copy| copy.device <= first.target.address)].last();
            let is_within = |link: &Link| {
                link.is_reference()
                    && copy.is_some_and(|copy| link.target.addresses().end <= copy.device + copy.host.len())
            };
            let (Some(copy), count @ 1..) = (copy, rest.iter().take_while(|link| is_within(link)).count())
            else {
                let (label, device) = (item.label(), self.region.device);
                return Err(Failure::from(invalid!(
                    "{label} points to memory of {device} that is no variable's, such as a constant: give an index or \
                     a copy instead"
                )));
            };
            // SAFETY: the links are of `values`, which are writable, and their targets lie in the copy.
            unsafe { self.redirect(rest.split_off(..count).expect("they were counted"), copy) }?;
        }
        Ok(())
    }

    /// # Safety
    /// The links' containers are writable, and their targets lie in `copy`, in the order of their addresses.
    unsafe fn redirect(&self, links: &[Link], copy: &CopiedRange) -> Result<(), Failure> {
        let need = (self.site, Some("a result refers to it"));
        let mut pieces: [Vec<Range<usize>>; 2] = Default::default();
        for link in links {
            let target =
                HostSlice { address: copy.host.start + (link.target.address - copy.device), ..link.target };
            let access = if link.pointer.kind == PointerKind::Shared { Access::Read } else { Access::Write };
            // SAFETY: the caller lets this write the container. The kernel could make the reference, so the launch has
            // borrowed its target as it says.
            unsafe {
                link.attach(link.base, target.address);
                copy.residency.map_or(Ok(()), |residency| residency.use_on_host(&[target], access, need))?;
            }
            let (pieces, new) = (&mut pieces[usize::from(access == Access::Write)], target.addresses());
            // One copy costs as much as some kilobytes more of another.
            let gap = if access == Access::Read { 4096 } else { 0 };
            let is_borrowed = |all| self.bindings.iter().take(Self::SEARCHED).any(|it| it.contains(&all));
            match pieces.last_mut() {
                Some(last) if new.start <= last.end + gap && is_borrowed(last.start..new.end) => {
                    last.end = last.end.max(new.end)
                }
                _ => pieces.push(new),
            }
        }
        if let Some(reference) = copy.entry {
            for (pieces, access) in pieces.iter().zip([Access::Read, Access::Write]) {
                reference.entry.use_on_host(pieces, access, need)?;
            }
        }
        Ok(())
    }
}
