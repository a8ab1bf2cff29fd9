//! Rust's number types.

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Number {
    Signed(u32),
    Unsigned(u32),
    Float(u32),
}

use Number::{Float, Signed, Unsigned};

impl Number {
    /// The integers of up to 64 bits, then the floats, then the integers of 128 bits.
    pub const ALL: [Number; 12] = [
        Signed(8),
        Unsigned(8),
        Signed(16),
        Unsigned(16),
        Signed(32),
        Unsigned(32),
        Signed(64),
        Unsigned(64),
        Float(32),
        Float(64),
        Signed(128),
        Unsigned(128),
    ];

    pub fn bits(self) -> u32 {
        let (Signed(bits) | Unsigned(bits) | Float(bits)) = self;
        bits
    }

    pub fn is_float(self) -> bool {
        matches!(self, Float(_))
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Signed(bits) => write!(f, "i{bits}"),
            Unsigned(bits) => write!(f, "u{bits}"),
            Float(bits) => write!(f, "f{bits}"),
        }
    }
}
