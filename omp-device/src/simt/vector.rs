//! Loads and stores of several elements in one instruction.
//!
//! A GPU moves 4, 8 or 16 bytes at once only if it knows them to be aligned to their size, which the type of a
//! slice's elements does not say. Larger arrays move 16 bytes at a time.

/// `T`, aligned as `A` is.
#[repr(C)]
struct Aligned<A, T>([A; 0], T);

/// The alignment that [`load`] and [`store`] need for `N` elements: their size, up to 16 bytes.
pub const fn alignment<T, const N: usize>() -> usize {
    let bytes = size_of::<[T; N]>();
    assert!(
        matches!(bytes, 4 | 8) || (bytes != 0 && bytes.is_multiple_of(16)),
        "a vector has 4, 8 or 16 n bytes"
    );
    if bytes < 16 { bytes } else { 16 }
}

/// Whether [`load`] and [`store`] of `N` elements may use this address.
#[inline(always)]
pub fn is_aligned<T, const N: usize>(address: *const T) -> bool {
    address.addr().is_multiple_of(const { alignment::<T, N>() })
}

/// Sixteen bytes, aligned to as many.
#[repr(align(16))]
struct Widest;

/// Reads `N` elements.
///
/// # Safety
/// They are valid to read, and `from` [`is_aligned`].
#[inline(always)]
pub unsafe fn load<T: Copy, const N: usize>(from: *const T) -> [T; N] {
    // SAFETY: the caller ensures that the elements are readable and aligned.
    // The size is a multiple of the alignment, so `Aligned` adds no padding.
    unsafe {
        match const { alignment::<T, N>() } {
            4 => from.cast::<Aligned<u32, [T; N]>>().read().1,
            8 => from.cast::<Aligned<u64, [T; N]>>().read().1,
            _ => from.cast::<Aligned<Widest, [T; N]>>().read().1,
        }
    }
}

/// Writes `N` elements.
///
/// # Safety
/// They are valid to write, and `to` [`is_aligned`].
#[inline(always)]
pub unsafe fn store<T: Copy, const N: usize>(to: *mut T, values: [T; N]) {
    // SAFETY: the caller ensures that the elements are writable and aligned, and `Aligned` adds no padding.
    unsafe {
        match const { alignment::<T, N>() } {
            4 => to.cast::<Aligned<u32, [T; N]>>().write(Aligned([], values)),
            8 => to.cast::<Aligned<u64, [T; N]>>().write(Aligned([], values)),
            _ => to.cast::<Aligned<Widest, [T; N]>>().write(Aligned([], values)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vector_moves_just_its_own_elements() {
        let mut cells = Aligned::<Widest, [u16; 24]>([], std::array::from_fn(|at| at as u16));
        let start = cells.1.as_mut_ptr();
        // SAFETY: every range is in the array, and aligned to its size.
        unsafe {
            assert!(is_aligned::<_, 2>(start.add(2)) && !is_aligned::<_, 4>(start.add(2)));
            store(start.add(2), load::<_, 2>(start.add(22)));
            store(start.add(4), load::<_, 4>(start.add(12)));
            store(start.add(16), load::<_, 8>(start));
        }
        assert_eq!(cells.1[8..], [8, 9, 10, 11, 12, 13, 14, 15, 0, 1, 22, 23, 12, 13, 14, 15]);
    }
}
