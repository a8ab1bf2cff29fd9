//! What a kernel's loop can write by index.

use super::{Item, Launch};
use crate::mapped::ViewMut;
use omp_device::ownership::{Lent, RawSlice, Whole, rows::Nesting};

/// A borrowed variable that a loop writes with `N` coordinates.
pub trait Indexable<'a, const N: usize> {
    /// Its elements on the device.
    type Raw;
    /// Maps it. The odd name cannot collide with a user's methods.
    fn __omp_map(self, rank: [(); N], launch: &mut Launch<'a>, item: &'static Item) -> Lent<'a, Self::Raw>;
}

impl<'a, T, const N: usize> Indexable<'a, N> for ViewMut<'a, T> {
    type Raw = RawSlice<T>;
    fn __omp_map(self, _: [(); N], launch: &mut Launch<'a>, item: &'static Item) -> Lent<'a, RawSlice<T>> {
        let elements = launch.whole(item, self);
        // SAFETY: the launch has placed the data and borrows it for `'a`, or else has an error and will not run.
        unsafe { Lent::new(elements.cast(), elements.len(), Whole) }
    }
}

/// What a loop writes with `N` coordinates, under `disjoint`.
#[diagnostic::on_unimplemented(
    message = "`disjoint` cannot tell apart the parts of this variable's elements",
    note = "it can in arrays, `Vec`s and boxed slices; if one iteration has the whole element, borrow it first: `let row = &mut x[i];`"
)]
pub trait Extents<const N: usize> {
    /// A `usize` for each axis.
    type Extents;
    /// Its greatest length along each axis.
    fn extents(&self) -> Self::Extents;
}

#[diagnostic::do_not_recommend]
impl<T: Nesting<N>, const N: usize> Extents<N> for ViewMut<'_, T> {
    type Extents = [usize; N];
    fn extents(&self) -> [usize; N] {
        T::extents(self.len(), || self)
    }
}
