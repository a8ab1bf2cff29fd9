//! The fields of a kernel's argument, and how the kernel opens them.
//!
//! The macros turn each use of a captured `x` into `(*x)`, where `x` is now what `open` returned. So what
//! that dereferences to is the type that the body sees.

use super::{
    raw::{Lent, Part, RawSlice},
    section::Section,
};
use crate::{markers, primitives};
use std::{
    marker::PhantomData,
    mem::MaybeUninit,
    ops::{Deref, DerefMut},
};

/// A value in the argument itself, with device addresses in its pointers. It is never dropped.
pub struct Value<'a, T>(MaybeUninit<T>, PhantomData<&'a T>);

impl<T> Value<'_, T> {
    /// # Safety
    /// On the device that runs the kernel, `bits` are a valid `T` that nothing changes.
    #[inline]
    pub unsafe fn new(bits: MaybeUninit<T>) -> Self {
        Value(bits, PhantomData)
    }

    /// # Safety
    /// The caller is the kernel that this was made for.
    #[inline]
    pub unsafe fn open(&self, _name: &'static str) -> &T {
        // SAFETY: `new`'s caller made the bits valid on the device, and this one's ensures that it runs there.
        unsafe { self.0.assume_init_ref() }
    }
}

/// As [`Value`], for a type that is not `Copy`, and so could have interior mutability. The compiler refuses such a
/// type. Where it has not looked, the kernel runs on the CPU, and is given the original.
pub struct ValueOrOriginal<'a, T>(pub Value<'a, T>, pub Option<&'a T>);

impl<T> ValueOrOriginal<'_, T> {
    /// # Safety
    /// The caller is the kernel that this was made for.
    #[inline]
    pub unsafe fn open(&self, name: &'static str) -> &T {
        match self.1 {
            Some(original) if !primitives::is_gpu() => original,
            // SAFETY: the caller is the kernel that the value was made for.
            _ => unsafe { self.0.open(name) },
        }
    }
}

/// Whether the user's variable is the data, or a reference to it.
pub trait Form {
    /// Dereferences to what the body sees of the reference `R`.
    type Seen<R>;
    /// Wraps it.
    fn see<R>(reference: R) -> Self::Seen<R>;
}

/// The variable is the data.
pub struct Direct;

impl Form for Direct {
    type Seen<R> = R;
    #[inline]
    fn see<R>(reference: R) -> R {
        reference
    }
}

/// The variable is a reference to the data.
pub struct Behind;

impl Form for Behind {
    type Seen<R> = Indirect<R>;
    #[inline]
    fn see<R>(reference: R) -> Indirect<R> {
        Indirect(reference)
    }
}

/// Adds one level of dereferencing.
pub struct Indirect<R>(R);

impl<R> Deref for Indirect<R> {
    type Target = R;
    #[inline]
    fn deref(&self) -> &R {
        &self.0
    }
}

impl<R> DerefMut for Indirect<R> {
    #[inline]
    fn deref_mut(&mut self) -> &mut R {
        &mut self.0
    }
}

/// Data that the kernel reads.
pub struct Borrowed<'a, T: ?Sized, F>(*const T, PhantomData<(&'a T, F)>);

impl<'a, T: ?Sized, F: Form> Borrowed<'a, T, F> {
    /// # Safety
    /// On the device that runs the kernel, `data` is valid and nothing changes it.
    #[inline]
    pub unsafe fn new(data: *const T) -> Self {
        Borrowed(data, PhantomData)
    }

    /// # Safety
    /// The caller is the kernel that this was made for.
    #[inline]
    pub unsafe fn open(&self, _name: &'static str) -> F::Seen<&'a T> {
        markers::read_only(self.0.cast(), self.0.cast());
        // SAFETY: `new`'s caller made the data valid and unchanging on the device, and this one's ensures that it
        // runs there.
        F::see(unsafe { &*self.0 })
    }
}

/// Data that one thread at a time may write: a generic kernel's main thread, or the one in `critical`.
pub struct Exclusive<'a, T: ?Sized, F>(pub(crate) *mut T, PhantomData<(&'a mut T, F)>);

// SAFETY: one thread at a time opens it, as with a mutex.
unsafe impl<T: ?Sized + Send, F> Sync for Exclusive<'_, T, F> {}

impl<T: ?Sized, F: Form> Exclusive<'_, T, F> {
    /// # Safety
    /// On the device that runs the kernel, `data` is valid and the kernel's alone.
    #[inline]
    pub unsafe fn new(data: *mut T) -> Self {
        Exclusive(data, PhantomData)
    }

    /// Borrows the data for as long as `_guard`.
    ///
    /// # Safety
    /// The caller is the kernel that this was made for, and no other thread has it open during `_guard`.
    #[inline]
    #[expect(clippy::mut_from_ref, reason = "the caller promises that it is alone")]
    pub unsafe fn open<'b, G>(&'b self, _name: &'static str, _guard: &'b G) -> F::Seen<&'b mut T> {
        // SAFETY: `new`'s caller made the data the kernel's alone, and this one's ensures that one thread has it open.
        F::see(unsafe { &mut *self.0 })
    }
}

/// An array section that the kernel reads.
pub struct BorrowedSection<'a, T>(pub Lent<'a, RawSlice<T, Part>>);

impl<'a, T> BorrowedSection<'a, T> {
    /// # Safety
    /// The caller is the kernel that this was made for.
    #[inline]
    pub unsafe fn open(&self, name: &'static str) -> ReadOnly<Section<'a, T>> {
        markers::read_only(self.0.0.first.cast(), self.0.0.first.cast());
        // SAFETY: `ReadOnly` gives only `&`.
        ReadOnly(unsafe { Section::new(self.0.0, name) })
    }
}

/// An array section that one thread at a time may write.
pub struct ExclusiveSection<'a, T>(pub Lent<'a, RawSlice<T, Part>>);

impl<T> ExclusiveSection<'_, T> {
    /// # Safety
    /// As for [`Exclusive::open`].
    #[inline]
    pub unsafe fn open<'b, G>(&'b self, name: &'static str, _guard: &'b G) -> Indirect<Section<'b, T>> {
        // SAFETY: the launch lent the section for writing, and the caller ensures that one thread has it open.
        Indirect(unsafe { Section::new(self.0.0, name) })
    }
}

/// An [`Indirect`] that gives only `&`.
pub struct ReadOnly<R>(R);

impl<R> Deref for ReadOnly<R> {
    type Target = R;
    #[inline]
    fn deref(&self) -> &R {
        &self.0
    }
}

/// A variable in `is_device_ptr`. The user answers for what threads do with it, as it takes `unsafe` to use.
pub struct DevicePointer<P>(pub P);

// SAFETY: a raw pointer gives safe code nothing to race on.
unsafe impl<T: ?Sized> Sync for DevicePointer<*const T> {}
// SAFETY: using a raw pointer takes `unsafe`, so safe code cannot race on it.
unsafe impl<T: ?Sized> Sync for DevicePointer<*mut T> {}

impl<P: Copy> DevicePointer<P>
where
    Self: Sync,
{
    /// # Safety
    /// None is needed: it is `unsafe` like the other captures' `open`.
    #[inline]
    pub unsafe fn open(&self, _name: &'static str) -> Self {
        DevicePointer(self.0)
    }
}

impl<P> Deref for DevicePointer<P> {
    type Target = P;
    #[inline]
    fn deref(&self) -> &P {
        &self.0
    }
}

/// Borrows a variable, or what it refers to if it is a `&mut`: that needs no `mut` on its binding.
pub trait Unique {
    /// The odd name cannot collide with a user's methods.
    #[inline]
    fn __omp_unique(&mut self) -> &mut Self {
        self
    }
}

impl<T: ?Sized> Unique for T {}
