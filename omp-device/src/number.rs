//! What generic code may learn of a number's type. Every test here folds to a constant.

use std::mem::transmute_copy;

/// A primitive integer of at most 64 bits: a loop counter, or a term of an index.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an integer type of at most 64 bits",
    note = "a parallel loop counts, and indexes what it writes, with primitive integers"
)]
pub trait Integer: Copy + Ord + Send + Sync + sealed::Sealed {
    /// The same bits, extended by the type's sign.
    fn wide(self) -> i64;
    /// The low bits.
    fn narrow(wide: i64) -> Self;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! integers {
    ($($t:ty)*) => {$(
        impl sealed::Sealed for $t {}

        impl Integer for $t {
            #[inline]
            fn wide(self) -> i64 {
                self as i64
            }
            #[inline]
            fn narrow(wide: i64) -> Self {
                wide as $t
            }
        }
    )*};
}
integers!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize);

/// Whether `T` is `U`.
#[inline]
pub(crate) fn is<T, U>() -> bool {
    (const { size_of::<T>() == size_of::<U>() }) && typeid::of::<T>() == typeid::of::<U>()
}

/// `value`, if `T` is `U`. One of the two must be free of lifetimes.
#[inline]
pub(crate) fn cast<T: Copy, U: Copy>(value: T) -> Option<U> {
    // SAFETY: the types are the same: `is` ignores only lifetimes, of which they have none.
    if is::<T, U>() { Some(unsafe { transmute_copy(&value) }) } else { None }
}

/// Expands `$body` once for each listed type, which it knows as `$name`.
macro_rules! for_types {
    ($name:ident in integers $body:block) => {
        $crate::number::for_types!($name in [u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize] $body)
    };
    ($name:ident in [$($t:ty)*] $body:block) => {{
        $({
            type $name = $t;
            $body
        })*
    }};
}
pub(crate) use for_types;

/// Whether `T` is a primitive integer or float, and so has no padding.
#[inline]
pub fn is_primitive<T>() -> bool {
    for_types!(N in integers {
        if is::<T, N>() {
            return true;
        }
    });
    is::<T, f32>() || is::<T, f64>()
}

/// Arithmetic that gives `None` wherever that on an unsigned integer could panic, or would not fit an `i64`.
pub mod checked {
    macro_rules! operations {
        ($($name:ident: |$a:ident, $b:ident| $value:expr;)*) => {$(
            #[doc = concat!("`", stringify!($name), "`")]
            #[inline]
            pub fn $name(a: i64, b: i64) -> Option<i64> {
                let ($a, $b) = (u64::try_from(a).ok()?, u64::try_from(b).ok()?);
                i64::try_from($value).ok()
            }
        )*};
    }
    operations! {
        add: |a, b| a.checked_add(b)?;
        sub: |a, b| a.checked_sub(b)?;
        mul: |a, b| a.checked_mul(b)?;
        div: |a, b| a.checked_div(b)?;
        rem: |a, b| a.checked_rem(b)?;
        shl: |a, b| a.checked_shl(b.try_into().ok()?)?;
        shr: |a, b| a.checked_shr(b.try_into().ok()?)?;
        min: |a, b| a.min(b);
        max: |a, b| a.max(b);
        div_ceil: |a, b| (b != 0).then(|| a.div_ceil(b))?;
    }
}
