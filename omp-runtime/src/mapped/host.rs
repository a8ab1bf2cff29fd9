//! Host access to a `Mapped`. In a kernel the same code runs with no residency, and so is plain access.

use super::{Mapped, Sequence, Storage, StorageMut, View, ViewMut};
use crate::{
    Error,
    layout::{HostSlice, Pointee, demand},
    mapping::Need,
    or_panic,
};
use omp_abi::Site;
use omp_device::{
    ownership::{Access, AccessSite, Position, Row},
    primitives,
};
use std::{
    fmt,
    ops::{Deref, DerefMut, Index, IndexMut},
    slice,
};

#[track_caller]
fn host_use() -> Need {
    (Site::caller(), Some("the host uses it"))
}

impl<V: ?Sized, S: Storage> Mapped<V, S> {
    /// Makes `part` of the value current on the host. The caller has borrowed `self` as `access` says.
    #[inline]
    #[track_caller]
    pub(super) fn prepare<T>(&self, part: *mut [T], access: Access) {
        if !primitives::is_gpu()
            && let Some(residency) = self.residency()
            && !residency.is_ready(access)
        {
            let part = HostSlice::of::<{ demand::NOTHING }, T>(part);
            // SAFETY: they are elements of `self`, and only callers that have it to themselves ask to write.
            or_panic(unsafe { residency.use_on_host(&[part], access, host_use()) }.map_err(Error::from));
        }
    }

    /// As `prepare`, for all of the value.
    #[inline]
    #[track_caller]
    pub(crate) fn prepared(&self, access: Access) -> *mut V
    where
        V: Pointee,
    {
        let (data, all) = (self.data.as_ptr(), V::as_elements(self.data.as_ptr()));
        if !primitives::is_gpu()
            && let Some(residency) = self.residency()
            && !residency.is_all_ready(access)
        {
            let root = HostSlice::of::<{ demand::NOTHING }, _>(all);
            // SAFETY: the value is `self`'s, and only callers that have it to themselves ask to write. An opaque one
            // has no views of its fields, so it is all that the residency has.
            let fetched = unsafe {
                match !V::IS_SLICE && (S::IS_OWNER || root.is_opaque) {
                    true => residency.use_all_on_host(access, host_use()),
                    false => residency.use_on_host(&[root], access, host_use()),
                }
            };
            or_panic(fetched.map_err(Error::from));
        }
        data
    }
}

impl<V: ?Sized + Pointee, S: Storage> Deref for Mapped<V, S> {
    type Target = V;
    #[inline]
    #[track_caller]
    fn deref(&self) -> &V {
        // SAFETY: the data is current, and becomes stale only through `&mut self`.
        unsafe { &*self.prepared(Access::Read) }
    }
}

impl<V: ?Sized + Pointee, S: StorageMut> DerefMut for Mapped<V, S> {
    #[inline]
    #[track_caller]
    fn deref_mut(&mut self) -> &mut V {
        // SAFETY: the data is current here and nowhere else, and no entry relies on a buffer that could now move.
        unsafe { &mut *self.prepared(Access::Write) }
    }
}

impl<T, V: Sequence<Element = T> + ?Sized, S: Storage> Mapped<V, S> {
    /// The elements at `index`, which may be stale.
    #[inline]
    #[track_caller]
    pub(super) fn part(&self, index: impl Position) -> *mut [T] {
        let all = self.elements();
        let range = index.checked(all.len(), AccessSite::read("Mapped"));
        std::ptr::slice_from_raw_parts_mut(all.cast::<T>().wrapping_add(range.start), range.len())
    }

    #[inline]
    #[track_caller]
    fn locate<I: Position>(&self, index: I, access: Access) -> *mut I::Output<T> {
        let part = self.part(index);
        self.prepare(part, access);
        I::pointer(part.cast(), part.len())
    }
}

impl<T, V: Sequence<Element = T> + ?Sized, S: Storage, I: Position> Index<I> for Mapped<V, S> {
    type Output = I::Output<T>;
    #[inline]
    #[track_caller]
    fn index(&self, index: I) -> &Self::Output {
        // SAFETY: `locate` has made these elements current, and they become stale only through `&mut self`.
        unsafe { &*self.locate(index, Access::Read) }
    }
}

impl<T, V: Sequence<Element = T> + ?Sized, S: StorageMut, I: Position> IndexMut<I> for Mapped<V, S> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, index: I) -> &mut Self::Output {
        // SAFETY: `locate` has made these elements current here and nowhere else, and `&mut self` is exclusive.
        unsafe { &mut *self.locate(index, Access::Write) }
    }
}

// SAFETY: a `Mapped` that allows writing has its elements to itself.
unsafe impl<T, V: Sequence<Element = T> + ?Sized, S: StorageMut> Row for Mapped<V, S> {
    type Element = T;
    #[inline]
    unsafe fn elements(row: *mut Self) -> *mut [T] {
        // SAFETY: the caller's loop has borrowed the row with `&mut`.
        unsafe { &*row }.locate(.., Access::Write)
    }
}

impl<V: ?Sized + Pointee + fmt::Debug, S: Storage> fmt::Debug for Mapped<V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: PartialEq, V: Sequence<Element = T> + ?Sized, S: Storage, O: AsRef<[T]> + ?Sized> PartialEq<O>
    for Mapped<V, S>
{
    #[track_caller]
    fn eq(&self, other: &O) -> bool {
        self[..] == *other.as_ref()
    }
}

impl<T: Eq, V: Sequence<Element = T> + ?Sized, S: Storage> Eq for Mapped<V, S> {}

impl<T, V: Sequence<Element = T> + ?Sized, S: Storage> AsRef<[T]> for Mapped<V, S> {
    #[track_caller]
    fn as_ref(&self) -> &[T] {
        &self[..]
    }
}

impl<T, V: Sequence<Element = T> + ?Sized, S: StorageMut> AsMut<[T]> for Mapped<V, S> {
    #[track_caller]
    fn as_mut(&mut self) -> &mut [T] {
        &mut self[..]
    }
}

macro_rules! iterators {
    ($($view:ident: &$($mutable:ident)?, $storage:ident, $iter:ident, $access:ident;)*) => {$(
        impl<'a, T: 'a, V: Sequence<Element = T> + ?Sized, S: $storage> IntoIterator for &'a $($mutable)? Mapped<V, S> {
            type Item = &'a $($mutable)? T;
            type IntoIter = slice::$iter<'a, T>;
            #[inline]
            #[track_caller]
            fn into_iter(self) -> Self::IntoIter {
                (&$($mutable)? self[..]).into_iter()
            }
        }

        impl<'a, T> IntoIterator for $view<'a, T> {
            type Item = &'a $($mutable)? T;
            type IntoIter = slice::$iter<'a, T>;
            #[inline]
            #[track_caller]
            fn into_iter(self) -> Self::IntoIter {
                // SAFETY: the data is current, and for a write nowhere else. The view's borrow keeps it so for `'a`.
                unsafe { &$($mutable)? *self.prepared(Access::$access) }.into_iter()
            }
        }
    )*};
}
iterators! {
    View: &, Storage, Iter, Read;
    ViewMut: &mut, StorageMut, IterMut, Write;
}
