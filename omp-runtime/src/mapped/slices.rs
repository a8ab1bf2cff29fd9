//! Views of a `Mapped` slice. Making one touches no data.

use super::{Divisible, Mapped, Storage, StorageMut, View, ViewMut};
use omp_device::ownership::Position;

impl<T, V: Storage<Target = [T]>> Mapped<V> {
    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.data.len()
    }

    /// Whether it has no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A view of some elements.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let x = Mapped::new(vec![1, 2, 3, 4]);
    /// assert_eq!(x.slice(1..3), [2, 3]);
    /// ```
    ///
    /// # Panics
    /// If the range is out of bounds.
    #[inline]
    #[track_caller]
    pub fn slice(&self, range: impl Position) -> View<'_, T> {
        // SAFETY: they are part of `self`, which the view borrows.
        unsafe { Mapped::borrowing(self.part(range), self.residency) }
    }
}

impl<T, V: StorageMut<Target = [T]>> Mapped<V> {
    /// A view of some elements, for writing.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let mut x = Mapped::new(vec![1, 2, 3, 4]);
    /// x.slice_mut(2..).fill(0);
    /// assert_eq!(x, [1, 2, 0, 0]);
    /// ```
    ///
    /// # Panics
    /// If the range is out of bounds.
    #[inline]
    #[track_caller]
    pub fn slice_mut(&mut self, range: impl Position) -> ViewMut<'_, T> {
        // SAFETY: they are part of `self`, which the view borrows.
        unsafe { Mapped::borrowing(self.part(range), self.residency) }
    }
}

impl<T, V: StorageMut<Target = [T]> + Divisible> Mapped<V> {
    /// Views of the elements before `middle`, and of the rest.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let mut x = Mapped::new(vec![1, 2, 3, 4]);
    /// let (front, mut back) = x.split_at_mut(2);
    /// back.copy_from(&front);
    /// assert_eq!(x, [1, 2, 1, 2]);
    /// ```
    ///
    /// # Panics
    /// If `middle` is beyond the length.
    #[inline]
    #[track_caller]
    pub fn split_at_mut(&mut self, middle: usize) -> (ViewMut<'_, T>, ViewMut<'_, T>) {
        // SAFETY: they are disjoint parts of `self`, which the views borrow.
        unsafe {
            (
                Mapped::borrowing(self.part(..middle), self.residency),
                Mapped::borrowing(self.part(middle..), self.residency),
            )
        }
    }

    /// Views of `size` elements each; the last may have fewer.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let mut x = Mapped::new(vec![1, 2, 3, 4]);
    /// for (mut chunk, value) in x.chunks_mut(3).zip(7..) {
    ///     chunk.fill(value);
    /// }
    /// assert_eq!(x, [7, 7, 7, 8]);
    /// ```
    ///
    /// # Panics
    /// If `size` is zero.
    #[inline]
    #[track_caller]
    pub fn chunks_mut<'a>(
        &'a mut self,
        size: usize,
    ) -> impl ExactSizeIterator<Item = ViewMut<'a, T>> + DoubleEndedIterator
    where
        T: 'a,
    {
        assert!(size != 0, "chunk size must be non-zero");
        let (this, len) = (&*self, self.len());
        // SAFETY: they are disjoint parts of `self`, which the views borrow.
        (0..len).step_by(size).map(move |start| unsafe {
            Mapped::borrowing(this.part(start..start + size.min(len - start)), this.residency)
        })
    }
}

impl<T> Clone for View<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for View<'_, T> {}

impl<'a, T> From<&'a [T]> for View<'a, T> {
    #[inline]
    fn from(slice: &'a [T]) -> Self {
        // SAFETY: `slice` is borrowed with `&` for `'a`, as a `View` says, and plain data needs no residency.
        unsafe { Mapped::borrowing(std::ptr::from_ref(slice).cast_mut(), None) }
    }
}

impl<'a, T> From<&'a mut [T]> for ViewMut<'a, T> {
    #[inline]
    fn from(slice: &'a mut [T]) -> Self {
        // SAFETY: `slice` is borrowed with `&mut` for `'a`, as a `ViewMut` says, and plain data needs no
        // residency.
        unsafe { Mapped::borrowing(std::ptr::from_mut(slice), None) }
    }
}
