//! Host access to a `Mapped`. In a kernel the same code runs with no residency, and so is plain access.

use super::{Mapped, Storage, StorageMut, View, ViewMut, addresses};
use crate::{Error, map::Pointee, or_panic};
use omp_abi::Site;
use omp_device::{
    ownership::{Access, AccessSite, Position, Row},
    primitives,
};
use std::{
    fmt,
    ops::{Deref, DerefMut, Index, IndexMut, Range},
    slice,
};

impl<V: Storage> Mapped<V> {
    /// Makes `addresses` current on the host. The caller has borrowed `self` as `access` says.
    #[inline]
    #[track_caller]
    pub(super) fn prepare(&self, addresses: Range<usize>, access: Access) {
        if !primitives::is_gpu()
            && let Some(residency) = self.residency()
            && !residency.is_ready(access)
        {
            // SAFETY: they are elements of `self`, and only callers that have it to themselves ask to write.
            let fetched = unsafe {
                residency.use_on_host(&[addresses], access, (Site::caller(), Some("the host uses it")))
            };
            or_panic(fetched.map_err(Error::from));
        }
    }

    #[inline]
    #[track_caller]
    fn prepared(&self, access: Access) -> *mut V::Target {
        self.prepare(self.addresses(), access);
        self.data.as_ptr()
    }
}

impl<V: Storage> Deref for Mapped<V> {
    type Target = V::Target;
    #[inline]
    #[track_caller]
    fn deref(&self) -> &V::Target {
        // SAFETY: the data is current, and becomes stale only through `&mut self`.
        unsafe { &*self.prepared(Access::Read) }
    }
}

impl<V: StorageMut> DerefMut for Mapped<V> {
    #[inline]
    #[track_caller]
    fn deref_mut(&mut self) -> &mut V::Target {
        // SAFETY: the data is current here and nowhere else.
        unsafe { &mut *self.prepared(Access::Write) }
    }
}

impl<T, V: Storage<Target = [T]>> Mapped<V> {
    /// The elements at `index`, which may be stale.
    #[inline]
    #[track_caller]
    pub(super) fn part(&self, index: impl Position) -> *mut [T] {
        let range = index.checked(self.data.len(), AccessSite::read("Mapped"));
        std::ptr::slice_from_raw_parts_mut(
            self.data.as_ptr().cast::<T>().wrapping_add(range.start),
            range.len(),
        )
    }

    #[inline]
    #[track_caller]
    fn locate<I: Position>(&self, index: I, access: Access) -> *mut I::Output<T> {
        let part = self.part(index);
        self.prepare(addresses(part), access);
        I::pointer(part.cast(), part.len())
    }
}

impl<T, V: Storage<Target = [T]>, I: Position> Index<I> for Mapped<V> {
    type Output = I::Output<T>;
    #[inline]
    #[track_caller]
    fn index(&self, index: I) -> &Self::Output {
        // SAFETY: `locate` has made these elements current, and they become stale only through `&mut self`.
        unsafe { &*self.locate(index, Access::Read) }
    }
}

impl<T, V: StorageMut<Target = [T]>, I: Position> IndexMut<I> for Mapped<V> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, index: I) -> &mut Self::Output {
        // SAFETY: `locate` has made these elements current here and nowhere else, and `&mut self` is exclusive.
        unsafe { &mut *self.locate(index, Access::Write) }
    }
}

// SAFETY: a `Mapped` that allows writing has its elements to itself.
unsafe impl<T, V: StorageMut<Target = [T]>> Row for Mapped<V> {
    type Element = T;
    #[inline]
    unsafe fn elements(row: *mut Self) -> *mut [T] {
        // SAFETY: the caller's loop has borrowed the row with `&mut`.
        Pointee::elements(unsafe { &*row }.prepared(Access::Write))
    }
}

impl<V: Storage<Target: fmt::Debug>> fmt::Debug for Mapped<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: PartialEq, V: Storage<Target = [T]>, O: AsRef<[T]> + ?Sized> PartialEq<O> for Mapped<V> {
    #[track_caller]
    fn eq(&self, other: &O) -> bool {
        **self == *other.as_ref()
    }
}

impl<T, V: Storage<Target = [T]>> AsRef<[T]> for Mapped<V> {
    #[track_caller]
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T, V: StorageMut<Target = [T]>> AsMut<[T]> for Mapped<V> {
    #[track_caller]
    fn as_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<'a, T: 'a, V: Storage<Target = [T]>> IntoIterator for &'a Mapped<V> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;
    #[inline]
    #[track_caller]
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T: 'a, V: StorageMut<Target = [T]>> IntoIterator for &'a mut Mapped<V> {
    type Item = &'a mut T;
    type IntoIter = slice::IterMut<'a, T>;
    #[inline]
    #[track_caller]
    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl<'a, T> IntoIterator for View<'a, T> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;
    #[inline]
    #[track_caller]
    fn into_iter(self) -> Self::IntoIter {
        // SAFETY: the data is current, and the view's shared borrow keeps it so for `'a`.
        unsafe { &*self.prepared(Access::Read) }.iter()
    }
}

impl<'a, T> IntoIterator for ViewMut<'a, T> {
    type Item = &'a mut T;
    type IntoIter = slice::IterMut<'a, T>;
    #[inline]
    #[track_caller]
    fn into_iter(self) -> Self::IntoIter {
        // SAFETY: the data is current here and nowhere else, and the view's borrow is exclusive for `'a`.
        unsafe { &mut *self.prepared(Access::Write) }.iter_mut()
    }
}
