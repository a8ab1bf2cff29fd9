//! Lets a region name the fields of a `Mapped` struct without fetching it.
//!
//! Generated code *opens* the struct, which gives a reference to data that may be stale. It hides that reference, and
//! uses it only to borrow the fields that the region names. Each then becomes a view, which fetches what it is asked
//! for; or, where the user's code needs the field's own type, it is fetched at once and stays a plain reference.

use super::dispatch::{As, Boxed, Known, Memory, Unknown, Untouched};
use crate::{
    Error,
    layout::{HostSlice, Pointee, demand},
    mapped::{Mapped, Residency, SharedField, Storage, StorageMut, UniqueField, ViewStorage},
    or_panic,
};
use omp_abi::Site;
use omp_device::ownership::{
    Access,
    capture::{Behind, Form, Indirect},
};
use std::ptr::NonNull;

/// What tracks the fields of an open value.
#[derive(Clone, Copy, Default)]
pub struct Fields {
    residency: Option<NonNull<Residency>>,
    /// Whether the value holds pointers. Its own bytes are then on the host alone, and have no entry.
    is_deep: bool,
}

fn slice_of<T>(value: *const T) -> HostSlice {
    HostSlice::of::<{ demand::NOTHING }, T>(T::as_elements(value.cast_mut()))
}

impl Fields {
    /// Without a shape no field's buffers can be found, so the value is fetched, and is then plain.
    #[inline]
    #[track_caller]
    fn of<T, S: Storage>(mapped: &Mapped<T, S>, access: Access) -> Fields {
        let (data, residency @ Some(_)) = mapped.raw() else { return Fields::default() };
        let root = slice_of(data);
        if root.is_opaque {
            mapped.prepared(access);
            return Fields::default();
        }
        Fields { residency, is_deep: root.is_deep() }
    }

    #[inline]
    fn residency_of<T>(self, field: *const T) -> Option<NonNull<Residency>> {
        self.residency.filter(|_| !self.is_deep || slice_of(field).is_deep())
    }

    /// Makes a field current on the host, and for a write nowhere else.
    ///
    /// # Safety
    /// It is a field of the open value, and borrowed as `access` says.
    #[inline]
    #[track_caller]
    unsafe fn fetch<T>(self, field: *const T, access: Access) {
        if let Some(residency) = self.residency_of(field) {
            let need = (Site::caller(), Some("the host uses it"));
            // SAFETY: the caller has borrowed the field, and so the `Mapped` whose residency this is.
            let fetched = unsafe { residency.as_ref().use_on_host(&[slice_of(field)], access, need) };
            or_panic(fetched.map_err(Error::from));
        }
    }

    /// # Safety
    /// `data` is `field`, or what it points to. That is a field of the open value, and borrowed as `S` says.
    #[inline]
    unsafe fn view<T, V: ?Sized, S: ViewStorage>(self, field: *const T, data: *const V) -> Mapped<V, S> {
        // SAFETY: the caller has borrowed the data, and so the `Mapped` whose residency this is.
        unsafe { Mapped::borrowing(data.cast_mut(), self.residency_of(field)) }
    }
}

/// `Open`: a `Mapped`.
///
/// # Safety
/// The references are used only to borrow fields for the methods below, which are given these `Fields`.
impl As<Known> {
    /// For reading.
    #[inline]
    #[track_caller]
    pub unsafe fn open<T, S: Storage>(self, mapped: &Mapped<T, S>) -> (&T, Fields) {
        // SAFETY: the caller reads nothing through it that could be stale.
        (unsafe { &*mapped.raw().0 }, Fields::of(mapped, Access::Read))
    }

    /// For writing.
    #[inline]
    #[track_caller]
    pub unsafe fn open_mut<T, S: StorageMut>(self, mapped: &mut Mapped<T, S>) -> (&mut T, Fields) {
        let fields = Fields::of(mapped, Access::Write);
        // SAFETY: the borrow is exclusive, and the caller uses nothing through it that could be stale.
        (unsafe { &mut *mapped.raw().0 }, fields)
    }

    /// `Through`: a struct on the way to a field, whose own fields the language finds.
    #[inline]
    pub unsafe fn through<T>(self, fields: Fields, _: &T, _: Access) -> Fields {
        fields
    }
}

/// Plain data.
///
/// # Safety
/// Where there are `Fields`, they are those of the value that the other argument lies in.
impl As<Unknown> {
    /// `Open`: a value that is not `Mapped` after all.
    #[inline]
    pub unsafe fn open<T: ?Sized>(self, value: &T) -> (&T, Fields) {
        (value, Fields::default())
    }

    /// As `open`.
    #[inline]
    pub unsafe fn open_mut<T: ?Sized>(self, value: &mut T) -> (&mut T, Fields) {
        (value, Fields::default())
    }

    /// `Through`: a value whose `Deref` could read any of it, and lead anywhere. It is borrowed as `access` says.
    #[inline]
    #[track_caller]
    pub unsafe fn through<T>(self, fields: Fields, value: &T, access: Access) -> Fields {
        // SAFETY: the caller ensures that the value lies in the open one, and has borrowed that.
        unsafe { fields.fetch(value, access) };
        Fields::default()
    }
}

impl As<Boxed> {
    /// `Through`: a box. One without pointers in it has a single entry, which its fields cannot share.
    ///
    /// # Safety
    /// The box lies in the value that `fields` are of, which is borrowed as `access` says.
    #[inline]
    #[track_caller]
    #[expect(clippy::borrowed_box, reason = "the box is the field")]
    pub unsafe fn through<T>(self, fields: Fields, value: &Box<T>, access: Access) -> Fields {
        if fields.residency.is_some() && slice_of(&raw const **value).is_deep() {
            return fields;
        }
        // SAFETY: the caller ensures that the box lies in the open value, and has borrowed that.
        unsafe { As::<Unknown>::default().through(fields, value, access) }
    }
}

/// Each row gives a strategy a method that makes a view of a field, or of what the field points to.
macro_rules! views {
    ($($kind:ident::$method:ident($type:ty) -> $value:ty, $storage:ident = |$field:ident| $data:expr;)*) => {$(
        impl As<$kind> {
            /// `Field`: it becomes a view.
            ///
            /// # Safety
            /// The field lies in the value that `fields` are of.
            #[inline]
            #[allow(clippy::borrowed_box, reason = "the box is the field")]
            pub unsafe fn $method<T>(self, fields: Fields, $field: $type) -> Indirect<Mapped<$value, $storage<'_, $value>>> {
                let (place, data) = (&raw const *$field, $data);
                // SAFETY: the caller passes a field of the open value, which the view borrows as its storage says.
                Behind::see(unsafe { fields.view(place, data) })
            }
        }
    )*};
}
views! {
    Memory::field(&T) -> T, SharedField = |field| &raw const *field;
    Memory::field_mut(&mut T) -> T, UniqueField = |field| &raw mut *field;
    Boxed::field(&Box<[T]>) -> [T], SharedField = |field| &raw const **field;
    Boxed::field_mut(&mut Box<[T]>) -> [T], UniqueField = |field| &raw mut **field;
}

/// `Field`: it is fetched, and keeps its type.
///
/// # Safety
/// The field lies in the value that `fields` are of.
impl As<Untouched> {
    /// For reading.
    #[inline]
    #[track_caller]
    pub unsafe fn field<T>(self, fields: Fields, field: &T) -> &T {
        // SAFETY: the caller passes a field of the open value, which is borrowed with `&`.
        unsafe { fields.fetch(field, Access::Read) };
        field
    }

    /// For writing.
    #[inline]
    #[track_caller]
    pub unsafe fn field_mut<T>(self, fields: Fields, field: &mut T) -> &mut T {
        // SAFETY: the caller passes a field of the open value, which is borrowed with `&mut`.
        unsafe { fields.fetch(field, Access::Write) };
        field
    }
}
