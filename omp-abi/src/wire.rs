//! How the compiler encodes what it embeds in a binary. The compiler and the runtime of one program have the same
//! version of it.

use std::ffi::CStr;

/// A value that can be encoded, and decoded from bytes that live for `'a`.
pub(crate) trait Wire<'a>: Sized {
    fn put(&self, out: &mut Vec<u8>);
    /// Takes a value off the front of `bytes`, unless they are damaged.
    fn take(bytes: &mut &'a [u8]) -> Option<Self>;
}

/// Encodes each struct as these fields, in this order.
macro_rules! records {
    ($($record:ty { $($field:ident)* })*) => {$(
        impl<'a> Wire<'a> for $record {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }
            fn take(bytes: &mut &'a [u8]) -> Option<Self> {
                Some(Self { $($field: Wire::take(bytes)?),* })
            }
        }
    )*};
}

/// Encodes each type as another, given the conversions to that and back. The way back may fail.
macro_rules! conversions {
    ($($type:ty as $encoded:ty: |$value:ident| $encode:expr, |$raw:pat_param| $decode:expr;)*) => {$(
        impl<'a> Wire<'a> for $type {
            fn put(&self, out: &mut Vec<u8>) {
                let $value = self;
                <$encoded>::put(&$encode, out);
            }
            fn take(bytes: &mut &'a [u8]) -> Option<Self> {
                let $raw = <$encoded as Wire>::take(bytes)?;
                $decode
            }
        }
    )*};
}
pub(crate) use {conversions, records};

conversions! {
    u8 as [u8; 1]: |it| [*it], |[byte]| Some(byte);
    u32 as [u8; 4]: |it| it.to_le_bytes(), |bytes| Some(u32::from_le_bytes(bytes));
    u128 as [u8; 16]: |it| it.to_le_bytes(), |bytes| Some(u128::from_le_bytes(bytes));
    usize as [u8; 8]: |it| (*it as u64).to_le_bytes(), |bytes| u64::from_le_bytes(bytes).try_into().ok();
    bool as u32: |it| u32::from(*it), |word| Some(word != 0);
    &'a str as &[u8]: |it| it.as_bytes(), |bytes| str::from_utf8(bytes).ok();
    &'a CStr as &[u8]: |it| it.to_bytes_with_nul(), |bytes| CStr::from_bytes_with_nul(bytes).ok();
    String as &str: |it| it.as_str(), |text| Some(text.to_owned());
}

impl<const N: usize> Wire<'_> for [u8; N] {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend(self);
    }
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        bytes.split_off(..N)?.try_into().ok()
    }
}

impl<'a> Wire<'a> for &'a [u8] {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        out.extend_from_slice(self);
    }
    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let len = usize::take(bytes)?;
        bytes.split_off(..len)
    }
}

impl<'a, T: Wire<'a>> Wire<'a> for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        self.iter().for_each(|item| item.put(out));
    }
    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        (0..usize::take(bytes)?).map(|_| T::take(bytes)).collect()
    }
}
