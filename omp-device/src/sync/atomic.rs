//! What `#[atomic]` statements become.

use crate::{
    exec::{parallel::Sharing, primitives},
    number::{cast, for_types, is},
    ownership::{
        raw::{AccessSite, RawIndex, RawSlice, Whole},
        unowned::Unowned,
    },
};
use std::{
    marker::PhantomData,
    sync::atomic::{self, Ordering},
};

/// An update that hardware may have an instruction for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    /// `+=`, which wraps.
    Add,
    /// `-=`, which wraps.
    Sub,
    /// `&=`
    And,
    /// `|=`
    Or,
    /// `^=`
    Xor,
    /// `min`
    Min,
    /// `max`
    Max,
    /// Anything else.
    Other,
}

const UNFIT: &str = "`atomic` needs a type of 1, 2, 4 or 8 bytes that is aligned to its size";

/// Runs `$body` with `$cell` as the atomic integer at `$place`, and `$bits` as its plain type.
macro_rules! as_bits {
    ($place:ident: $t:ty, |$cell:ident, $bits:ident| $body:expr) => {{
        const { assert!(matches!(size_of::<$t>(), 1 | 2 | 4 | 8) && align_of::<$t>() == size_of::<$t>(), "{}", UNFIT) };
        match size_of::<$t>() {
            1 => as_bits!(@ $place, $cell: AtomicU8, $bits = u8, $body),
            2 => as_bits!(@ $place, $cell: AtomicU16, $bits = u16, $body),
            4 => as_bits!(@ $place, $cell: AtomicU32, $bits = u32, $body),
            _ => as_bits!(@ $place, $cell: AtomicU64, $bits = u64, $body),
        }
    }};
    (@ $place:ident, $cell:ident: $atomic:ident, $bits:ident = $plain:ty, $body:expr) => {{
        type $bits = $plain;
        // SAFETY: size and alignment match, and `AtomicPlace::new`'s caller ensures that all threads use atomics here.
        let $cell = unsafe { atomic::$atomic::from_ptr($place.cast()) };
        $body
    }};
}

/// A type whose values are just their bits, so that they can pass through an atomic integer.
#[diagnostic::on_unimplemented(
    message = "a `{Self}` cannot be atomic",
    note = "integers, floats, `bool` and other `bytemuck::NoUninit` types of up to 64 bits can"
)]
pub trait Word: Copy {}
impl<T: bytemuck::NoUninit> Word for T {}

/// Reinterprets between a [`Word`] and the integer of its size. Only bits that came from a `T` become one.
#[inline]
fn convert<A: Copy, B: Copy>(value: A) -> B {
    // SAFETY: every caller converts between types of one size, and a `Word` has no padding.
    unsafe { std::mem::transmute_copy(&value) }
}

/// The part of a read-modify-write's ordering that applies to reading.
#[inline]
fn for_load(order: Ordering) -> Ordering {
    match order {
        Ordering::Release => Ordering::Relaxed,
        Ordering::AcqRel => Ordering::Acquire,
        order => order,
    }
}

/// The place that an `atomic` statement works on.
pub struct AtomicPlace<'a, T> {
    place: *mut T,
    sharing: Sharing,
    borrow: PhantomData<&'a mut T>,
}

impl<'a, T> AtomicPlace<'a, T> {
    /// # Safety
    /// `place` is valid for `'a`, and other threads reach it, if at all, only through a shared `AtomicPlace`.
    #[inline]
    pub(crate) unsafe fn new(place: *mut T, sharing: Sharing) -> Self {
        AtomicPlace { place, sharing, borrow: PhantomData }
    }

    /// A place that no other thread has.
    #[inline]
    pub fn private(place: &'a mut T) -> Self {
        AtomicPlace { place, sharing: Sharing::Private, borrow: PhantomData }
    }

    /// Gives a check the type of its value.
    pub fn never(&self) -> T {
        unreachable!("checks are not evaluated")
    }

    /// One of its fields.
    ///
    /// # Safety
    /// `field` returns the address of a field of what it is given.
    #[inline]
    pub unsafe fn field<U>(self, field: impl FnOnce(*mut T) -> *mut U) -> AtomicPlace<'a, U> {
        AtomicPlace { place: field(self.place), sharing: self.sharing, borrow: PhantomData }
    }
}

impl<'a, T, const N: usize> AtomicPlace<'a, [T; N]> {
    /// One of its elements.
    #[inline]
    #[track_caller]
    pub fn element(self, index: usize, name: &'static str) -> AtomicPlace<'a, T> {
        let place =
            RawSlice::new(self.place.cast::<T>(), N, Whole).find(index, AccessSite::write(name)).pointer;
        AtomicPlace { place, sharing: self.sharing, borrow: PhantomData }
    }
}

impl<B: Copy> Unowned<'_, B> {
    /// An element, for an atomic operation.
    #[inline]
    #[track_caller]
    pub fn __omp_target<I, T>(&self, index: I) -> AtomicPlace<'_, T>
    where
        B: RawIndex<I, Output = T>,
    {
        // SAFETY: the element is in range, and safe code reaches it only in this way.
        unsafe {
            AtomicPlace::new(self.lent.0.find(index, AccessSite::write(self.name)).pointer, self.sharing)
        }
    }
}

impl<T: Word> AtomicPlace<'_, T> {
    /// Its value.
    #[inline]
    pub fn read(self, order: Ordering) -> T {
        let place = self.place;
        if self.sharing == Sharing::Private {
            // SAFETY: `sharing` is `Private`, for which whoever made this place ensures that no other thread
            // has it.
            return unsafe { *place };
        }
        as_bits!(place: T, |cell, Bits| convert::<Bits, T>(cell.load(for_load(order))))
    }

    /// As `write`, where the old value is not wanted. That needs no answer from memory.
    #[inline]
    pub fn store(self, value: T, order: Ordering) {
        let place = self.place;
        // Only an exchange can acquire.
        if self.sharing == Sharing::Private || matches!(order, Ordering::Acquire | Ordering::AcqRel) {
            self.write(value, order);
        } else {
            as_bits!(place: T, |cell, Bits| cell.store(convert::<T, Bits>(value), order));
        }
    }

    /// Returns the old and the new value.
    #[inline]
    pub fn write(self, value: T, order: Ordering) -> (T, T) {
        let place = self.place;
        if self.sharing == Sharing::Private {
            // SAFETY: `sharing` is `Private`, for which whoever made this place ensures that no other thread
            // has it.
            return (unsafe { place.replace(value) }, value);
        }
        (as_bits!(place: T, |cell, Bits| convert(cell.swap(convert::<T, Bits>(value), order))), value)
    }

    /// Replaces the value with what `change` makes of it, unless that is `None`. Returns both.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn modify(self, order: Ordering, change: impl Fn(T) -> Option<T>) -> (T, Option<T>) {
        let place = self.place;
        if self.sharing == Sharing::Private {
            // SAFETY: `sharing` is `Private`, for which whoever made this place ensures that no other thread
            // has it.
            let place = unsafe { &mut *place };
            let (old, new) = (*place, change(*place));
            *place = new.unwrap_or(old);
            return (old, new);
        }
        as_bits!(place: T, |cell, Bits| {
            let mut seen = cell.load(for_load(order));
            loop {
                let old = convert::<Bits, T>(seen);
                let Some(new) = change(old) else { break (old, None) };
                match cell.compare_exchange_weak(seen, convert(new), order, for_load(order)) {
                    Ok(_) => break (old, Some(new)),
                    Err(now) => seen = now,
                }
            }
        })
    }

    /// Replaces the value with `combine(value, operand)`, which `update` describes. Returns the old and new value.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn update<U: Copy>(
        self,
        operand: U,
        (update, order): (Update, Ordering),
        combine: impl Fn(T, U) -> T,
    ) -> (T, T) {
        if self.sharing == Sharing::Shared
            // SAFETY: the place is shared, so whoever made it ensures that all threads reach it only with
            // atomics.
            && let Some(values) = unsafe { in_hardware(self.place, operand, (update, order), &combine) }
        {
            return values;
        }
        let (old, new) = self.modify(order, |old| {
            Some(wrapped(old, operand, update).unwrap_or_else(|| combine(old, operand)))
        });
        (old, new.unwrap_or(old))
    }
}

/// The sum or difference of primitive integers, which wraps as the instruction does.
#[cfg_attr(not(debug_assertions), inline(always))]
fn wrapped<T: Copy, U: Copy>(old: T, operand: U, update: Update) -> Option<T> {
    for_types!(N in [u8 u16 u32 u64 usize i8 i16 i32 i64 isize] {
        if let (Some(old), Some(x)) = (cast::<T, N>(old), cast::<U, N>(operand)) {
            return match update {
                Update::Add => cast(old.wrapping_add(x)),
                Update::Sub => cast(old.wrapping_sub(x)),
                _ => None,
            };
        }
    });
    None
}

/// Does the update in one instruction, if there is one.
///
/// # Safety
/// `place` is valid, and other threads reach it only with atomics.
#[cfg_attr(not(debug_assertions), inline(always))]
unsafe fn in_hardware<T: Word, U: Copy>(
    place: *mut T,
    operand: U,
    (update, order): (Update, Ordering),
    combine: impl Fn(T, U) -> T,
) -> Option<(T, T)> {
    macro_rules! native {
        ($($plain:ty: $atomic:ident),*) => {$(
            if update != Update::Other && is::<T, $plain>() {
                if let Some(x) = cast::<U, $plain>(operand) {
                    // SAFETY: `T` is this type, and the caller ensures that threads reach `place` only with atomics.
                    let cell = unsafe { atomic::$atomic::from_ptr(place.cast()) };
                    let old = match update {
                        Update::Add => cell.fetch_add(x, order),
                        Update::Sub => cell.fetch_sub(x, order),
                        Update::And => cell.fetch_and(x, order),
                        Update::Or => cell.fetch_or(x, order),
                        Update::Xor => cell.fetch_xor(x, order),
                        Update::Min => cell.fetch_min(x, order),
                        Update::Max | Update::Other => cell.fetch_max(x, order),
                    };
                    let old = convert(old);
                    return Some((old, wrapped(old, operand, update).unwrap_or_else(|| combine(old, operand))));
                }
            }
        )*};
    }
    native!(u8: AtomicU8, u16: AtomicU16, u32: AtomicU32, u64: AtomicU64, usize: AtomicUsize);
    native!(i8: AtomicI8, i16: AtomicI16, i32: AtomicI32, i64: AtomicI64, isize: AtomicIsize);
    if !matches!(update, Update::Add | Update::Sub) || order != Ordering::Relaxed {
        return None;
    }
    // The instruction for `f32` flushes subnormals. From 2^-100 up, a subnormal is below the operand's rounding
    // error, and no sum but zero is subnormal.
    const SMALLEST: f32 = f32::from_bits((127 - 100) << 23);
    let old = if is::<T, f32>() {
        let x = cast::<U, f32>(operand).filter(|x| x.abs() >= SMALLEST)?;
        // SAFETY: `T` is `f32`, and the caller ensures that threads reach `place` only with atomics.
        let cell = unsafe { atomic::AtomicU32::from_ptr(place.cast()) };
        convert(primitives::atomic_add_f32(cell, if update == Update::Add { x } else { -x }))
    } else if is::<T, f64>() {
        let x = cast::<U, f64>(operand)?;
        // SAFETY: `T` is `f64`, and the caller ensures that threads reach `place` only with atomics.
        let cell = unsafe { atomic::AtomicU64::from_ptr(place.cast()) };
        convert(primitives::atomic_add_f64(cell, if update == Update::Add { x } else { -x }))
    } else {
        return None;
    };
    Some((old, combine(old, operand)))
}
