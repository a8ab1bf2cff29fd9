//! Ownership by field: a loop that writes `p[i].force` may read `p[j].place` of any element.
//!
//! Such a loop must never borrow a whole element to reach one field, as another thread may hold a reference to another.
//! So `p[i].force` becomes `p[force.of(i)]`, which goes from a raw pointer to the element straight to the field.

use super::{
    raw::{Elements, Lent},
    rows::Row,
};
use std::marker::PhantomData;

/// Which part of an element a use is of, in one loop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Portion {
    /// It may take in an unwritten field, and more.
    Element,
    /// A field that lies apart from all the unwritten ones.
    OwnField,
    /// A field that no iteration writes.
    UnwrittenField,
}

/// Stands for a type.
pub struct Type<T: ?Sized>(PhantomData<fn(&T)>);

always_copy!([T: ?Sized] Type<T>);

impl<B: Elements> Lent<'_, B> {
    /// The type of its elements.
    #[inline]
    pub fn element_type(&self) -> Type<B::Element> {
        Type(PhantomData)
    }
}

impl<T: ?Sized> Type<T> {
    /// Gives a probe the type.
    pub fn never<'a>(self) -> &'a T {
        unreachable!("checks are not evaluated")
    }

    /// The type of a field. rustc refuses the closure if that is a union's, or may be misaligned.
    #[inline]
    pub fn field<U: ?Sized>(self, _: impl FnOnce(&T) -> &U) -> Type<U> {
        Type(PhantomData)
    }
}

impl<T> Type<T> {
    /// The type of a row's elements.
    #[inline]
    pub fn in_row(self) -> Type<T::Element>
    where
        T: Row,
    {
        Type(PhantomData)
    }

    /// # Safety
    /// Both closures give the address of the same field of a valid element. The field is used only to index the
    /// proxy whose elements these are, and on an `Unowned` only if no thread writes it.
    #[inline]
    pub unsafe fn projection<U, R, W>(self, read: R, write: W) -> Field<R, W>
    where
        R: Fn(*mut T) -> *const U + Copy,
        W: Fn(*mut T) -> *mut U + Copy,
    {
        Field { read, write }
    }
}

/// The way from an element to a field. There are two closures since a type's `Deref` may lie on it.
#[derive(Clone, Copy)]
pub struct Field<R, W> {
    read: R,
    write: W,
}

impl<R, W> Field<R, W> {
    /// This field of the element at `index`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn of<I>(self, index: I) -> Projected<I, R, W> {
        Projected { index, read: self.read, write: self.write }
    }
}

/// An index and a [`Field`].
pub struct Projected<I, R, W> {
    pub(crate) index: I,
    pub(crate) read: R,
    pub(crate) write: W,
}
