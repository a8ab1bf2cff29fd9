//! Data that stays on the device.

mod buf;
mod holds;
mod host;
#[cfg(feature = "ndarray")]
mod ndarray;
mod presence;
mod residency;
mod slices;
mod storage;
mod transfers;
mod vec;

#[allow(unused_imports, reason = "only optional features have other buffers")]
pub(crate) use buf::Seal;
pub use buf::{Buf, BufMut};
#[doc(hidden)]
pub use buf::{Lend, LendMut, Resident};
pub use holds::{Holds, HoldsMut};
#[cfg(feature = "ndarray")]
pub use ndarray::{ArrayResidency, Strided, StridedMut};
pub(crate) use residency::Residency;
#[doc(hidden)]
pub use slices::Divisible;
#[doc(hidden)]
pub use storage::{
    IsField, Owner, ScopeBorrow, SharedBorrow, SharedField, UniqueBorrow, UniqueField, ViewStorage,
};
pub use storage::{Sequence, Storage, StorageMut};
pub use transfers::Elements;

use crate::{
    Error,
    device::Device,
    diagnostics::Label,
    layout::{self, HostSlice, Pointee, demand},
    mapping::{EntryKind, EntryOrigin},
    or_panic,
};
use omp_abi::Site;
use std::ptr::NonNull;

/// A value that stays on the device between regions, and knows which of its elements are current where.
///
/// It holds any value that maps. Regions and the host both use it as they would the plain value. Whichever side lacks
/// an element gets it first, so it is never stale.
///
/// - Indexing it on the host fetches just those elements. Dereferencing it fetches all.
/// - Writing on the host does the same, and makes the device's copy of them out of date.
/// - [`len`](Mapped::len), [`slice`](Mapped::slice), [`split_at_mut`](Mapped::split_at_mut),
///   [`chunks_mut`](Mapped::chunks_mut), [`fill`](Mapped::fill) and [`copy_from`](Mapped::copy_from) leave the
///   data on the device.
///
/// Host access panics if the data cannot be fetched, or if a `nowait` region that wrote it failed.
///
/// ```
/// use omp::prelude::*;
///
/// #[target]
/// fn double(x: &mut [u32]) {
///     #[teams_distribute_parallel_for]
///     for v in x.iter_mut() {
///         *v *= 2;
///     }
/// }
///
/// let mut x = Mapped::new(vec![1; 1000]); // the only upload
/// for _ in 0..10 {
///     double(&mut x); // copies nothing
/// }
/// assert_eq!(x[7], 1024); // fetches one element
/// ```
// The compiler knows it by its name and its fields.
pub struct Mapped<V: ?Sized, S = Owner<V>> {
    data: NonNull<V>,
    /// `None` for plain host data, and in a kernel's copy.
    residency: Option<NonNull<Residency>>,
    owner: S,
}

/// Part of a [`Mapped`], or a plain slice, borrowed for reading.
pub type View<'a, T> = Mapped<[T], SharedBorrow<'a, [T]>>;

/// Part of a [`Mapped`], or a plain slice, borrowed for writing.
pub type ViewMut<'a, T> = Mapped<[T], UniqueBorrow<'a, [T]>>;

// SAFETY: the storage stands for the data, and the residency locks.
unsafe impl<V: ?Sized, S: Send> Send for Mapped<V, S> {}
// SAFETY: the storage stands for the data, and the residency locks. A fetch through `&self` writes only bytes that no
// reference reaches.
unsafe impl<V: ?Sized, S: Sync> Sync for Mapped<V, S> {}
impl<V: ?Sized, S: std::panic::UnwindSafe> std::panic::UnwindSafe for Mapped<V, S> {}
impl<V: ?Sized, S: std::panic::RefUnwindSafe> std::panic::RefUnwindSafe for Mapped<V, S> {}

impl<V> Mapped<V> {
    /// Takes `value`, and copies it to the default device: OpenMP's `enter data`.
    ///
    /// It takes its name from the first region that uses it. If the copy fails, that region tries again, and
    /// reports the failure under that name.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let weights = Mapped::new(vec![0.5_f32; 3]);
    /// assert_eq!(weights, [0.5; 3]);
    /// ```
    #[track_caller]
    pub fn new(value: V) -> Self {
        let mapped = Mapped::owning(value);
        let root = HostSlice::of::<{ demand::MAPS }, V>(V::as_elements(mapped.data.as_ptr()));
        // SAFETY: the root is this value.
        let elements =
            root.is_opaque.then(|| unsafe { layout::primitive_elements(typeid::of::<V>(), root.address) });
        mapped.enter(elements.flatten().unwrap_or(root));
        mapped
    }

    /// Takes `value`, and copies nothing yet.
    #[track_caller]
    fn owning(value: V) -> Self {
        let label = Label { name: "Mapped", site: Site::caller() };
        let origin = EntryOrigin { kind: EntryKind::Owned, label, is_named: false };
        Owner::mapped(value, |data| match HostSlice::of::<{ demand::NOTHING }, V>(V::as_elements(data)) {
            root if root.is_opaque => Residency::movable(origin),
            root => Residency::of(root, origin),
        })
    }

    /// Tries to copy `root`, which is its value or its elements, to the default device.
    #[track_caller]
    fn enter(&self, root: HostSlice) {
        if let (Some(residency), Ok(device)) = (self.residency(), Device::try_current()) {
            // SAFETY: the value is this one's.
            _ = unsafe { residency.make_current(&[root], device, (Site::caller(), None)) };
        }
    }

    /// Fetches what the host lacks, frees the device's copy and gives the value back: OpenMP's `exit data`.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let plain: Vec<i32> = Mapped::new(vec![1, 2]).into_inner();
    /// assert_eq!(plain, [1, 2]);
    /// ```
    ///
    /// # Panics
    /// Where [`Mapped::try_into_inner`] fails.
    #[track_caller]
    pub fn into_inner(self) -> V {
        or_panic(self.try_into_inner())
    }

    /// As `into_inner`. It fails if the data cannot be fetched, or if a `nowait` region on it failed.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// assert_eq!(Mapped::new([1, 2]).try_into_inner(), Ok([1, 2]));
    /// ```
    #[track_caller]
    pub fn try_into_inner(self) -> Result<V, Error> {
        let (value, outcome) = self.owner.release(Site::caller());
        outcome.map(|()| value)
    }
}

impl<V> From<V> for Mapped<V> {
    #[track_caller]
    fn from(value: V) -> Self {
        Mapped::new(value)
    }
}

impl<V: Default> Default for Mapped<V> {
    #[track_caller]
    fn default() -> Self {
        Mapped::new(V::default())
    }
}

/// As the plain value, which it fetches.
#[cfg(feature = "serde")]
impl<V: ?Sized + Pointee + serde_core::Serialize, S: Storage> serde_core::Serialize for Mapped<V, S> {
    fn serialize<W: serde_core::Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
        V::serialize(self, serializer)
    }
}

#[cfg(feature = "serde")]
impl<'de, V: serde_core::Deserialize<'de>> serde_core::Deserialize<'de> for Mapped<V> {
    fn deserialize<D: serde_core::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        V::deserialize(deserializer).map(Mapped::new)
    }
}

/// A `Vec` that a scope has taken from its variable, and will put back. Two can be swapped, but neither can grow.
pub type TakenVec<T> = Mapped<[T], Owner<Vec<T>>>;

impl<T> TakenVec<T> {
    /// Only `section` of the elements may go to a device.
    pub(crate) fn take(elements: Vec<T>, section: HostSlice, origin: EntryOrigin) -> Self {
        let Mapped { data: vec, residency, owner } =
            Owner::mapped(elements, |_| Residency::of(section, origin));
        // SAFETY: the owner has just been given this `Vec`, whose buffer is not at null.
        let data = unsafe { NonNull::new_unchecked(Sequence::elements(vec.as_ptr())) };
        Mapped { data, residency, owner }
    }

    pub(crate) fn give_back(self, at: Site) -> (Vec<T>, Result<(), Error>) {
        self.owner.release(at)
    }
}

impl<V: ?Sized, S> Mapped<V, S> {
    /// # Safety
    /// `data` is borrowed as `S` says, and `residency` tracks it for as long.
    #[inline]
    pub(crate) unsafe fn borrowing(data: *mut V, residency: Option<NonNull<Residency>>) -> Self
    where
        S: ViewStorage,
    {
        // SAFETY: borrowed data is not at null.
        Mapped { data: unsafe { NonNull::new_unchecked(data) }, residency, owner: S::NEW }
    }

    #[inline]
    pub(crate) fn residency(&self) -> Option<&Residency> {
        // SAFETY: the owner keeps it alive, and a view borrows the owner.
        self.residency.map(|residency| unsafe { residency.as_ref() })
    }

    /// The data, which may be stale, and its residency.
    #[inline]
    pub(crate) fn raw(&self) -> (*mut V, Option<NonNull<Residency>>) {
        (self.data.as_ptr(), self.residency)
    }
}
