//! Enters a scope's variable in the table, and keeps it there.

use super::{MapClause, Start};
use crate::{
    Error,
    construct::{Clause, Region},
    map::Block,
    mapped::Residency,
    mapping::{EntryKind, EntryRef},
};
use omp_device::ownership::Access;
use std::ptr::NonNull;

/// What a scope has on one variable: a count on each entry, and the entries that it made for frozen data.
#[derive(Default)]
pub(super) struct ScopeRefs {
    holds: Vec<EntryRef>,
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
    /// `root` is borrowed for as long as the result lasts, and `home` is its own.
    pub(super) unsafe fn new(
        clause: &MapClause,
        root: Block,
        home: Option<(NonNull<Residency>, Origin)>,
        access: Access,
    ) -> Result<ScopeRefs, Error> {
        let (device, mut refs) = (clause.region.device, ScopeRefs::default());
        clause.item.log(access, root.bytes());
        let mut blocks = vec![(root, home)];
        while let Some((block, home)) = blocks.pop().filter(|_| !device.is_host()) {
            if block.is_deep() {
                // SAFETY: it is reachable from `root`.
                let links = unsafe { block.links() };
                blocks.extend(
                    links.map(|link| (link.target, link.home.map(|own| (own, Origin::Found)).or(home))),
                );
            } else if block.bytes() != 0 {
                // SAFETY: whoever lent the root keeps its homes alive.
                refs.enter(clause, block, home.map(|(home, origin)| (unsafe { home.as_ref() }, origin)))?;
            }
        }
        Ok(refs)
    }

    fn enter(
        &mut self,
        clause: &MapClause,
        leaf: Block,
        home: Option<(&Residency, Origin)>,
    ) -> Result<(), Error> {
        let (MapClause { region: Region { device, site, .. }, item, start, .. }, addresses) =
            (*clause, leaf.addresses());
        let found = if home.is_none() { device.hold_plain(leaf).transpose()? } else { None };
        let (hold, origin) = match found {
            Some(hold) => (hold, Origin::Found),
            None => {
                let frozen = || Residency::new(leaf, clause.birth(EntryKind::Frozen));
                let (home, origin) = home.unwrap_or_else(|| (self.frozen.push_mut(frozen()), Origin::Made));
                let Some(entry) = home.entry(leaf) else { return Ok(()) };
                if start == Start::Lazy {
                    entry.announce(device);
                    return Ok(());
                }
                (entry.hold(device, Some(item.name))?, origin)
            }
        };
        if start == Start::Eager && item.present && !hold.entry.is_valid(device, &addresses) {
            return Err(item.absent(device));
        }
        if start == Start::Eager && matches!(item.clause, Clause::To | Clause::ToFrom) {
            hold.wait_for_tasks(&addresses, Access::Read)?;
            if item.always {
                hold.refresh(&addresses, site)?;
            }
            hold.provide(&[addresses], (site, None))?;
        }
        self.holds.extend((origin == Origin::Found).then_some(hold));
        Ok(())
    }
}
