//! Loads and stores that tell the compiler no more than a chosen alignment.

use crate::{
    Results,
    inputs::{Input, Number},
};
use std::marker::PhantomData;

/// Points to an input and its results. Both move by zero bytes at each step. The compiler cannot know that, so no two
/// rows share a load, and it cannot tell how an address is aligned.
pub struct Cursor<'a> {
    input: *const u128,
    results: *mut u128,
    zero: usize,
    borrows: PhantomData<(&'a Input, &'a mut Results)>,
}

#[repr(C, packed(2))]
struct Packed2<T>(T);
#[repr(C, packed(4))]
struct Packed4<T>(T);

impl<'a> Cursor<'a> {
    /// # Safety
    /// `zero` is 0, and every index that is given later is in range.
    #[inline(always)]
    pub unsafe fn new(input: &'a Input, results: &'a mut Results, zero: usize) -> Self {
        Cursor { input: input.as_ptr(), results: results.as_mut_ptr(), zero, borrows: PhantomData }
    }

    #[inline(always)]
    pub fn step(&mut self) {
        self.input = self.input.wrapping_byte_add(self.zero);
        self.results = self.results.wrapping_byte_add(self.zero);
    }

    #[inline(always)]
    pub fn load<T: Number, const ALIGN: usize>(&self, index: usize) -> T {
        let at = self.input.wrapping_add(index).cast::<T>();
        // SAFETY: `new`'s caller keeps `index` in range and `zero` at 0, so this is a slot of the input. Any
        // bits are a number.
        unsafe {
            match ALIGN {
                1 => at.read_unaligned(),
                2 => at.cast::<Packed2<T>>().read().0,
                4 => at.cast::<Packed4<T>>().read().0,
                _ => at.read(),
            }
        }
    }

    #[inline(always)]
    pub fn store<T: Number, const ALIGN: usize>(&self, index: usize, value: T) {
        let at = self.results.wrapping_add(index).cast::<T>();
        // SAFETY: `new`'s caller keeps `index` in range and `zero` at 0, so this is a slot of the results,
        // which is as large and as aligned as any number.
        unsafe {
            match ALIGN {
                1 => at.write_unaligned(value),
                2 => at.cast::<Packed2<T>>().write(Packed2(value)),
                4 => at.cast::<Packed4<T>>().write(Packed4(value)),
                _ => at.write(value),
            }
        }
    }
}
