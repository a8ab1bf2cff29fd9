//! Inline PTX.
//!
//! [`ptx!`](crate::ptx!) expands to a chain of calls, one for each operand, that the compiler turns into one
//! piece of inline assembly.

use omp_abi::symbol;
use std::hint::black_box;

/// Inline PTX, for kernels that run on an NVIDIA GPU. On any other device it panics.
///
/// ```
/// /// The high half of a product.
/// fn high(a: u32, b: u32) -> u32 {
///     let mut product = 0_u32;
///     // SAFETY: the instruction writes only its output.
///     unsafe { omp_device::ptx!(nomem, "mul.hi.u32 {0}, {1}, {2};", out product, in a, in b) };
///     product
/// }
/// ```
///
/// | Operand | Meaning |
/// |---|---|
/// | `in value` | is read |
/// | `out place` | is written, perhaps before the inputs are read |
/// | `inout place` | is read and written |
/// | `const value` | an integer that is constant once loops are unrolled, written into the text |
///
/// `{0}` is the first operand, and `{{` and `}}` are braces. See [`Operand`] for the types. An array is a
/// vector operand: `[f32; 2]` becomes `{%f1, %f2}`.
///
/// The compiler neither drops, duplicates under a condition nor reorders these statements. It assumes that
/// each reads and writes any memory, unless the template is preceded by `nomem,`.
///
/// # Safety
/// The instructions must uphold Rust's rules for all that they touch, and control must leave by the end.
#[macro_export]
macro_rules! ptx {
    (nomem, $template:expr $(, $($operands:tt)*)?) => {
        $crate::ptx!(@chain $crate::simt::ptx::begin($template, false); $($($operands)*)?)
    };
    (@chain $chain:expr;) => { $crate::simt::ptx::end($chain) };
    (@chain $chain:expr; in $value:expr $(, $($rest:tt)*)?) => {
        $crate::ptx!(@chain $crate::simt::ptx::input($chain, &{ $value }); $($($rest)*)?)
    };
    (@chain $chain:expr; out $place:expr $(, $($rest:tt)*)?) => {
        $crate::ptx!(@chain $crate::simt::ptx::output($chain, &mut $place, false); $($($rest)*)?)
    };
    (@chain $chain:expr; inout $place:expr $(, $($rest:tt)*)?) => {
        $crate::ptx!(@chain $crate::simt::ptx::output($chain, &mut $place, true); $($($rest)*)?)
    };
    (@chain $chain:expr; const $value:expr $(, $($rest:tt)*)?) => {
        $crate::ptx!(@chain $crate::simt::ptx::constant($chain, ($value) as i64); $($($rest)*)?)
    };
    ($template:expr $(, $($operands:tt)*)?) => {
        $crate::ptx!(@chain $crate::simt::ptx::begin($template, true); $($($operands)*)?)
    };
}

/// The address of team memory as PTX's `.shared` instructions take it.
///
/// # Safety
/// `pointer` must point into team memory, on an NVIDIA GPU.
#[inline(always)]
pub unsafe fn shared_address<T>(pointer: *const T) -> u32 {
    shared_offset(pointer.cast())
}

#[unsafe(export_name = symbol!(shared_address))]
#[inline(never)]
fn shared_offset(pointer: *const u8) -> u32 {
    black_box(pointer);
    panic!("`shared_address` works only on an NVIDIA GPU")
}

mod sealed {
    pub trait Register: Copy {
        /// LLVM's letter for the register class, or `p` for a pointer.
        const CLASS: u8;
    }
}
use sealed::Register;

/// What `ptx!` takes in registers: integers of 16, 32 and 64 bits, floats, raw pointers, and arrays of them.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an operand of `ptx!`",
    note = "operands are integers of 16, 32 and 64 bits, `f32`, `f64`, raw pointers, and arrays of these"
)]
pub trait Operand: Copy {
    #[doc(hidden)]
    type Element: Register;
    /// The length of an array, or 0 for a single register.
    #[doc(hidden)]
    const LEN: u32;
}

macro_rules! registers {
    ($($class:literal: $([$($generics:tt)*] $type:ty),+;)+) => {$($(
        impl<$($generics)*> Register for $type {
            const CLASS: u8 = $class;
        }
        impl<$($generics)*> Operand for $type {
            type Element = Self;
            const LEN: u32 = 0;
        }
    )+)+};
}

registers! {
    b'h': [] u16, [] i16;
    b'r': [] u32, [] i32;
    b'l': [] u64, [] i64, [] usize, [] isize;
    b'f': [] f32;
    b'd': [] f64;
    b'p': [T] *const T, [T] *mut T;
}

impl<R: Register, const N: usize> Operand for [R; N] {
    type Element = R;
    const LEN: u32 = {
        assert!(N > 0, "an empty array cannot be an operand of `ptx!`");
        N as u32
    };
}

/// Links the calls of one statement.
#[doc(hidden)]
#[repr(transparent)]
pub struct PtxStatement(usize);

#[doc(hidden)]
#[unsafe(export_name = symbol!(ptx_begin))]
#[inline(never)]
pub fn begin(template: &'static str, touches_memory: bool) -> PtxStatement {
    black_box((template, touches_memory));
    PtxStatement(0)
}

#[doc(hidden)]
#[inline(always)]
pub fn input<T: Operand>(chain: PtxStatement, value: &T) -> PtxStatement {
    operand(chain, (value as *const T).cast(), T::Element::CLASS, T::LEN, true, false)
}

#[doc(hidden)]
#[inline(always)]
pub fn output<T: Operand>(chain: PtxStatement, place: &mut T, is_read: bool) -> PtxStatement {
    operand(chain, (place as *mut T).cast(), T::Element::CLASS, T::LEN, is_read, true)
}

#[unsafe(export_name = symbol!(ptx_operand))]
#[inline(never)]
fn operand(
    chain: PtxStatement,
    address: *const u8,
    class: u8,
    len: u32,
    is_read: bool,
    is_written: bool,
) -> PtxStatement {
    black_box((address, class, len, is_read, is_written));
    chain
}

#[doc(hidden)]
#[unsafe(export_name = symbol!(ptx_constant))]
#[inline(never)]
pub fn constant(chain: PtxStatement, value: i64) -> PtxStatement {
    black_box(value);
    chain
}

/// # Safety
/// See [`ptx!`](crate::ptx!).
#[doc(hidden)]
#[unsafe(export_name = symbol!(ptx_end))]
#[inline(never)]
#[track_caller]
pub unsafe fn end(chain: PtxStatement) {
    black_box(chain);
    panic!("`ptx!` works only on an NVIDIA GPU")
}
