//! What an iteration sees of a variable that the loop writes by affine indices.

use super::{
    footprint::{Footprint, Intent, Proof},
    raw::{Access, AccessSite, ElementRange, Extent, InRow, Lent, RawIndex, Writable},
};
use std::{
    marker::PhantomData,
    ops::{Index, IndexMut, Range},
};

/// An index, with the macros' guess at why the iteration may use it. The guess only saves a search.
#[derive(Clone, Copy)]
pub struct Hint<const D: usize, I> {
    subscript: Option<usize>,
    point: [i64; D],
    index: I,
}

/// `index` is the footprint's subscript number `subscript`, where the inner loops are at `point`.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn hint<const D: usize, I>(subscript: Option<usize>, point: [i64; D], index: I) -> Hint<D, I> {
    Hint { subscript, point, index }
}

impl<const D: usize> Hint<D, [usize; 2]> {
    /// For `x[i][j]`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn __omp_in_row(self) -> Hint<D, InRow> {
        hint(self.subscript, self.point, InRow(self.index))
    }
}

impl<const D: usize, I: ElementRange> ElementRange for Hint<D, I> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn element_range(&self, len: usize) -> Range<i64> {
        self.index.element_range(len)
    }
}

/// A [`RawIndex`] that lets through only what one iteration may use.
#[derive(Clone, Copy)]
pub struct Checked<'a, B, const D: usize, const S: usize> {
    raw: B,
    footprint: &'a Footprint<D, S>,
    proof: Proof,
    /// The iteration's number in each parallel loop.
    point: [i64; D],
}

impl<B: Extent, const D: usize, const S: usize> Extent for Checked<'_, B, D, S> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn extent(&self) -> usize {
        self.raw.extent()
    }
}

const FOREIGN_WRITE: &str = "this iteration may not write `{name}[{0}]`: the index is not one that the loop \
    was checked for; use `#[atomic]`, or `unsafe { {name}.scatter(..) }`";
const FOREIGN_READ: &str = "this iteration reads `{name}[{0}]`, which another iteration may write: read \
    from a second array, or make the loop serial";
const FOREIGN_WRITE_2D: &str = "this iteration may not write row {0}, column {1} of `{name}`: the index is \
    not one that the loop was checked for; use `#[atomic]`";
const FOREIGN_READ_2D: &str = "this iteration reads row {0}, column {1} of `{name}`, which another \
    iteration may write: read from a second array, or make the loop serial";

impl<B, const D: usize, const S: usize> Checked<'_, B, D, S> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn permits(&self, hint: Option<usize>, mut point: [i64; D], elements: Range<i64>, by: Access) -> bool {
        let footprint = self.footprint;
        if footprint.is_serial {
            return true;
        }
        let mut axis = 0;
        while axis < footprint.axes {
            point[axis] = self.point[axis];
            axis += 1;
        }
        if let Some(s) = hint {
            // A written subscript gets no second chance, so that most kernels hold no search at all.
            if footprint.subscripts[s].intent != Intent::Read {
                return footprint.names(s, &point, &elements);
            }
            let is_clear = self.proof.0.unbounded_shr(s as u32) & 1 != 0;
            if by == Access::Read && is_clear && footprint.names(s, &point, &elements) {
                return true;
            }
        }
        // The copies keep the originals out of memory.
        let (footprint, point) = ({ *footprint }, { point });
        match by {
            Access::Read => !footprint.is_anothers(&point, elements),
            Access::Write => elements.into_iter().all(|element| footprint.is_own(&point, element)),
        }
    }
}

/// An index that tells whether it has one coordinate or two.
pub trait Coordinates: ElementRange {
    /// The row and column, if it has two.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn pair(&self) -> Option<[usize; 2]> {
        None
    }
}

impl<I: crate::ownership::raw::Position + ElementRange> Coordinates for I {}

impl Coordinates for [usize; 2] {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn pair(&self) -> Option<[usize; 2]> {
        Some(*self)
    }
}

impl Coordinates for InRow {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn pair(&self) -> Option<[usize; 2]> {
        Some(self.0)
    }
}

impl<const D: usize, I: Coordinates> Coordinates for Hint<D, I> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn pair(&self) -> Option<[usize; 2]> {
        self.index.pair()
    }
}

// SAFETY: the pointer is the inner `RawIndex`'s.
unsafe impl<B, I, const D: usize, const S: usize> RawIndex<Hint<D, I>> for Checked<'_, B, D, S>
where
    B: RawIndex<I> + Extent,
    I: Coordinates,
{
    type Output = B::Output;
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn locate(&self, Hint { subscript, point, index }: Hint<D, I>, by: AccessSite) -> *mut B::Output {
        let (elements, pair) = (index.element_range(self.raw.extent()), index.pair());
        let first = elements.start as usize;
        let pointer = self.raw.locate(index, by);
        if !self.permits(subscript, point, elements, by.access) {
            match (by.access, pair) {
                (Access::Read, None) => by.fail(FOREIGN_READ, first, 0),
                (Access::Write, None) => by.fail(FOREIGN_WRITE, first, 0),
                (Access::Read, Some([row, column])) => by.fail(FOREIGN_READ_2D, row, column),
                (Access::Write, Some([row, column])) => by.fail(FOREIGN_WRITE_2D, row, column),
            }
        }
        pointer
    }
}

/// A written variable in one iteration. It gives `&mut` to the iteration's own elements, and `&` also to those
/// that no iteration owns.
pub struct Owned<'a, B, const D: usize, const S: usize> {
    checked: Checked<'a, B, D, S>,
    name: &'static str,
    borrow: PhantomData<&'a mut ()>,
}

impl<'a, B: Copy + Extent, const D: usize, const S: usize> Owned<'a, B, D, S> {
    /// # Safety
    /// `proof` is `footprint`'s, all the loop's iterations use that footprint, and this is the only one at `at`.
    /// If the footprint is [serial](Footprint::serial_if), no other iteration runs at the same time.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn new<const N: usize>(
        lent: &Lent<'a, B>,
        name: &'static str,
        (footprint, proof): (&'a Footprint<D, S>, Proof),
        at: [usize; N],
    ) -> Self {
        let (mut point, mut axis) = ([0; D], 0);
        while axis < N {
            point[axis] = at[axis] as i64;
            axis += 1;
        }
        Owned { checked: Checked { raw: lent.0, footprint, proof, point }, name, borrow: PhantomData }
    }

    /// The elements that it stands for.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn elements(&self) -> &B {
        &self.checked.raw
    }
}

impl<B: Extent, const D: usize, const S: usize> Extent for Owned<'_, B, D, S> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn extent(&self) -> usize {
        self.checked.extent()
    }
}

impl<'a, B, I, const D: usize, const S: usize> Index<I> for Owned<'a, B, D, S>
where
    Checked<'a, B, D, S>: RawIndex<I>,
{
    type Output = <Checked<'a, B, D, S> as RawIndex<I>>::Output;
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    fn index(&self, index: I) -> &Self::Output {
        // SAFETY: no other iteration may write these elements.
        unsafe { &*self.checked.locate(index, AccessSite::read(self.name)) }
    }
}

impl<'a, B, I, const D: usize, const S: usize> IndexMut<I> for Owned<'a, B, D, S>
where
    Checked<'a, B, D, S>: RawIndex<I>,
{
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    fn index_mut(&mut self, index: I) -> &mut Self::Output {
        // SAFETY: no other iteration may read or write these elements.
        unsafe { &mut *self.checked.locate(index, AccessSite::write(self.name)) }
    }
}

// SAFETY: it goes on checking each access.
unsafe impl<'a, B: Copy, const D: usize, const S: usize> Writable for Owned<'a, B, D, S> {
    type Raw = Checked<'a, B, D, S>;
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn raw(&mut self) -> Self::Raw {
        self.checked
    }
}
