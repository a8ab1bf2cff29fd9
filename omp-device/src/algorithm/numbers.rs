//! What the algorithms do differently for primitive numbers. Every test of a type folds to a constant.

use crate::number::{for_types, is};
use std::{iter, mem::transmute_copy};

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident: $trait:ident, $wrapping:ident;)*) => {$(
        $(#[$doc])*
        /// Integers wrap, as partial results may overflow where serial ones do not.
        #[inline]
        pub fn $name<T: iter::$trait>(a: T, b: T) -> T {
            for_types!(N in integers {
                if const { size_of::<T>() == size_of::<N>() } && is::<T, N>() {
                    // SAFETY: `T` is `N`.
                    return unsafe { transmute_copy(&N::$wrapping(transmute_copy(&a), transmute_copy(&b))) };
                }
            });
            iter::once(a).chain(iter::once(b)).$name()
        }
    )*};
}
operations! {
    /// `a + b`.
    sum: Sum, wrapping_add;
    /// `a * b`.
    product: Product, wrapping_mul;
}

/// Byte `place` of a key, such that keys are ordered as their bytes are. Only integers of up to 64 bits have them.
#[inline]
pub fn digit<K>(key: &K, place: usize) -> Option<u8> {
    for_types!(N in [u8 u16 u32 u64 usize i8 i16 i32 i64 isize] {
        if const { size_of::<K>() == size_of::<N>() } && is::<K, N>() {
            // SAFETY: `K` is `N`.
            let key: N = unsafe { transmute_copy(key) };
            return Some((key ^ N::MIN).wrapping_shr(8 * place as u32).to_le_bytes()[0]);
        }
    });
    None
}

/// Whether a `K` has [`digit`]s.
#[inline]
pub fn has_digits<K>() -> bool {
    for_types!(N in [u8 u16 u32 u64 usize i8 i16 i32 i64 isize] {
        if is::<K, N>() {
            return true;
        }
    });
    false
}
