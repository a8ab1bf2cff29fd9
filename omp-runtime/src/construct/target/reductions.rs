//! The host's half of a reduction across teams: each team leaves a partial result in a slot of the launch's
//! own, and the host folds them in the teams' order.

use super::{
    Item, Launch,
    binding::{Temporary, Use},
};
use crate::{
    device::{Failure, Stream},
    diagnostics::Cause,
    invalid,
    layout::{HostSlice, demand},
    mapped::ViewMut,
    plugin::{Address, Grid, Work},
};
use omp_abi::Site;
use omp_device::{
    ownership::Access,
    sync::{
        array_reduction::ArraySection,
        reduction::{Operator, Reducer, TypeOf},
    },
};
use std::{alloc::Layout, ops::RangeBounds, ptr, slice};

/// Without `num_teams`, an array reduction runs on no more teams than this much scratch allows.
const SCRATCH_BUDGET: usize = 64 << 20;

/// Where a kernel keeps one reduction's partial results.
#[derive(Clone, Copy, Default)]
pub struct Slots {
    totals: Address,
    scratch: Address,
}

impl Slots {
    /// The teams' results.
    #[inline]
    pub fn totals<T>(&self) -> *mut T {
        self.totals as *mut T
    }

    /// The threads' results, in an array reduction.
    #[inline]
    pub fn scratch<T>(&self) -> *mut T {
        self.scratch as *mut T
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Scalar,
    Array,
}

pub(super) struct Reduction<'a> {
    item: &'static Item,
    kind: Kind,
    /// Of one team's results.
    team: Layout,
    /// Has room for the teams' results, which need not be aligned here.
    partials: Vec<u8>,
    /// Combines one team's results, at this address, into the variable.
    combine: Box<dyn FnMut(*const u8) + 'a>,
    pub(super) memory: Option<Temporary>,
}

impl<'a> Launch<'a> {
    fn add_reduction<T: Copy, O: Operator + 'a, F: Fn(T, T) -> T + Copy + 'a>(
        &mut self,
        (item, kind): (&'static Item, Kind),
        elements: &'a mut [T],
        reducer: Reducer<T, O, F>,
    ) {
        HostSlice::of::<{ demand::NO_POINTERS }, T>(elements);
        item.log_as("reduction", size_of_val(elements));
        let team = Layout::array::<Option<T>>(elements.len()).expect("about the size of the array");
        let combine = Box::new(move |partials: *const u8| {
            for (index, element) in elements.iter_mut().enumerate() {
                // SAFETY: only `Reduction::fold` calls this, with a team's results: one for each element.
                let partial = unsafe { partials.cast::<Option<T>>().add(index).read_unaligned() };
                *element = partial.map_or(*element, |partial| reducer.combine(*element, partial));
            }
        });
        self.reductions.push(Reduction { item, kind, team, partials: Vec::new(), combine, memory: None });
    }

    /// A reduction into `variable`. `reducer` is given its type.
    pub fn reduce<T: Copy, O: Operator + 'a, F: Fn(T, T) -> T + Copy + 'a>(
        &mut self,
        item: &'static Item,
        variable: &'a mut T,
        reducer: impl FnOnce(TypeOf<T>) -> Reducer<T, O, F>,
    ) -> Reducer<T, O, F> {
        let reducer = reducer(TypeOf::default());
        self.add_reduction((item, Kind::Scalar), slice::from_mut(variable), reducer);
        reducer
    }

    /// A reduction into each element of a section.
    pub fn reduce_array<T: Copy, O: Operator + 'a, F: Fn(T, T) -> T + Copy + 'a>(
        &mut self,
        item: &'static Item,
        (view, section): (ViewMut<'a, T>, impl RangeBounds<usize>),
        reducer: impl FnOnce(TypeOf<T>) -> Reducer<T, O, F>,
    ) -> (Reducer<T, O, F>, ArraySection) {
        let (reducer, len) = (reducer(TypeOf::default()), view.len());
        let section = self.part(item, section, len);
        let (elements, residency) = view.slice(section.start..section.end).raw();
        // SAFETY: the elements are borrowed with `&mut` for `'a`, and are used only once they are current.
        self.attempt(|launch| unsafe {
            let used =
                Use::new(item, HostSlice::buffer(elements), residency.map(|it| it.as_ref()), Access::Write);
            launch.use_on_host(used, "a reduction ends on the host")?;
            launch.add_reduction((item, Kind::Array), &mut *elements, reducer);
            Ok(())
        });
        (reducer, ArraySection { len, section })
    }

    /// The threads of a team that have partial results.
    fn folding_threads(work: Work, grid: Grid) -> usize {
        if matches!(work, Work::Distribute(_)) { 1 } else { grid.threads as usize }
    }

    /// The most teams whose array reductions fit the budget.
    pub(super) fn affordable_teams(&self, work: Work, grid: Grid) -> u32 {
        let arrays = self.reductions.iter().filter(|reduction| reduction.kind == Kind::Array);
        let bytes: usize = arrays.map(|reduction| reduction.team.size()).sum();
        let teams = SCRATCH_BUDGET.checked_div(bytes.saturating_mul(Self::folding_threads(work, grid)));
        teams.map_or(grid.teams, |teams| teams.clamp(1, grid.teams as usize) as u32)
    }

    pub(super) fn allocate_slots(
        &mut self,
        work: Work,
        grid: Grid,
        slots: &mut [Slots],
    ) -> Result<(), Failure> {
        let (teams, threads) = (grid.teams as usize, Self::folding_threads(work, grid));
        for (reduction, slots) in self.reductions.iter_mut().zip(slots) {
            let label = reduction.item.label();
            let copies = if reduction.kind == Kind::Array { 1 + threads } else { 1 };
            let layout = (reduction.team.size().checked_mul(teams * copies))
                .and_then(|bytes| Layout::from_size_align(bytes.max(1), reduction.team.align()).ok())
                .ok_or_else(|| invalid!("the reduction of {label} is too large for {teams} teams"))?;
            let totals =
                reduction.memory.insert(Temporary::new(self.region.device, label, 0, layout)?).memory.address;
            *slots = Slots { totals, scratch: totals + reduction.team.size() * teams };
        }
        Ok(())
    }
}

impl Reduction<'_> {
    /// Queues the copy of the teams' results.
    pub(super) fn download(&mut self, stream: &mut Stream, grid: Grid, at: Site) -> Result<(), Failure> {
        let Some(slots) = &self.memory else { return Ok(()) };
        let bytes = self.team.size() * grid.teams as usize;
        self.partials.reserve_exact(bytes);
        let host = ptr::slice_from_raw_parts_mut(self.partials.as_mut_ptr(), bytes);
        let cause = Cause { bookkeeping: bytes, ..Cause::new(self.item.label(), at, None) };
        // SAFETY: both have a slot for each element of each team, and last until the launch has waited.
        unsafe {
            stream.download_results(host, slots.memory.address, cause, format_args!("the kernel at {at}"))
        }
    }

    /// # Safety
    /// The kernel and `download` have succeeded.
    pub(super) unsafe fn fold(&mut self, grid: Grid) {
        for team in 0..grid.teams as usize {
            (self.combine)(self.partials.as_ptr().wrapping_add(team * self.team.size()));
        }
    }
}
