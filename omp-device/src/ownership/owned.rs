//! What an iteration sees of a variable whose elements each have one writer.

use super::{
    fields::{Portion, Projected},
    raw::{Access, AccessSite, Elements, Found, Lent, RawIndex, Writable},
};
use std::{
    marker::PhantomData,
    ops::{Index, IndexMut},
};

/// An index, after what the macros know of it in one loop: a guess at why the iteration may use it, which only saves a
/// search, and its portion.
#[derive(Clone, Copy)]
pub struct Hint<G, I>(pub G, pub Portion, pub I);

/// Decides which elements one iteration may use, where they are found as a `B` finds an `I`.
///
/// # Safety
/// Among the rules of a loop's iterations, if one lets an element be written, no other lets it be used.
pub unsafe trait Rule<B: RawIndex<I>, I>: Copy {
    /// See [`Hint`].
    type Guess;
    /// Panics unless the iteration may use what has been `found`.
    fn check(&self, raw: &B, guess: Self::Guess, found: &Found<B::Output, B::Coordinates>, by: AccessSite);
}

/// A [`RawIndex`] that lets through only what one iteration may use.
#[derive(Clone, Copy)]
pub struct Checked<B, R> {
    raw: B,
    rule: R,
    /// Whether the rule covers only the fields that the loop may write, so that it can read the others anywhere.
    is_by_field: bool,
}

impl<B: Elements, R: Copy> Elements for Checked<B, R> {
    type Element = B::Element;
    type Storage = B::Storage;
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn storage(&self) -> &B::Storage {
        self.raw.storage()
    }
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn pitch(&self, axis: usize) -> i64 {
        self.raw.pitch(axis)
    }
}

const SHARED_FIELD: &str = "this writes a part of `{name}{indices}` that other iterations may be reading: read \
    their fields from a copy of `{name}`";

// SAFETY: the pointer and the coordinates are the inner `RawIndex`'s.
unsafe impl<B: RawIndex<I>, I, G, R: Rule<B, I, Guess = G>> RawIndex<Hint<G, I>> for Checked<B, R> {
    type Output = B::Output;
    type Coordinates = B::Coordinates;
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn find(&self, hint: Hint<G, I>, by: AccessSite) -> Found<B::Output, B::Coordinates> {
        let Hint(guess, portion, index) = hint;
        let mut found = self.raw.find(index, by);
        match (if self.is_by_field { portion } else { Portion::OwnField }, by.access) {
            // The element may be another team's, whose marks this loop must leave alone.
            (_, Access::Read) if found.is_unwritten => {}
            (Portion::UnwrittenField, Access::Read) => found.is_unwritten = true,
            (Portion::UnwrittenField | Portion::Element, Access::Write) => {
                by.fail_at(SHARED_FIELD, found.first)
            }
            _ => self.rule.check(&self.raw, guess, &found, by),
        }
        found
    }
}

/// A written variable in one iteration. It gives `&mut` to the iteration's own elements, and `&` also to those
/// that no iteration owns.
pub struct Owned<'a, B, R> {
    checked: Checked<B, R>,
    name: &'static str,
    borrow: PhantomData<&'a mut ()>,
}

impl<'a, B: Elements, R> Owned<'a, B, R> {
    /// # Safety
    /// All the loop's iterations have rules of one kind, made from the same proof or marks, and each has only one.
    ///
    /// If `is_by_field`, every iteration says so. Each hint's portion is then true of the field that goes with it,
    /// and the element's type finds those fields without `Deref`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn new(lent: &Lent<'a, B>, name: &'static str, rule: R, is_by_field: bool) -> Self {
        Owned { checked: Checked { raw: lent.0, rule, is_by_field }, name, borrow: PhantomData }
    }

    /// See [`Elements::storage`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn __omp_storage(&self) -> &B::Storage {
        self.checked.raw.storage()
    }
}

impl<B: RawIndex<I>, R: Rule<B, I, Guess = G>, G, I> Index<Hint<G, I>> for Owned<'_, B, R> {
    type Output = B::Output;
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    fn index(&self, index: Hint<G, I>) -> &B::Output {
        // SAFETY: the rule has found that no other iteration may write these elements.
        unsafe { &*self.checked.find(index, AccessSite::read(self.name)).pointer }
    }
}

impl<B: RawIndex<I>, R: Rule<B, I, Guess = G>, G, I> IndexMut<Hint<G, I>> for Owned<'_, B, R> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    fn index_mut(&mut self, index: Hint<G, I>) -> &mut B::Output {
        // SAFETY: the rule has found that no other iteration may read or write these elements.
        unsafe { &mut *self.checked.find(index, AccessSite::write(self.name)).pointer }
    }
}

impl<B, R, I, E, T, Read, Write> Index<Projected<I, Read, Write>> for Owned<'_, B, R>
where
    Checked<B, R>: RawIndex<I, Output = E>,
    Read: FnOnce(*mut E) -> *const T,
{
    type Output = T;
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    fn index(&self, Projected { index, read, .. }: Projected<I, Read, Write>) -> &T {
        // SAFETY: no other iteration may write the element, or else, as `new`'s caller ensures, none writes this field.
        unsafe { &*read(self.checked.find(index, AccessSite::read(self.name)).pointer) }
    }
}

impl<B, R, I, E, T, Read, Write> IndexMut<Projected<I, Read, Write>> for Owned<'_, B, R>
where
    Checked<B, R>: RawIndex<I, Output = E>,
    Read: FnOnce(*mut E) -> *const T,
    Write: FnOnce(*mut E) -> *mut T,
{
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    fn index_mut(&mut self, Projected { index, write, .. }: Projected<I, Read, Write>) -> &mut T {
        // SAFETY: the element is this iteration's, and `new`'s caller ensures that others read only other fields.
        unsafe { &mut *write(self.checked.find(index, AccessSite::write(self.name)).pointer) }
    }
}

// SAFETY: it goes on checking each access.
unsafe impl<B: Copy, R: Copy> Writable for Owned<'_, B, R> {
    type Raw = Checked<B, R>;
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn raw(&mut self) -> Self::Raw {
        self.checked
    }
}
