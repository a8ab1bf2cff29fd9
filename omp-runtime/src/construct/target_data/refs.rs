//! Enters a scope's variable in the table, and keeps it there.

use super::{MapClause, Start};
use crate::{
    Error,
    construct::{Clause, Region},
    layout::{HostSlice, InnerMapped, Node, walk},
    mapped::Residency,
    mapping::{EntryKind, EntryRef},
};
use omp_device::ownership::Access;
use std::ptr::NonNull;

/// What a scope has on one variable: a count on each entry, and the entries that it made for frozen data.
#[derive(Default)]
pub(super) struct ScopeRefs {
    references: Vec<EntryRef>,
    frozen: Vec<Residency>,
}

/// Whether an entry was there before the scope. If not, the count that it is born with is the scope's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Found,
    Made,
}

impl ScopeRefs {
    /// Enters everything under `root` in the table, and copies it in if the clause says so.
    ///
    /// # Safety
    /// `root` is borrowed for as long as the result lasts, and `residency` is its own.
    pub(super) unsafe fn new(
        clause: &MapClause,
        root: HostSlice,
        residency: Option<(NonNull<Residency>, Origin)>,
        access: Access,
    ) -> Result<ScopeRefs, Error> {
        let (device, mut refs) = (clause.region.device, ScopeRefs::default());
        clause.item.log(access, root.bytes());
        if device.is_host() || root.is_opaque {
            return Ok(refs);
        }
        let (own, mut nodes) = (residency.map(|(residency, _)| residency.cast()), Vec::new());
        // SAFETY: the caller keeps `root` borrowed.
        unsafe { walk((root, own), access, InnerMapped::Include, &mut nodes) };
        for node in nodes.iter().filter(|node| node.is_buffer() && !node.has_gaps) {
            let origin =
                residency.filter(|_| node.residency == own).map_or(Origin::Found, |(_, origin)| origin);
            refs.enter(clause, node, origin)?;
        }
        Ok(refs)
    }

    /// `origin` is that of the node's residency, if it has one.
    fn enter(&mut self, clause: &MapClause, node: &Node, origin: Origin) -> Result<(), Error> {
        let (buffer, residency) = (node.slice(), node.residency().map(|residency| (residency, origin)));
        let MapClause { region: Region { device, site, .. }, item, start, .. } = *clause;
        let addresses = buffer.addresses();
        let found = if residency.is_none() { device.find_plain(buffer).transpose()? } else { None };
        let (reference, origin) = match found {
            Some(reference) => (reference, Origin::Found),
            None => {
                let frozen = || Residency::of(buffer, clause.entry_origin(EntryKind::Frozen));
                let (residency, origin) =
                    residency.unwrap_or_else(|| (self.frozen.push_mut(frozen()), Origin::Made));
                let Some(entry) = residency.entry(buffer, node.is_lent) else { return Ok(()) };
                if start == Start::Lazy {
                    entry.register_on(device);
                    return Ok(());
                }
                (entry.acquire(device, Some(item.name))?, origin)
            }
        };
        if start == Start::Eager && item.present && !reference.entry.is_valid(device, &addresses) {
            return Err(item.absent(device));
        }
        if start == Start::Eager && matches!(item.clause, Clause::To | Clause::ToFrom) {
            reference.wait_for_tasks(&addresses, Access::Read)?;
            if item.always {
                reference.refresh(&addresses, site)?;
            }
            reference.make_current(&[addresses], (site, None))?;
        }
        self.references.extend((origin == Origin::Found).then_some(reference));
        Ok(())
    }
}
