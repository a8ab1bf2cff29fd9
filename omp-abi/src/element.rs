//! An element's indices, in the two numbers that a device's panic can carry.

use std::fmt;

/// How the source writes the indices of an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    /// `x[i]`, `x[i][j]` and so on.
    Nested,
    /// `x[[i, j]]`
    Array,
}

/// What [`render`](crate::render) shows for `{indices}`. The top byte holds the notation and the rank, and the
/// indices share the other bits equally. One that does not fit its share is shown as `_`.
#[derive(Clone, Copy)]
pub struct Indices(pub [u64; 2]);

const INDEX_BITS: usize = 120;

const fn share(rank: usize) -> (usize, u128) {
    let bits = INDEX_BITS / if rank == 0 { 1 } else { rank };
    (bits, (1 << bits) - 1)
}

impl Indices {
    /// Packs them.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn new<const N: usize>(indices: [usize; N], notation: Notation) -> Indices {
        let (bits, most) = const { share(N) };
        let mut packed = ((N << 1) as u128 | u128::from(notation == Notation::Array)) << INDEX_BITS;
        let mut axis = 0;
        while axis < N {
            packed |= (indices[axis] as u128).min(most) << (axis * bits);
            axis += 1;
        }
        Indices([packed as u64, (packed >> 64) as u64])
    }
}

impl fmt::Display for Indices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let packed = u128::from(self.0[1]) << 64 | u128::from(self.0[0]);
        let rank = (packed >> (INDEX_BITS + 1)) as usize;
        let (bits, most) = share(rank);
        let indices = Vec::from_iter((0..rank).map(|axis| match packed >> (axis * bits) & most {
            index if index == most => "_".to_owned(),
            index => index.to_string(),
        }));
        match packed >> INDEX_BITS & 1 {
            0 => write!(f, "[{}]", indices.join("][")),
            _ => write!(f, "[[{}]]", indices.join(", ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indices_are_shown_as_they_are_written() {
        assert_eq!(Indices::new([usize::MAX], Notation::Nested).to_string(), format!("[{}]", usize::MAX));
        assert_eq!(Indices::new([1 << 50, 0], Notation::Nested).to_string(), "[1125899906842624][0]");
        assert_eq!(Indices::new([3, 1 << 40, 5], Notation::Array).to_string(), "[[3, _, 5]]");
    }
}
