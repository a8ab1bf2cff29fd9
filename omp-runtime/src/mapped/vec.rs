//! Makes, grows and shrinks a `Mapped<Vec<T>>` without moving the elements that stay.

use super::{Mapped, Residency};
use crate::{
    Error,
    device::{Allocation, Device},
    layout::HostSlice,
    mapping::Blank,
    or_panic,
};
use bytemuck::Pod;
use omp_device::ownership::Access;
use std::{
    mem::{self, MaybeUninit},
    ptr,
};

impl<T> Mapped<Vec<T>> {
    /// Takes elements that no device needs to be sent.
    #[track_caller]
    fn blank(elements: Vec<T>, blank: Blank) -> Self {
        let mapped = Mapped::owning(elements);
        mapped.cover();
        mapped.residency().and_then(Residency::whole).inspect(|entry| entry.assume(blank));
        mapped
    }

    /// The `len` elements that a kernel has left at the start of `memory`. Nothing is copied.
    ///
    /// # Safety
    /// They are valid, and hold no pointers. `memory` is aligned for them and on `device`, which is not the host.
    #[track_caller]
    pub(crate) unsafe fn adopt(device: Device, memory: Allocation, len: usize) -> Self {
        let mapped = Mapped::uninit(len);
        mapped.entry().inspect(|entry| entry.adopt(device, memory));
        // SAFETY: the caller ensures that the elements are valid where they are now current.
        unsafe { mapped.assume_init(len) }
    }

    /// Appends `value`, which the next region sends. As in a `Vec`, the buffer moves only when it is full, and only
    /// then are the other elements fetched and sent again.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let mut x = Mapped::new(vec![1, 2]);
    /// x.push(3);
    /// assert_eq!(x, [1, 2, 3]);
    /// ```
    #[track_caller]
    pub fn push(&mut self, value: T) {
        self.extend([value]);
    }

    /// Drops the elements from `len` on. Those before it stay on the device.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let mut x = Mapped::new(vec![1, 2, 3]);
    /// x.truncate(1);
    /// assert_eq!(x, [1]);
    /// ```
    #[track_caller]
    pub fn truncate(&mut self, len: usize) {
        let tail = self.part(len.min(self.len())..);
        let addresses = HostSlice::buffer(tail).addresses();
        match self.entry().filter(|_| !mem::needs_drop::<T>()) {
            Some(entry) => or_panic(entry.overwrite_on_host(&addresses).map_err(Error::from)),
            None => self.prepare(tail, Access::Write),
        }
        // SAFETY: `&mut self` is exclusive, the buffer stays where it is, and the elements that are dropped are
        // current.
        unsafe { self.data.as_mut() }.truncate(len);
    }

    /// Drops all elements, and keeps the memory on both sides.
    #[track_caller]
    pub fn clear(&mut self) {
        self.truncate(0);
    }

    /// As [`truncate`](Mapped::truncate), or as [`push`](Mapped::push) of copies of `value`.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let mut x = Mapped::new(vec![1]);
    /// x.resize(3, 7);
    /// assert_eq!(x, [1, 7, 7]);
    /// ```
    #[track_caller]
    pub fn resize(&mut self, len: usize, value: T)
    where
        T: Clone,
    {
        self.truncate(len);
        self.extend(std::iter::repeat_n(value, len - self.len()));
    }

    /// Makes room for `more` elements, in the buffer and in its entry.
    #[track_caller]
    fn make_room(&mut self, more: usize) {
        // SAFETY: the `Vec` itself is always current on the host.
        let buffer = |this: &Self| unsafe { (this.data.as_ref().as_ptr(), this.data.as_ref().capacity()) };
        let ((start, capacity), len) = (buffer(self), self.len().saturating_add(more));
        self.cover();
        let entry = self.residency().and_then(Residency::whole);
        let is_covered = entry.is_some_and(|entry| start.wrapping_add(len).addr() <= entry.addresses().end);
        if len <= capacity && is_covered {
            return;
        }
        (**self).reserve(more);
        if let (Some(residency), (start, capacity)) = (self.residency(), buffer(self)) {
            self.note_elements();
            residency.cover(HostSlice::buffer(ptr::slice_from_raw_parts(start, capacity)));
        }
    }
}

impl<T> Extend<T> for Mapped<Vec<T>> {
    #[track_caller]
    fn extend<I: IntoIterator<Item = T>>(&mut self, elements: I) {
        let mut elements = elements.into_iter();
        while let Some(element) = elements.next() {
            self.make_room(elements.size_hint().0.saturating_add(1));
            // SAFETY: `&mut self` is exclusive, and there is room, so the buffer stays where it is. No device is
            // current beyond the length.
            unsafe { self.data.as_mut() }.push(element);
        }
    }
}

impl<'a, T: Copy + 'a> Extend<&'a T> for Mapped<Vec<T>> {
    #[track_caller]
    fn extend<I: IntoIterator<Item = &'a T>>(&mut self, elements: I) {
        self.extend(elements.into_iter().copied());
    }
}

impl<T> FromIterator<T> for Mapped<Vec<T>> {
    #[track_caller]
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        Mapped::new(Vec::from_iter(elements))
    }
}

impl<T> IntoIterator for Mapped<Vec<T>> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;
    #[track_caller]
    fn into_iter(self) -> Self::IntoIter {
        self.into_inner().into_iter()
    }
}

/// The copy is made within the device, if the elements are current on one.
impl<T: Copy> Clone for Mapped<Vec<T>> {
    #[track_caller]
    fn clone(&self) -> Self {
        if self.current_device().is_none() {
            return Mapped::owning(self.to_vec());
        }
        let mut copy = Mapped::uninit(self.len());
        // SAFETY: a `T` is a valid `MaybeUninit<T>`, and the view only reads. `copy_from` assigns every element.
        unsafe {
            let (elements, residency) = self.slice(..).raw();
            copy.copy_from(&super::View::borrowing(elements as *mut [MaybeUninit<T>], residency));
            copy.assume_init(self.len())
        }
    }

    #[track_caller]
    fn clone_from(&mut self, source: &Self) {
        if self.len() == source.len() { self.copy_from(source) } else { *self = source.clone() }
    }
}

impl<T: Pod> Mapped<Vec<T>> {
    /// `len` zeros, which no device needs to be sent.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let sums = Mapped::<Vec<f64>>::zeroed(2);
    /// assert_eq!(sums, [0.0, 0.0]);
    /// ```
    #[track_caller]
    pub fn zeroed(len: usize) -> Self {
        let mapped = Mapped::blank(bytemuck::zeroed_vec::<T>(len), Blank::Zeros);
        mapped.enter(HostSlice::buffer(mapped.elements()));
        mapped
    }
}

impl<T> Mapped<Vec<MaybeUninit<T>>> {
    /// Room for `len` elements that regions will write. Nothing is sent to a device or cleared there, and the host's
    /// memory is not touched unless they are fetched.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// # #[offload] fn main() {
    /// let mut squares = Mapped::uninit(4);
    /// #[target_teams_distribute_parallel_for]
    /// for (i, square) in squares.iter_mut().enumerate() {
    ///     square.write(i * i);
    /// }
    /// // SAFETY: the region has written all four.
    /// assert_eq!(unsafe { squares.assume_init(3) }, [0, 1, 4]);
    /// # }
    /// ```
    #[track_caller]
    pub fn uninit(len: usize) -> Self {
        Mapped::blank(Box::new_uninit_slice(len).into_vec(), Blank::Uninit)
    }

    /// Its first `len` elements, which stay on the device.
    ///
    /// # Safety
    /// They have been written.
    ///
    /// # Panics
    /// If it has fewer.
    #[track_caller]
    pub unsafe fn assume_init(mut self, len: usize) -> Mapped<Vec<T>> {
        assert!(len <= self.len(), "`assume_init` has {} elements for {len}", self.len());
        self.truncate(len);
        // Even if the device is lost, their destructors must find values.
        if mem::needs_drop::<T>() {
            self.update_from(..);
        }
        let this = mem::ManuallyDrop::new(self);
        // SAFETY: `this` gives up the owner. The two `Vec`s have one size and alignment, so the owners do; the new one
        // is made of the old one's parts, whose elements the caller has written.
        let mapped = unsafe {
            let mut old = mem::ManuallyDrop::new(this.data.read());
            let data = this.data.cast();
            data.write(Vec::<T>::from_raw_parts(old.as_mut_ptr().cast(), len, old.capacity()));
            Mapped { data, residency: this.residency, owner: ptr::read(&this.owner).cast() }
        };
        mapped.note_elements();
        mapped
    }
}
