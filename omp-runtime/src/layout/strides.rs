//! Where the elements of a strided view lie.

use super::HostSlice;
use smallvec::SmallVec;
use std::ops::Range;

/// The length of each axis, and the signed number of elements from one index to the next.
pub(crate) struct Strides(pub(crate) SmallVec<[(usize, isize); 4]>);

impl Strides {
    /// All from the view's lowest element to its highest. `first` starts at the element whose indices are zero.
    pub(crate) fn span(&self, first: HostSlice) -> HostSlice {
        if self.0.iter().any(|&(length, _)| length == 0) {
            return HostSlice { count: 0, ..first };
        }
        let extents = || self.0.iter().map(|&(length, stride)| (length - 1) as isize * stride);
        let below = extents().filter(|&extent| extent < 0).sum::<isize>().unsigned_abs();
        let count = 1 + extents().map(isize::unsigned_abs).sum::<usize>();
        HostSlice { address: first.address.wrapping_sub(below * first.shape.size), count, ..first }
    }

    /// Whether its `span` has elements that belong to others.
    pub(crate) fn has_gaps(&self, span: HostSlice) -> bool {
        let own = self.0.iter().filter(|(_, stride)| *stride != 0).map(|(length, _)| length);
        own.product::<usize>() < span.count
    }

    /// Calls `visit` with the bytes of its own elements, of `size` each, as offsets into its span.
    pub(crate) fn for_each_run(&self, size: usize, visit: &mut impl FnMut(Range<usize>)) {
        fn nest(axes: &[(usize, usize)], first: Range<usize>, visit: &mut impl FnMut(Range<usize>)) {
            let [inner @ .., (length, step)] = axes else { return visit(first) };
            (0..*length).for_each(|n| nest(inner, first.start + n * step..first.end + n * step, visit));
        }
        let mut axes =
            Vec::from_iter(self.0.iter().map(|&(length, stride)| (length, stride.unsigned_abs() * size)));
        axes.sort_by_key(|&(_, step)| step);
        let mut run = size;
        axes.retain(|&(length, step)| {
            let is_contiguous = step == run;
            run *= if is_contiguous { length } else { 1 };
            !is_contiguous
        });
        nest(&axes, 0..run, visit);
    }
}
