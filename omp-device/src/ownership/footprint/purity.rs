//! Whether evaluating some code before a loop can have a side effect, as rustc has found from its operands' types.
//!
//! The answer is a type, so that what only impure code needs, such as samples and marks, costs pure code nothing. The
//! two types have the same methods, and are like the two variants of an `Option` of that thing.

use super::super::{
    affine::{Affine, Guess},
    marks::{Disjoint, Marks},
    owned::Rule,
    raw::{AccessSite, Found, RawIndex},
};
use std::{marker::PhantomData, ops::Deref};

/// The code runs nothing of the user's, so no `T` is needed.
pub struct Pure<T = ()>(PhantomData<fn() -> T>);

always_copy!([T] Pure<T>);

impl Default for Pure {
    #[inline(always)]
    fn default() -> Self {
        Pure(PhantomData)
    }
}

/// The code may run a function of the user's, so it needs a `T`.
#[derive(Clone, Copy, Default)]
pub struct Impure<T = ()>(pub T);

impl<T> Pure<T> {
    /// True.
    #[inline(always)]
    pub fn is_pure(&self) -> bool {
        true
    }

    /// The purity of this code and some other.
    #[inline(always)]
    pub fn and<P>(self, other: P) -> P {
        other
    }

    /// Never calls `make`.
    #[inline(always)]
    pub fn map<U>(self, _make: impl FnOnce(T) -> U) -> Pure<U> {
        Pure(PhantomData)
    }

    /// Nothing.
    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        None
    }
}

impl<T> Impure<T> {
    /// False.
    #[inline(always)]
    pub fn is_pure(&self) -> bool {
        false
    }

    /// The purity of this code and some other.
    #[inline(always)]
    pub fn and<P>(self, _other: P) -> Self {
        self
    }

    /// Calls `make`.
    #[inline(always)]
    pub fn map<U>(self, make: impl FnOnce(T) -> U) -> Impure<U> {
        Impure(make(self.0))
    }

    /// What is needed.
    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        Some(&self.0)
    }
}

impl<T> Deref for Impure<T> {
    type Target = T;
    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<const N: usize> Pure<Marks<N>> {
    /// An iteration's rule: that of the footprint, whose fixed values have been evaluated.
    ///
    /// # Safety
    /// None is needed: it is `unsafe` like [`Impure::rule`].
    #[inline(always)]
    pub unsafe fn rule<A>(self, affine: A, _iteration: usize) -> A {
        affine
    }
}

impl<const N: usize> Impure<Marks<N>> {
    /// An iteration's rule: that of the marks, since the footprint lacks its fixed values.
    ///
    /// # Safety
    /// As for [`Marks::rule`].
    #[inline]
    pub unsafe fn rule<U, const D: usize, const S: usize>(
        self,
        _affine: Affine<'_, U, D, S>,
        iteration: usize,
    ) -> Unguessed<N, D> {
        // SAFETY: the caller is the kernel of these marks, and passes an iteration below its trip count.
        Unguessed(unsafe { self.0.rule(iteration) })
    }
}

/// The rule of marks, for indices that come with guesses for a footprint of `D` dimensions.
#[derive(Clone, Copy)]
pub struct Unguessed<const N: usize, const D: usize>(Disjoint<N>);

// SAFETY: it allows just what the marks allow.
unsafe impl<B: RawIndex<I>, I, const N: usize, const D: usize> Rule<B, I> for Unguessed<N, D> {
    type Guess = Guess<D>;
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn check(&self, raw: &B, _: Guess<D>, found: &Found<B::Output, B::Coordinates>, by: AccessSite) {
        Rule::<B, I>::check(&self.0, raw, (), found, by);
    }
}
