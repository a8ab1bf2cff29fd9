//! Reductions: each thread folds its own operands, and then the team folds its threads'.
//!
//! The order is fixed for a given grid. A partial result is an `Option`, so no type needs an identity.

use crate::{
    exec::{
        parallel::ActiveThreads,
        primitives,
        team::{self, TeamSlot},
    },
    markers,
    number::{cast, for_types},
    ownership::raw::{Lent, RawSlice},
    simt::warp,
};
use omp_abi::MAX_THREADS;
use std::{borrow::Borrow, marker::PhantomData};

/// A clause's operator, where primitive types get special treatment.
pub trait Operator: Copy + Send + Sync {
    /// The partial result of no operands. Where it is `Some`, the tests for `None` fold away.
    #[inline]
    fn identity<T: Copy>() -> Option<T> {
        None
    }

    /// The result for primitive integers, which wrap: partial sums may overflow where serial ones do not.
    #[inline]
    fn wrapping<T: Copy>(_: T, _: T) -> Option<T> {
        None
    }
}

macro_rules! arithmetic {
    ($(#[$doc:meta] $name:ident: $method:ident, $integer:literal, $float:literal;)*) => {$(
        #[$doc]
        #[derive(Clone, Copy)]
        pub struct $name;

        impl Operator for $name {
            #[inline]
            fn identity<T: Copy>() -> Option<T> {
                for_types!(N in integers {
                    if let Some(identity) = cast::<N, T>($integer) {
                        return Some(identity);
                    }
                });
                cast::<f32, T>($float).or(cast::<f64, T>($float))
            }

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn wrapping<T: Copy>(a: T, b: T) -> Option<T> {
                for_types!(N in integers {
                    if const { size_of::<T>() == size_of::<N>() }
                        && let Some(a) = cast::<T, N>(a)
                    {
                        return cast(a.$method(cast(b)?));
                    }
                });
                None
            }
        }
    )*};
}
arithmetic! {
    /// `+`
    Sum: wrapping_add, 0, -0.0;
    /// `*`
    Product: wrapping_mul, 1, 1.0;
}

/// Every other operator.
#[derive(Clone, Copy)]
pub struct Plain;

impl Operator for Plain {}

/// How to combine two `T`s: as the user's own statement does.
#[derive(Clone, Copy)]
pub struct Reducer<T, O, F> {
    operator: PhantomData<O>,
    combine: F,
    operand: PhantomData<T>,
}

impl<T: Copy, O: Operator, F: Fn(T, T) -> T + Copy> Reducer<T, O, F> {
    /// For a variable with the type of `_type`. A `with` clause's identity only helps to infer that type: no
    /// result depends on its being one.
    #[inline]
    pub fn new(_type: TypeOf<T>, _operator: O, _identity: Option<T>, combine: F) -> Self
    where
        F: Sync,
    {
        const { assert!(size_of::<F>() == 0, "a reduction's function must capture nothing") };
        Reducer { operator: PhantomData, combine, operand: PhantomData }
    }

    /// Combines two partial results.
    #[inline]
    pub fn merge(&self, a: Option<T>, b: Option<T>) -> Option<T> {
        match (a, b) {
            (Some(a), Some(b)) => Some(self.combine(a, b)),
            (a, None) => a,
            (None, b) => b,
        }
    }

    /// Combines two values.
    #[inline]
    pub fn combine(&self, a: T, b: T) -> T {
        match O::wrapping(a, b) {
            Some(wrapped) => wrapped,
            None => (self.combine)(a, b),
        }
    }

    /// A thread's partial result, before its first iteration.
    #[inline]
    pub fn start(&self) -> Partial<T, O, F> {
        Partial { reducer: *self, value: O::identity() }
    }

    /// Folds the active threads' values into the first one's. Every thread of the team calls it, unless it is `Alone`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn across(&self, active: ActiveThreads, mut value: Option<T>) -> Option<T> {
        if matches!(active, ActiveThreads::Alone) || primitives::team_size() == 1 {
            return value;
        }
        // A thread that has panicked would leave a hole in the shuffles. This also keeps a reduction's
        // partials from being written while the one before it still reads them.
        team::sync();
        let thread = primitives::thread_id();
        let threads = primitives::team_size();
        let size = primitives::warp_size();
        let (lane, lanes) = (warp::lane() as u32, warp::lanes() as u32);
        let mut distance = 1;
        while distance < size {
            let has_partner = lane + distance < lanes;
            let from = if has_partner { lane + distance } else { lane };
            let other = warp::shuffle_option(value, from, self.start().value.is_some());
            if has_partner && lane.is_multiple_of(2 * distance) {
                value = self.merge(value, other);
            }
            distance *= 2;
        }
        // Warps have at least 32 threads, except on the host, which takes several rounds.
        const SLOTS: u32 = MAX_THREADS / 32;
        let slots = team::memory::<[Option<T>; SLOTS as usize]>(TeamSlot::Partials).cast::<Option<T>>();
        let (warp, warps) = (thread / size, threads.div_ceil(size));
        let mut first = 1;
        while first < warps {
            let end = warps.min(first + SLOTS);
            if lane == 0 && (first..end).contains(&warp) {
                // SAFETY: the slot is this warp's until the barrier.
                unsafe { slots.add((warp - first) as usize).write(value) };
            }
            team::sync();
            if thread == 0 {
                for n in 0..end - first {
                    // Unrolled, it would take more registers than the user's loop.
                    markers::unroll::<1>();
                    // SAFETY: it was written before the barrier.
                    value = self.merge(value, unsafe { slots.add(n as usize).read() });
                }
            }
            first = end;
            if first < warps {
                team::sync();
            }
        }
        value
    }
}

/// Carries a type to [`Reducer::new`].
pub struct TypeOf<T>(PhantomData<T>);

/// The type of a variable.
#[inline]
pub fn type_of<T>(_: &T) -> TypeOf<T> {
    TypeOf(PhantomData)
}

impl<T> Default for TypeOf<T> {
    #[inline]
    fn default() -> Self {
        TypeOf(PhantomData)
    }
}

/// An operator's operand, which may be a reference.
#[inline]
pub fn operand<T: Copy>(operand: impl Borrow<T>) -> T {
    *operand.borrow()
}

/// What one thread has folded so far.
pub struct Partial<T, O, F> {
    reducer: Reducer<T, O, F>,
    pub(crate) value: Option<T>,
}

impl<T: Copy, O: Operator, F: Fn(T, T) -> T + Copy> Partial<T, O, F> {
    /// Folds in one operand.
    #[inline]
    pub fn push(&mut self, operand: T) {
        self.value = self.reducer.merge(self.value, Some(operand));
    }

    /// How it folds, for a `parallel_for` that reduces into it.
    #[inline]
    pub fn reducer(&self) -> Reducer<T, O, F> {
        self.reducer
    }

    /// Ends a `parallel_for`: the leader leaves the active threads' result in `total`.
    ///
    /// # Safety
    /// Every thread of the team calls it, unless it is `Alone`, with the one `total`.
    #[inline]
    pub unsafe fn finish_region(self, active: ActiveThreads, total: &Lent<'_, RawSlice<Option<T>>>) {
        let value = self.reducer.across(active, self.value);
        if active.leads() {
            // SAFETY: it is lent to the region, and only the leader touches it.
            unsafe { total.0.first.write(value) }
        }
    }

    /// Ends a kernel: the leader leaves the team's result in its slot, for the host to fold.
    ///
    /// # Safety
    /// Every thread of the team calls it, unless it is `Alone`, and `slots` has one for each team.
    #[inline]
    pub unsafe fn finish_team(self, active: ActiveThreads, slots: *mut Option<T>) {
        let total = self.reducer.across(active, self.value);
        if active.leads() {
            // SAFETY: the slot is this team's.
            unsafe { slots.add(primitives::team_id() as usize).write(total) }
        }
    }
}
