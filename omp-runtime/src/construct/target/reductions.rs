//! The host's half of a reduction across teams: each team leaves a partial result in a slot of the launch's
//! own, and the host folds them in the teams' order.

use super::{Item, Launch, LaunchError, binding::Temporary};
use crate::{
    Error,
    device::{Cause, Device, Failure, Stream},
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
use std::{alloc::Layout, ops::RangeBounds, slice};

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

/// A reduction's variable, with its type erased.
trait Folder {
    /// Room on the host for `slots` partial results.
    fn reserve(&mut self, slots: usize) -> *mut u8;
    /// # Safety
    /// The room that was reserved has been filled.
    unsafe fn fold(&mut self, slots: usize);
}

struct ReducedElements<'a, T, O, F> {
    elements: &'a mut [T],
    reducer: Reducer<T, O, F>,
    partials: Vec<Option<T>>,
}

impl<T: Copy, O: Operator, F: Fn(T, T) -> T + Copy> Folder for ReducedElements<'_, T, O, F> {
    fn reserve(&mut self, slots: usize) -> *mut u8 {
        self.partials.reserve_exact(slots);
        self.partials.as_mut_ptr().cast()
    }

    unsafe fn fold(&mut self, slots: usize) {
        // SAFETY: `reserve` made room for `slots`, and the caller ensures that it has been filled.
        let partials = unsafe { slice::from_raw_parts(self.partials.as_ptr(), slots) };
        for team in partials.chunks(self.elements.len().max(1)) {
            for (element, partial) in self.elements.iter_mut().zip(team) {
                *element = partial.map_or(*element, |partial| self.reducer.combine(*element, partial));
            }
        }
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
    elements: usize,
    folder: Box<dyn Folder + 'a>,
    pub(super) memory: Option<Temporary>,
}

impl<'a> Launch<'a> {
    fn add_reduction<T, O, F>(
        &mut self,
        (item, kind): (&'static Item, Kind),
        elements: &'a mut [T],
        reducer: Reducer<T, O, F>,
    ) where
        T: Copy,
        O: Operator + 'a,
        F: Fn(T, T) -> T + Copy + 'a,
    {
        HostSlice::of::<{ demand::FLAT }, T>(elements);
        item.log_as("reduction", size_of_val(elements));
        let team = Layout::array::<Option<T>>(elements.len()).expect("about the size of the array");
        let (count, folder) =
            (elements.len(), Box::new(ReducedElements { elements, reducer, partials: Vec::new() }));
        self.reductions.push(Reduction { item, kind, team, elements: count, folder, memory: None });
    }

    /// A reduction into `variable`. `reducer` is given its type.
    pub fn reduce<T, O, F>(
        &mut self,
        item: &'static Item,
        variable: &'a mut T,
        reducer: impl FnOnce(TypeOf<T>) -> Reducer<T, O, F>,
    ) -> Reducer<T, O, F>
    where
        T: Copy,
        O: Operator + 'a,
        F: Fn(T, T) -> T + Copy + 'a,
    {
        let reducer = reducer(TypeOf::default());
        self.add_reduction((item, Kind::Scalar), slice::from_mut(variable), reducer);
        reducer
    }

    /// A reduction into each element of a section.
    pub fn reduce_array<T, O, F>(
        &mut self,
        item: &'static Item,
        (view, section): (ViewMut<'a, T>, impl RangeBounds<usize>),
        reducer: impl FnOnce(TypeOf<T>) -> Reducer<T, O, F>,
    ) -> (Reducer<T, O, F>, ArraySection)
    where
        T: Copy,
        O: Operator + 'a,
        F: Fn(T, T) -> T + Copy + 'a,
    {
        let (reducer, len) = (reducer(TypeOf::default()), view.len());
        let section = self.part(item, section, len);
        let (elements, residency) = view.slice(section.start..section.end).raw();
        // SAFETY: the elements are borrowed with `&mut` for `'a`, and are used only once they are current.
        self.attempt(|launch| unsafe {
            if let Some(residency) = residency {
                residency.as_ref().use_on_host(
                    &[HostSlice::flat(elements)],
                    Access::Write,
                    (launch.site, Some("a reduction ends on the host")),
                )?;
            }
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
        let each = arrays
            .map(|reduction| reduction.team.size())
            .sum::<usize>()
            .saturating_mul(Self::folding_threads(work, grid));
        SCRATCH_BUDGET
            .checked_div(each)
            .map_or(grid.teams, |teams| teams.clamp(1, grid.teams as usize) as u32)
    }

    pub(super) fn allocate_slots(
        &mut self,
        work: Work,
        grid: Grid,
        slots: &mut [Slots],
    ) -> Result<(), LaunchError> {
        let (teams, threads) = (grid.teams as usize, Self::folding_threads(work, grid));
        for (reduction, slots) in self.reductions.iter_mut().zip(slots) {
            let (label, copies) =
                (reduction.item.label(), if reduction.kind == Kind::Array { 1 + threads } else { 1 });
            let layout = (reduction.team.size().checked_mul(teams * copies))
                .and_then(|bytes| Layout::from_size_align(bytes.max(1), reduction.team.align()).ok())
                .ok_or_else(|| {
                    Error::invalid(format_args!("the reduction of {label} is too large for {teams} teams"))
                })?;
            let totals =
                reduction.memory.insert(Temporary::new(self.region.device, label, 0, layout)?).memory.address;
            *slots = Slots { totals, scratch: totals + reduction.team.size() * teams };
        }
        Ok(())
    }
}

impl Reduction<'_> {
    /// Queues the copy of the teams' results.
    pub(super) fn download(
        &mut self,
        stream: &mut Stream,
        (device, grid): (Device, Grid),
        at: Site,
    ) -> Result<(), Failure> {
        let (bytes, host) = (
            self.team.size() * grid.teams as usize,
            self.folder.reserve(self.elements * grid.teams as usize),
        );
        let (Some(slots), 1..) = (&self.memory, bytes) else { return Ok(()) };
        let (from, cause) =
            (slots.memory.address, Cause { bookkeeping: bytes, ..Cause::new(self.item.label(), at, None) });
        // SAFETY: both have a slot for each element of each team, and last until the launch has waited.
        unsafe {
            if device.is_host() {
                return stream
                    .queue()
                    .download(host, from, bytes)
                    .map_err(|fault| stream.failure(format!("the kernel at {at}"), fault));
            }
            stream.download(host, from, bytes, cause)
        }
    }

    /// # Safety
    /// The kernel and `download` have succeeded.
    pub(super) unsafe fn fold(&mut self, grid: Grid) {
        // SAFETY: `download` reserved this many slots, and the caller ensures that its copy has filled them.
        unsafe { self.folder.fold(self.elements * grid.teams as usize) }
    }
}
