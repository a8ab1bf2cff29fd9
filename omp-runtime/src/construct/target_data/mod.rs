//! Keeps borrowed data mapped for a while: `target_data`, and the statements between a region's kernels.
//!
//! What the scope only reads is frozen by its borrow, so kernels simply find it by address. What it writes is
//! lent to the code inside as a `Mapped`, which keeps host and device in step. Generated code owns the guards,
//! so none can be forgotten.

mod refs;
mod scope_guards;
mod strategies;

pub use scope_guards::{Exit, Frozen, Parameter, Passed, Taken, Written, parameter};
pub use strategies::Id;

use crate::{
    Error,
    construct::{Item, Region},
    diagnostics::{Info, log},
    layout::{HostSlice, demand},
    mapping::{self, EntryKind, EntryOrigin},
};
use omp_device::ownership::Part;
use std::ops::{Bound, RangeBounds};

/// When a scope copies its variables in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// At once, as `target_data` does.
    Eager,
    /// When a kernel needs them.
    Lazy,
}

/// An array section, or the whole variable.
pub type Section = (Bound<usize>, Bound<usize>);

/// Any range, as a [`Section`].
pub fn section(range: impl RangeBounds<usize>) -> Section {
    (range.start_bound().cloned(), range.end_bound().cloned())
}

/// One variable of one scope.
#[derive(Clone, Copy)]
pub struct MapClause {
    /// The construct.
    pub region: Region,
    /// When it copies.
    pub start: Start,
    /// The variable.
    pub item: &'static Item,
    /// Which of its elements.
    pub section: Section,
}

impl MapClause {
    fn entry_origin(&self, kind: EntryKind) -> EntryOrigin {
        EntryOrigin { kind, label: self.item.label(), is_named: true }
    }

    /// The section of `elements`. What does not map is left for a kernel that uses it to report.
    fn part<T>(&self, elements: *const [T]) -> Result<HostSlice, Error> {
        let Part { start, end } = self.item.section(&self.section, elements.len())?;
        Ok(HostSlice::of::<{ demand::NOTHING }, T>(elements).part(start..end))
    }
}

/// Logs the start of a `target_data`.
pub fn announce(region: Region) {
    log::info!(Info::Arguments, "the scope at {} keeps these on {}:", region.site, region.device);
}

/// Logs the table once a `target_data` has mapped its variables, and again when it has ended.
pub fn show_table(region: Region, moment: &str) {
    if Info::Table.is_on() {
        mapping::log_rows(region.device, Vec::new(), format_args!("the scope at {} {moment}", region.site));
    }
}
