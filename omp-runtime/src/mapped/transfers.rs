//! Operations on a `Mapped` that move data, or run where it is.

use super::{Buf, Mapped, Residency, Sequence, Storage, StorageMut};
use crate::{
    Error,
    device::{Device, Failure, Stream},
    diagnostics::{Cause, Direction},
    invalid,
    layout::{HostSlice, demand},
    mapping::{Entry, EntryRef},
    or_panic,
};
use bytemuck::Pod;
use omp_abi::Site;
use omp_device::{
    ownership::{Access, AccessSite, Position},
    primitives,
};
use std::{
    iter::StepBy,
    ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive},
    sync::Arc,
};

/// Which elements an update moves: an index, a range, or a range with a stride, such as `(1..6).step_by(2)`.
pub trait Elements {
    /// As runs of a slice of length `len`.
    #[doc(hidden)]
    fn runs(self, len: usize) -> Vec<Range<usize>>;
}

macro_rules! contiguous {
    ($($t:ty),*) => {$(
        impl Elements for $t {
            #[track_caller]
            fn runs(self, len: usize) -> Vec<Range<usize>> {
                vec![self.checked(len, AccessSite::read("Mapped"))]
            }
        }
    )*};
}
contiguous!(
    usize,
    Range<usize>,
    RangeInclusive<usize>,
    RangeFrom<usize>,
    RangeTo<usize>,
    RangeToInclusive<usize>,
    RangeFull
);

impl<R: Iterator<Item = usize>> Elements for StepBy<R> {
    #[track_caller]
    fn runs(self, len: usize) -> Vec<Range<usize>> {
        let by = AccessSite::read("Mapped");
        self.map(|index| index.checked(len, by)).collect()
    }
}

impl<T, V: Sequence<Element = T> + ?Sized, S: Storage> Mapped<V, S> {
    #[track_caller]
    fn pieces(&self, elements: impl Elements) -> Vec<HostSlice> {
        self.cover();
        let all = HostSlice::of::<{ demand::NOTHING }, T>(self.elements());
        let mut pieces = Vec::from_iter(elements.runs(all.count).into_iter().map(|run| all.part(run)));
        pieces.sort_by_key(|piece| piece.address);
        pieces
    }

    /// Copies to the default device those of `elements` that it lacks. Regions do that anyway: this only does
    /// it sooner.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let mut x = Mapped::new(vec![1, 2, 3, 4]);
    /// x[0] = 9;
    /// x.update_to(..1);
    /// assert!(omp::Device::current().is_present(&x));
    /// ```
    ///
    /// # Panics
    /// If an element is out of bounds, or the copy fails.
    #[track_caller]
    pub fn update_to(&self, elements: impl Elements) {
        let (pieces, Some(residency)) = (self.pieces(elements), self.residency()) else { return };
        // SAFETY: they are borrowed with `self`.
        let copied = unsafe { residency.make_current(&pieces, Device::current(), (Site::caller(), None)) };
        or_panic(copied.map_err(Error::from));
    }

    /// Fetches those of `elements` that the host lacks. Indexing does that anyway, but one by one.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let x = Mapped::new(vec![1, 2, 3, 4]);
    /// x.update_from((0..4).step_by(2));
    /// assert_eq!(x[0] + x[2], 4); // copies nothing more
    /// ```
    ///
    /// # Panics
    /// If an element is out of bounds, or the copy fails.
    #[track_caller]
    pub fn update_from(&self, elements: impl Elements) {
        let (pieces, Some(residency)) = (self.pieces(elements), self.residency()) else { return };
        // SAFETY: they are borrowed with `self`.
        let fetched = unsafe { residency.use_on_host(&pieces, Access::Read, (Site::caller(), None)) };
        or_panic(fetched.map_err(Error::from));
    }

    /// Its entry, if it has bytes and no pointers, and this is the host.
    #[inline]
    pub(crate) fn entry(&self) -> Option<Arc<Entry>> {
        if primitives::is_gpu() {
            return None;
        }
        let residency = self.residency()?;
        let elements = HostSlice::of::<{ demand::NOTHING }, T>(self.elements());
        self.cover();
        if elements.is_deep() { None } else { residency.entry(elements, false) }
    }

    /// A device on which all its elements are current.
    pub(super) fn current_device(&self) -> Option<Device> {
        let entry = self.entry()?;
        entry.likeliest_device().filter(|&device| entry.is_valid(device, &self.addresses()))
    }

    /// Its entry, for a caller that needs the address of its bytes on `device`.
    fn addressable(&self, device: Device, at: Site) -> Result<Arc<Entry>, Error> {
        self.entry().ok_or_else(|| {
            let reason = match self.residency().map(Residency::is_foreign) {
                None => "they are plain host data",
                Some(true) => "they are in another library's buffer, so ask that for its address",
                Some(false) => "some lie outside the section that their scope maps",
            };
            invalid!("the elements at {at} are not mapped to {device}: {reason}")
        })
    }

    /// A reference to the copy on `device`, where the elements are now current and no `nowait` region stands in the
    /// way.
    pub(crate) fn current_on(&self, device: Device, access: Access, at: Site) -> Result<EntryRef, Error> {
        let reference = self.addressable(device, at)?.acquire(device, None)?;
        reference.wait_for_tasks(&self.addresses(), access)?;
        reference.make_current(&[self.addresses()], (at, None))?;
        Ok(reference)
    }

    #[track_caller]
    fn device_pointer(&self, device: Device, access: Access) -> *mut T {
        if device.is_host() || self.addresses().is_empty() {
            self.prepare(self.elements(), access);
            return self.elements().cast();
        }
        let reference = or_panic(self.current_on(device, access, Site::caller()));
        if access == Access::Write {
            reference.end_write(&self.addresses(), true);
        }
        reference.translate(self.addresses().start) as *mut T
    }
}

impl<T: Pod, V: Sequence<Element = T> + ?Sized, S: Storage> Mapped<V, S> {
    /// Makes the elements current on the default device, and returns their address there, for `is_device_ptr` or
    /// another library. They may be read through it until they are next written.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// #[target(is_device_ptr(p))]
    /// fn second(p: *const i32) -> i32 {
    ///     // SAFETY: the caller passes the address of four elements.
    ///     unsafe { *p.add(1) }
    /// }
    ///
    /// let x = Mapped::new(vec![1, 2, 3, 4]);
    /// assert_eq!(second(x.as_device_ptr()), 2);
    /// ```
    ///
    /// # Panics
    /// If the copy fails, or the elements are not mapped: in a view of a plain slice, or outside a scope's section.
    #[track_caller]
    pub fn as_device_ptr(&self) -> *const T {
        self.device_pointer(Device::current(), Access::Read)
    }
}

impl<T: Pod, V: Sequence<Element = T> + ?Sized, S: StorageMut> Mapped<V, S> {
    /// As [`as_device_ptr`](Mapped::as_device_ptr), and takes it that the device will write them. All work
    /// through the pointer must be over before they are next used in any other way.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// #[target(is_device_ptr(p))]
    /// fn clear_first(p: *mut i32) {
    ///     // SAFETY: the caller passes the address of four elements, which nothing else uses.
    ///     unsafe { p.write(0) }
    /// }
    ///
    /// let mut x = Mapped::new(vec![1, 2, 3, 4]);
    /// clear_first(x.as_device_ptr_mut());
    /// assert_eq!(x, [0, 2, 3, 4]);
    /// ```
    #[track_caller]
    pub fn as_device_ptr_mut(&mut self) -> *mut T {
        self.device_pointer(Device::current(), Access::Write)
    }
}

impl<T: Copy, V: Sequence<Element = T> + ?Sized, S: StorageMut> Mapped<V, S> {
    /// The elements, which the host is about to assign. Nothing is fetched.
    #[inline]
    #[track_caller]
    fn for_overwriting(&mut self) -> &mut [T] {
        let Some(entry) = self.entry() else { return &mut self[..] };
        or_panic(entry.overwrite_on_host(&self.addresses()).map_err(Error::from));
        // SAFETY: the host's old values are valid, and no device is current now.
        unsafe { &mut *self.elements() }
    }

    /// Has `write` assign all the elements on `device`, given their address there.
    #[track_caller]
    fn overwrite_on(
        &self,
        entry: &Arc<Entry>,
        device: Device,
        write: impl FnOnce(&mut Stream, usize, Cause) -> Result<(), Failure>,
    ) {
        let (addresses, cause) = (self.addresses(), Cause::new(entry.label(), Site::caller(), None));
        let written = entry.acquire(device, None).and_then(|reference| {
            reference.wait_for_tasks(&addresses, Access::Write)?;
            let mut stream = Stream::new(device)?;
            let written = write(&mut stream, reference.translate(addresses.start), cause)
                .and_then(|()| stream.finish(Direction::Within, cause));
            reference.end_write(&addresses, written.is_ok());
            written
        });
        or_panic(written.map_err(Error::from));
    }

    /// Assigns `value` to every element, on the device if the data is on one.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let mut x = Mapped::new(vec![1, 2, 3, 4]);
    /// x.fill(5);
    /// assert_eq!(x, [5; 4]);
    /// ```
    #[inline]
    #[track_caller]
    pub fn fill(&mut self, value: T) {
        let placed = self.entry().and_then(|entry| Some((entry.likeliest_device()?, entry)));
        let Some((device, entry)) = placed else { return self.for_overwriting().fill(value) };
        let bytes = self.addresses().len();
        self.overwrite_on(&entry, device, |stream, address, cause| {
            let (value, mut done) = ((&raw const value).expose_provenance(), size_of::<T>());
            // SAFETY: the range is this view's, and each copy doubles the part that is filled.
            unsafe {
                stream.copy(Direction::To, address, value, done, Cause { bookkeeping: done, ..cause })?;
                while done < bytes {
                    stream.copy(Direction::Within, address + done, address, done.min(bytes - done), cause)?;
                    done *= 2;
                }
            }
            Ok(())
        });
    }

    /// Assigns the elements of `source`, within a device if they are current on one.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let x = Mapped::new(vec![1, 2, 3, 4]);
    /// let mut saved = Mapped::zeroed(4);
    /// saved.copy_from(&x);
    /// assert_eq!(saved, x);
    /// ```
    ///
    /// # Panics
    /// If the lengths differ, or the copy fails.
    #[inline]
    #[track_caller]
    pub fn copy_from(&mut self, source: &(impl Buf<T> + ?Sized)) {
        let source = source.view();
        assert!(source.len() == self.len(), "`copy_from` has {} elements for {}", source.len(), self.len());
        let Some((to, device)) = self.entry().zip(source.current_device()) else {
            let source = &source[..];
            return self.for_overwriting().copy_from_slice(source);
        };
        let (at, origin) = (Site::caller(), source.addresses());
        let reference = or_panic(source.current_on(device, Access::Read, at));
        // SAFETY: both ranges are held, and the borrows keep them apart.
        self.overwrite_on(&to, device, |stream, address, cause| unsafe {
            stream.copy(Direction::Within, address, reference.translate(origin.start), origin.len(), cause)
        });
    }
}
