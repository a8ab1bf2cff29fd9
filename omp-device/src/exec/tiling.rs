//! Which iterations of a kernel's loop each GPU thread takes. They come in tiles, which the threads take in turn.
//!
//! In the plain order a tile is one iteration, or in a collapsed loop a *run* along the outermost axis: the divisions
//! that find a tile's place, and the compiler's test of its indices, are then made once for several iterations. In the
//! jammed order a tile is a *block* of rows and columns, whose inner loops the compiler has fused.

use super::{
    nest::{product, split, split_in_blocks},
    primitives,
};
use omp_abi::Trips;

/// Calls `body` for the iterations of the thread that is number `rank` among so many.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn for_each<const N: usize>(
    nest: [usize; N],
    [rank, among]: [usize; 2],
    mut body: impl FnMut([usize; N]),
) {
    // The compiler decides the order, and so one of these is dead code. `body` is called in one place all the same,
    // which keeps it from being compiled twice for the host.
    let is_jammed = primitives::is_jammed();
    let (runs, blocks) = (Runs::new(nest, among), Blocks::new(nest));
    let tiles = if is_jammed { blocks.count() } else { product(runs.tiles) };
    let mut tile = rank;
    while tile < tiles {
        let (first, own) = if is_jammed { blocks.place(tile) } else { (runs.place(tile), [0; 2]) };
        let members = if is_jammed { blocks.shape[0] * blocks.shape[1] } else { runs.len(first) };
        let mut member = 0;
        loop {
            if let Some(at) =
                if is_jammed { blocks.member(first, own, member) } else { Some(runs.member(first, member)) }
            {
                body(at);
            }
            member += 1;
            if member >= members {
                break;
            }
        }
        // A loop that came near 2^64 would never have got here.
        tile = tile.wrapping_add(among);
    }
}

struct Runs<const N: usize> {
    /// The loops' trip counts, with the outermost's in runs.
    tiles: [usize; N],
    outermost: usize,
    /// A run has 2 to this power iterations.
    log_length: u32,
}

impl<const N: usize> Runs<N> {
    /// The threads should finish together. So each has one run, if the launch has been sized for that, or else several.
    #[inline]
    fn new(nest: [usize; N], threads: usize) -> Self {
        let mut tiles = nest;
        let mut log_length = 0;
        if N > 1 {
            let trips = product(nest);
            let nearly = threads.leading_zeros().saturating_sub(trips.leading_zeros());
            let for_one = nearly + u32::from(threads.wrapping_shl(nearly) < trips);
            let has_one = threads.wrapping_shl(for_one).wrapping_sub(trips) <= trips / 8;
            let wanted = if has_one { for_one } else { for_one.saturating_sub(3) };
            log_length = wanted.min((primitives::longest_run() | 1).ilog2());
            tiles[0] = (nest[0] >> log_length) + usize::from(nest[0] & ((1 << log_length) - 1) != 0);
        }
        Runs { tiles, outermost: nest[0], log_length }
    }

    #[inline]
    fn place(&self, tile: usize) -> [usize; N] {
        // A run has the neighbours that share most, and memory is fastest in long rows.
        let has_runs = primitives::longest_run() > 1;
        let mut at = if has_runs { split(tile, self.tiles) } else { split_in_blocks(tile, self.tiles) };
        at[0] <<= self.log_length;
        at
    }

    #[inline]
    fn len(&self, first: [usize; N]) -> usize {
        if N == 1 { 1 } else { (1 << self.log_length).min(self.outermost.wrapping_sub(first[0])) }
    }

    #[inline]
    fn member(&self, mut at: [usize; N], member: usize) -> [usize; N] {
        at[0] = at[0].wrapping_add(member);
        at
    }
}

/// A team covers a patch of the two innermost loops. A block's rows are adjacent, as those share most. Its columns are
/// interleaved with other blocks', so that neighbouring threads have neighbouring elements. The launch chooses this
/// order only for a full team and a loop at least as large as a patch.
struct Blocks<const N: usize> {
    nest: [usize; N],
    /// A thread's rows and columns.
    shape: [usize; 2],
}

impl<const N: usize> Blocks<N> {
    const TEAM: [usize; 2] = Trips::jammed_team(N > 1);
    /// From one of a block's rows, or columns, to the next.
    const PITCH: [usize; 2] = [1, Self::TEAM[1]];

    #[inline]
    fn new(nest: [usize; N]) -> Self {
        Blocks { nest, shape: [if N > 1 { primitives::block_size(0) } else { 1 }, primitives::block_size(1)] }
    }

    /// The loops that run along the rows and the columns of a block, as indices into the nest.
    #[inline]
    fn axes() -> impl Iterator<Item = (usize, usize)> {
        (if N > 1 { 0 } else { 1 }..2).map(|side| (side, N + side - 2))
    }

    /// The patches along each loop.
    #[inline]
    fn patches(&self) -> [usize; N] {
        let mut patches = self.nest;
        for (side, axis) in Self::axes() {
            patches[axis] = self.nest[axis].div_ceil((Self::TEAM[side] * self.shape[side]).max(1));
        }
        patches
    }

    #[inline]
    fn count(&self) -> usize {
        product(self.patches()).wrapping_mul(Self::TEAM[0] * Self::TEAM[1])
    }

    /// A block's first member, and the first row and column that are its own.
    ///
    /// A patch at the far edge is moved back until it is whole, so that every member is a real iteration. Those that it
    /// then shares with its neighbour are left to that.
    #[inline]
    fn place(&self, tile: usize) -> ([usize; N], [usize; 2]) {
        let threads = Self::TEAM[0] * Self::TEAM[1];
        let thread = [tile % threads / Self::TEAM[1] * self.shape[0], tile % Self::TEAM[1]];
        let mut at = split(tile / threads, self.patches());
        let mut own = [0; 2];
        for (side, axis) in Self::axes() {
            let extent = Self::TEAM[side] * self.shape[side];
            own[side] = at[axis] * extent;
            at[axis] = own[side].min(self.nest[axis].wrapping_sub(extent)) + thread[side];
        }
        (at, own)
    }

    #[inline]
    fn member(&self, mut at: [usize; N], own: [usize; 2], member: usize) -> Option<[usize; N]> {
        let columns = self.shape[1].max(1);
        let place = [member / columns, member % columns];
        let mut is_own = true;
        for (side, axis) in Self::axes() {
            is_own &= at[axis] + place[side] * Self::PITCH[side] >= own[side];
        }
        is_own.then(|| {
            for (side, axis) in Self::axes() {
                at[axis] += primitives::block_member(side as u32, place[side]) * Self::PITCH[side];
            }
            at
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_each_once<const N: usize>(mut seen: Vec<[usize; N]>, nest: [usize; N]) -> bool {
        seen.sort_unstable();
        seen.into_iter().eq((0..product(nest)).map(|number| split(number, nest)))
    }

    #[test]
    fn runs_hold_each_iteration_once() {
        for (nest, threads) in
            [([9, 5, 33], 7), ([9, 5, 33], 500), ([1, 9, 40], 3), ([30, 1, 1], 1), ([0, 3, 3], 2)]
        {
            let mut seen = Vec::new();
            (0..threads).for_each(|rank| for_each(nest, [rank, threads], |at| seen.push(at)));
            assert!(is_each_once(seen, nest), "{nest:?} on {threads}");
        }
    }

    #[test]
    fn blocks_hold_each_iteration_once() {
        fn check<const N: usize>(nest: [usize; N], shape: [usize; 2]) {
            let blocks = &Blocks { nest, shape };
            let members = |(first, own)| {
                (0..shape[0] * shape[1]).filter_map(move |member| blocks.member(first, own, member))
            };
            let seen = (0..blocks.count()).map(|tile| blocks.place(tile)).flat_map(members);
            assert!(is_each_once(seen.collect(), nest), "{nest:?} in {shape:?}");
        }
        [1024, 1025, 2047].into_iter().for_each(|trips| check([trips], [1, 4]));
        [[32, 64], [33, 127], [130, 70]].into_iter().for_each(|nest| check(nest, [4, 2]));
        check([3, 9, 70], [1, 2]);
    }
}
