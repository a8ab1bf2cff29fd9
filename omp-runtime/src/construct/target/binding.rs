//! Pointer-free data in a launch: where it is on the device, and the copies that it needs.

use super::{Clause, Item, Launch, returned::CopiedRange};
use crate::{
    device::{Allocation, Device, Failure, Stream},
    diagnostics::{Cause, Direction, Label, log},
    layout::{HostSlice, Strides},
    mapped::Residency,
    mapping::{self, EntryKind, EntryRef, Mapping},
    plugin::Address,
};
use omp_abi::Site;
use omp_device::ownership::Access;
use std::{alloc::Layout, ops::Range, slice};

/// Device memory that lasts for one launch.
pub(super) struct Temporary {
    pub(super) memory: Allocation,
    label: Label,
    host_address: usize,
}

impl Temporary {
    pub(super) fn new(device: Device, label: Label, host: usize, layout: Layout) -> Result<Self, Failure> {
        let memory = Allocation::new(device, layout, label)?;
        mapping::log_new(device, label, layout.size(), host, memory.address);
        Ok(Temporary { memory, label, host_address: host })
    }

    pub(super) fn mapping(&self) -> Mapping {
        let Temporary { label: Label { name, site }, host_address, .. } = *self;
        let bytes = self.memory.layout.size();
        Mapping { host_address, device_address: Some(self.memory.address), bytes, references: 1, name, site }
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        mapping::log_removed(self.memory.device, self.label, self.memory.layout.size());
    }
}

pub(super) enum Place {
    /// In the entry of the `Mapped` that it was borrowed from.
    Mapped(EntryRef),
    /// In an entry that was found by its address.
    Found(EntryRef),
    Temporary(Temporary),
}

/// What the kernel does with the data.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Read,
    Write,
    /// Writes all of it, and reads none.
    Overwrite,
}

/// Data that a kernel uses.
#[derive(Clone, Copy)]
pub(super) struct Use<'a> {
    pub(super) item: &'static Item,
    /// The item's, or that of a variable that it has captured.
    pub(super) name: &'static str,
    pub(super) slice: HostSlice,
    pub(super) access: Access,
    pub(super) residency: Option<&'a Residency>,
    /// Whether the residency has it through a reference.
    pub(super) is_lent: bool,
}

impl<'a> Use<'a> {
    /// Of a whole variable.
    #[inline]
    pub(super) fn new(
        item: &'static Item,
        slice: HostSlice,
        residency: Option<&'a Residency>,
        access: Access,
    ) -> Self {
        Use { item, name: item.name, slice, access, residency, is_lent: false }
    }
}

/// Takes the span of a written view that has gaps, so that only the view's own elements go on to their places.
struct BounceBuffer {
    strides: Strides,
    element_bytes: usize,
    /// Has room for the span.
    bytes: Vec<u8>,
}

pub(super) struct Binding {
    pub(super) item: &'static Item,
    name: &'static str,
    pub(super) addresses: Range<usize>,
    pub(super) role: Role,
    pub(super) place: Place,
    /// Whether it is a whole variable, whose old values need no dropping.
    pub(super) is_overwritable: bool,
    /// Whether it is the runtime's own, and not the user's.
    pub(super) is_bookkeeping: bool,
    bounce: Option<Box<BounceBuffer>>,
}

impl Binding {
    pub(super) fn access(&self) -> Access {
        if self.role == Role::Read { Access::Read } else { Access::Write }
    }

    pub(super) fn entry_ref(&self) -> Option<&EntryRef> {
        match &self.place {
            Place::Mapped(reference) | Place::Found(reference) => Some(reference),
            Place::Temporary(_) => None,
        }
    }

    pub(super) fn contains(&self, addresses: &Range<usize>) -> bool {
        self.addresses.start <= addresses.start && addresses.end <= self.addresses.end
    }

    fn translate(&self, host: usize) -> Address {
        match &self.place {
            Place::Mapped(reference) | Place::Found(reference) => reference.translate(host),
            Place::Temporary(temporary) => temporary.memory.address + (host - self.addresses.start),
        }
    }

    /// Of an entry, all of it, so that the results of two bindings are the same or apart.
    pub(super) fn copied(&self) -> CopiedRange<'_> {
        let entry = self.entry_ref();
        let host = entry.map_or(self.addresses.clone(), |reference| reference.entry.addresses());
        CopiedRange { device: self.translate(host.start), host, entry, residency: None }
    }

    pub(super) fn temporary(&self) -> Option<&Temporary> {
        if let Place::Temporary(temporary) = &self.place { Some(temporary) } else { None }
    }

    /// Whether a kernel may go on using it after the borrow ends.
    pub(super) fn can_outlive(&self) -> bool {
        matches!(&self.place, Place::Mapped(reference) if reference.entry.kind == EntryKind::Owned)
            && !self.item.always
    }

    pub(super) fn needs_upload(&self, device: Device) -> bool {
        self.role != Role::Overwrite
            && self.entry_ref().is_none_or(|reference| {
                !reference.was_current && !reference.entry.is_valid(device, &self.addresses)
            })
    }

    fn cause(&self, at: Site, implicit: Option<&'static str>) -> Cause {
        let bookkeeping = if self.is_bookkeeping { self.addresses.len() } else { 0 };
        Cause { label: Label { name: self.name, site: self.item.site }, at, implicit, bookkeeping }
    }

    /// Gives the device the values that the kernel may read.
    #[inline]
    pub(super) fn upload(&self, stream: &mut Stream, at: Site) -> Result<(), Failure> {
        let (start, bytes, reason) = (self.addresses.start, self.addresses.len(), self.item.upload_reason());
        if self.role == Role::Overwrite {
            return Ok(());
        }
        let Some(reference) = self.entry_ref() else {
            // SAFETY: the host's bytes are borrowed, and the temporary is as large.
            return unsafe {
                stream.copy(Direction::To, self.translate(start), start, bytes, self.cause(at, reason))
            };
        };
        if self.item.always && self.item.clause != Clause::From {
            reference.refresh(&self.addresses, at)?;
        }
        if !reference.was_current {
            reference.make_current(slice::from_ref(&self.addresses), (at, reason))?;
        }
        Ok(())
    }

    /// Queues the copy back of a temporary.
    pub(super) fn download(&mut self, stream: &mut Stream, at: Site) -> Result<(), Failure> {
        if self.role == Role::Read || self.entry_ref().is_some() {
            return Ok(());
        }
        let (start, cause) = (self.addresses.start, self.cause(at, self.item.download_reason()));
        let host = self.bounce.as_mut().map_or(start, |bounce| bounce.bytes.as_mut_ptr() as usize);
        // SAFETY: the host's bytes are the binding's own, or borrowed with `&mut`, until the launch has waited.
        unsafe { stream.copy(Direction::From, host, self.translate(start), self.addresses.len(), cause) }
    }

    /// Gives a view with gaps its elements. The kernel and `download` have succeeded.
    pub(super) fn deliver(&self) {
        let Some(bounce) = &self.bounce else { return };
        // SAFETY: the bounce buffer holds the span, and these bytes of the span are borrowed with `&mut`.
        bounce.strides.for_each_run(bounce.element_bytes, &mut |run| unsafe {
            let host = (self.addresses.start + run.start) as *mut u8;
            host.copy_from_nonoverlapping(bounce.bytes.as_ptr().add(run.start), run.len());
        });
    }
}

impl Launch<'_> {
    /// How many bindings a search looks at. A graph may make any number, and variables come first.
    pub(super) const SEARCHED: usize = 16;

    /// # Safety
    /// The slice has bytes and no pointers that are known. It is borrowed as its access says until the launch ends, and
    /// the residency is its own.
    #[inline]
    pub(super) unsafe fn place_buffer(&mut self, used: Use) -> Result<Address, Failure> {
        // Logs show the counts, so they take the long way.
        if !log::is_any_on()
            && !used.slice.is_opaque
            && let Some(entry) = used.residency.and_then(Residency::whole)
            && entry.holds(&used.slice.addresses(), 1)
            // SAFETY: the caller keeps the slice, and so the entry's owner, borrowed until the launch ends.
            && let Some(reference) = unsafe { entry.borrow_current(self.region.device) }
        {
            return Ok(self.bind(used, Place::Mapped(reference)));
        }
        // SAFETY: the caller keeps this buffer borrowed until the launch ends, and the residency is its own.
        unsafe { self.find(used) }?.map_or_else(|| self.place_temporary(used), Ok)
    }

    /// As `place_buffer`, for the span of a view whose gaps others may be using. No entry can have those.
    ///
    /// # Safety
    /// As for `place_buffer`, but only the elements that `strides` pick are borrowed.
    pub(super) unsafe fn place_with_gaps(&mut self, used: Use, strides: Strides) -> Result<Address, Failure> {
        // SAFETY: with no residency, `find` touches none of the slice.
        if let Some(address) = unsafe { self.find(Use { residency: None, ..used }) }? {
            return Ok(address);
        }
        let address = self.place_temporary(used)?;
        if used.access == Access::Write {
            let (element_bytes, bytes) = (used.slice.shape.size, Vec::with_capacity(used.slice.bytes()));
            self.bindings.last_mut().expect("just placed").bounce =
                Some(Box::new(BounceBuffer { strides, element_bytes, bytes }));
        }
        Ok(address)
    }

    pub(super) fn place_temporary(&mut self, used: Use) -> Result<Address, Failure> {
        let label = Label { name: used.name, site: used.item.site };
        let temporary = Temporary::new(self.region.device, label, used.slice.address, used.slice.layout())?;
        Ok(self.bind(used, Place::Temporary(temporary)))
    }

    /// Where the slice is, if it needs no new temporary. If it does, the host is current.
    ///
    /// # Safety
    /// As for `place_buffer`.
    pub(super) unsafe fn find(&mut self, used: Use) -> Result<Option<Address>, Failure> {
        let Use { item, name, slice, access, residency, is_lent } = used;
        let (device, addresses) = (self.region.device, slice.addresses());
        if residency.is_some_and(Residency::is_foreign) {
            return self.admit_foreign(item, slice.address).map(Some);
        }
        let stays_on_host = device.is_host() || slice.is_opaque;
        if !stays_on_host && let Some(entry) = residency.and_then(|it| it.entry(slice, is_lent)) {
            return Ok(Some(self.bind(used, Place::Mapped(entry.acquire(device, Some(name))?))));
        }
        // SAFETY: the caller has borrowed the slice as `access` says, and `residency` is its own.
        unsafe { self.use_on_host(used, "a region uses it") }?;
        if stays_on_host {
            self.use_in_place();
            return Ok(Some(slice.address));
        }
        // A plain `&mut` could be written again before the entry heard of it, so only reads look further.
        if access == Access::Write {
            return Ok(None);
        }
        if let Some(reference) = device.find_plain(slice) {
            return Ok(Some(self.bind(used, Place::Found(reference?))));
        }
        let mut temporaries = self.bindings.iter().take(Self::SEARCHED).filter(|it| it.entry_ref().is_none());
        let alias = temporaries.find(|other| other.role == Role::Read && other.contains(&addresses));
        let alias = alias.map(|other| other.translate(slice.address));
        Ok(alias.filter(|address| address.is_multiple_of(slice.shape.align)))
    }

    #[inline]
    fn bind(&mut self, used: Use, place: Place) -> Address {
        let binding = Binding {
            item: used.item,
            name: used.name,
            addresses: used.slice.addresses(),
            role: if used.access == Access::Read { Role::Read } else { Role::Write },
            place,
            is_overwritable: false,
            is_bookkeeping: false,
            bounce: None,
        };
        let address = binding.translate(used.slice.address);
        self.bindings.push(binding);
        address
    }
}
