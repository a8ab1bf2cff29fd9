//! Data that stays on the device.

mod buf;
mod host;
mod presence;
mod residency;
mod slices;
mod storage;
mod transfers;

#[allow(unused_imports, reason = "only optional features have other buffers")]
pub(crate) use buf::Seal;
pub use buf::{Buf, BufMut};
#[doc(hidden)]
pub use buf::{Lend, LendMut, Resident};
pub(crate) use residency::{Leaves, Residency};
#[doc(hidden)]
pub use storage::{Divisible, OwnedValue, ScopeBorrow, TakenVec};
pub use storage::{Owning, Storage, StorageMut};
pub use transfers::Elements;

use crate::{
    Error,
    device::Device,
    map::{Composite, HostSlice, Links, Map, Pointee, PointerKind},
    mapping::{EntryKind, EntryOrigin, Label},
    or_panic,
    plugin::Address,
};
use bytemuck::Pod;
use omp_abi::Site;
use std::{marker::PhantomData, ops::Range, ptr::NonNull};

/// A value that stays on the device between regions, and knows which of its elements are current where.
///
/// Regions and the host both use it as they would the plain value. Whichever side lacks an element gets it
/// first, so it is never stale.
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
pub struct Mapped<V: Storage> {
    data: NonNull<V::Target>,
    /// `None` for plain host data, and in a kernel's copy.
    residency: Option<NonNull<Residency>>,
    owner: V::Owner,
}

/// Part of a [`Mapped`], or a plain slice, borrowed for reading.
pub type View<'a, T> = Mapped<&'a [T]>;

/// Part of a [`Mapped`], or a plain slice, borrowed for writing.
pub type ViewMut<'a, T> = Mapped<&'a mut [T]>;

/// The element type of a `Mapped<V>`: `V` itself if it is not a slice of any kind.
pub type Element<V> = <<V as Storage>::Target as Pointee>::Element;

// SAFETY: it is a `V`, and a residency, which locks.
unsafe impl<V: Storage + Send> Send for Mapped<V> {}
// SAFETY: it shares a `V` and a residency, which locks. A fetch through `&self` writes only bytes that no reference reaches.
unsafe impl<V: Storage + Sync> Sync for Mapped<V> {}
impl<V: Storage + std::panic::UnwindSafe> std::panic::UnwindSafe for Mapped<V> {}
impl<V: Storage + std::panic::RefUnwindSafe> std::panic::RefUnwindSafe for Mapped<V> {}

impl<V: Owning> Mapped<V> {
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
    pub fn new<M>(value: V) -> Self
    where
        V: 'static,
        Element<V>: Map<M>,
    {
        Mapped::owning(value, Mapped::<V>::unnamed()).entered()
    }

    #[track_caller]
    fn unnamed() -> EntryOrigin {
        EntryOrigin {
            kind: EntryKind::Owned,
            label: Label { name: "Mapped", site: Site::caller() },
            is_named: false,
        }
    }

    pub(crate) fn owning<M>(value: V, origin: EntryOrigin) -> Self
    where
        Element<V>: Map<M>,
    {
        Mapped::owning_part(value, origin, |all| all)
    }

    /// `part` picks the elements that may go to a device.
    pub(crate) fn owning_part<M>(
        value: V,
        origin: EntryOrigin,
        part: impl FnOnce(HostSlice) -> HostSlice,
    ) -> Self
    where
        Element<V>: Map<M>,
    {
        let (owner, data, residency) = OwnedValue::new(value, origin.label.site, |target| {
            let root = HostSlice::of(Pointee::elements(target));
            (root, Residency::new(part(root), origin))
        });
        Mapped {
            data: NonNull::new(data).expect("the address of a value"),
            residency: Some(residency),
            owner,
        }
    }

    #[track_caller]
    fn entered(self) -> Self {
        if let (Some(residency), Ok(device)) = (self.residency(), Device::try_current()) {
            // SAFETY: the value is this one's.
            _ = unsafe { residency.make_current(&[self.addresses()], device, (Site::caller(), None), drop) };
        }
        self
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
        let (value, outcome) = self.into_parts(Site::caller());
        outcome.map(|()| value)
    }

    pub(crate) fn into_parts(mut self, at: Site) -> (V, Result<(), Error>) {
        self.owner.release(true, at).expect("only this and dropping release it")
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
        let mapped = Mapped::owning(bytemuck::zeroed_vec::<T>(len), Self::unnamed());
        if let Some(Residency::Flat(Some(entry))) = mapped.residency() {
            entry.assume_zero();
        }
        mapped.entered()
    }
}

impl<V: Storage> Mapped<V> {
    /// # Safety
    /// `data` is borrowed as `V` says, and `residency` looks after it for as long.
    #[inline]
    pub(crate) unsafe fn borrowing(data: *mut V::Target, residency: Option<NonNull<Residency>>) -> Self
    where
        V: Storage<Owner = PhantomData<V>>,
    {
        // SAFETY: borrowed data is not at null.
        Mapped { data: unsafe { NonNull::new_unchecked(data) }, residency, owner: PhantomData }
    }

    #[inline]
    pub(crate) fn residency(&self) -> Option<&Residency> {
        // SAFETY: the owner keeps it alive, and a view borrows the owner.
        self.residency.map(|residency| unsafe { residency.as_ref() })
    }

    /// The data, which may be stale, and its residency.
    #[inline]
    pub(crate) fn raw(&self) -> (*mut V::Target, Option<NonNull<Residency>>) {
        (self.data.as_ptr(), self.residency)
    }

    #[inline]
    pub(crate) fn addresses(&self) -> Range<usize> {
        addresses(Pointee::elements(self.data.as_ptr()))
    }
}

#[inline]
fn addresses<T>(elements: *mut [T]) -> Range<usize> {
    elements.addr()..elements.addr() + elements.len() * size_of::<T>()
}

// SAFETY: its one pointer is given. The kernel's copy has no residency, and its owner is never dropped there.
unsafe impl<V: Storage, M> Map<Composite<(M,)>> for Mapped<V>
where
    Element<V>: Map<M>,
{
    const IS_DEEP: bool = true;
    fn links(&self, links: &mut Links) {
        unsafe fn retarget<V: Storage>(slot: *mut u8, address: Address) {
            // SAFETY: the caller passes a copy of a `Mapped<V>`, and an address that is not null.
            unsafe {
                let mapped = &mut *slot.cast::<Mapped<V>>();
                (mapped.data, mapped.residency) =
                    (NonNull::new_unchecked(Pointee::moved(mapped.data.as_ptr(), address)), None);
            }
        }
        let kind = match V::IS_UNIQUE {
            true if std::mem::needs_drop::<V::Owner>() => PointerKind::Owning,
            true => PointerKind::Unique,
            false => PointerKind::Shared,
        };
        links.push(self, HostSlice::of(Pointee::elements(self.data.as_ptr())), kind, retarget::<V>).tracker =
            self.residency.map(NonNull::cast);
    }
}
