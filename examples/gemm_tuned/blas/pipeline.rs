//! The main loop that the `f32`, `f64` and complex kernels share, in which nothing waits for memory.
//!
//! Team memory holds a ring of stages, each a pair of strips. While the team multiplies one, `cp.async` fills
//! the others. Likewise a thread loads its next fragment from team memory before it multiplies this one.

use super::{
    Element, Shape,
    view::{Output, View},
};
use bytemuck::Zeroable;
use omp::{nvidia::cp_async, prelude::*};

/// What differs between the kernels: the layout of a stage, and the instructions that multiply it.
pub trait Core {
    type Element: Element;
    /// In team memory: `TILE[0] x DEPTH` of `A`, and `DEPTH x TILE[1]` of `B`.
    type Stage;
    /// In a thread's registers: its operands for one of a stage's `STEPS`.
    type Fragment: Zeroable;
    type Sums: Zeroable;

    /// The rows and columns of `C` that one team computes.
    const TILE: [usize; 2];
    const DEPTH: usize;
    const STEPS: usize;
    const THREADS: usize;
    /// How many teams should fit on a multiprocessor.
    const TEAMS: usize;

    /// Whether `fetch::<true>` can be used where these cover a stage.
    fn is_aligned(a: View<Self::Element>, b: View<Self::Element>) -> bool;

    /// Starts the thread's copies into `stage`.
    ///
    /// # Safety
    /// As for [`View::fetch`].
    unsafe fn fetch<const WHOLE: bool>(
        thread: usize,
        stage: *mut Self::Stage,
        a: View<Self::Element>,
        b: View<Self::Element>,
    );

    /// # Safety
    /// The stage has arrived.
    unsafe fn load(thread: usize, stage: *mut Self::Stage, step: usize) -> Self::Fragment;

    /// # Safety
    /// The whole team calls it.
    unsafe fn multiply(sums: &mut Self::Sums, fragment: &Self::Fragment);

    /// Whether `store::<true>` can be used.
    fn is_plain(c: Output<Self::Element>) -> bool;

    /// # Safety
    /// As for [`Output::put`].
    unsafe fn store<const PLAIN: bool>(thread: usize, sums: &Self::Sums, c: Output<Self::Element>);
}

/// One thread's state between strips.
struct Pipeline<K: Core, const STAGES: usize> {
    thread: usize,
    ring: *mut K::Stage,
    /// The stage of the next strip to multiply, and that of the next to fetch.
    reading: u32,
    filling: u32,
    /// What has not been fetched yet.
    a: View<K::Element>,
    b: View<K::Element>,
    /// Loaded, and not multiplied yet.
    fragment: K::Fragment,
    sums: K::Sums,
}

#[offload]
impl<K: Core, const STAGES: usize> Pipeline<K, STAGES> {
    /// The stage at `index`, which it moves on.
    #[inline(always)]
    fn take(ring: *mut K::Stage, index: &mut u32) -> *mut K::Stage {
        let next = if *index as usize == STAGES - 1 { 0 } else { *index + 1 };
        ring.wrapping_add(std::mem::replace(index, next) as usize)
    }

    /// Starts the next strip's copies, as a group of their own.
    ///
    /// # Safety
    /// No thread is reading its stage. If `WHOLE`, the strip lies inside aligned matrices.
    #[inline(always)]
    unsafe fn fetch<const WHOLE: bool>(&mut self) {
        // SAFETY: the caller ensures that no thread is reading the stage and, if `WHOLE`, that the strip lies
        // inside aligned matrices. `run`'s caller ensures that they are valid.
        unsafe { K::fetch::<WHOLE>(self.thread, Self::take(self.ring, &mut self.filling), self.a, self.b) };
        cp_async::commit();
        (self.a, self.b) = (self.a.skip(0, K::DEPTH), self.b.skip(K::DEPTH, 0));
    }

    /// Multiplies so many strips, and fetches as many.
    ///
    /// # Safety
    /// The whole team calls it, with `STAGES - 1` strips on their way. Otherwise as for `fetch`.
    #[inline(always)]
    unsafe fn advance<const WHOLE: bool>(&mut self, strips: usize) {
        let after = (self.a.skip(0, strips * K::DEPTH), self.b.skip(strips * K::DEPTH, 0));
        #[unroll(1)]
        for _ in 0..strips {
            let stage = Self::take(self.ring, &mut self.reading);
            cp_async::wait(STAGES - 2);
            // SAFETY: past the barrier, this strip has arrived and all have finished loading the one before.
            unsafe {
                barrier();
                #[unroll]
                for step in 0..K::STEPS {
                    let coming = K::load(self.thread, stage, step);
                    if step == 0 {
                        self.fetch::<WHOLE>();
                    }
                    K::multiply(&mut self.sums, &std::mem::replace(&mut self.fragment, coming));
                }
            }
        }
        // The same as the loop worked out, but now a loop that has no use for the edges need not track them.
        (self.a, self.b) = after;
    }
}

/// Computes the calling team's tile.
///
/// # Safety
/// All `K::THREADS` threads of the team call it, with the same team memory and valid matrices.
#[offload]
#[inline(always)]
pub unsafe fn run<K: Core, const STAGES: usize>(
    ring: *mut [K::Stage; STAGES],
    shape: Shape,
    [a, b]: [View<K::Element>; 2],
    c: Output<K::Element>,
) {
    let thread = thread_num() % K::THREADS;
    let [top, left] = shape.corner(K::TILE, team_num());
    let (a, b) = (a.skip(top, 0), b.skip(0, left));
    let (fragment, sums) = (Zeroable::zeroed(), Zeroable::zeroed());
    let mut line =
        Pipeline::<K, STAGES> { thread, ring: ring.cast(), reading: 0, filling: 0, a, b, fragment, sums };

    // Most strips of most tiles need no test for edges, so they get a loop without one.
    let is_inner = a.covers([K::TILE[0], 0]) & b.covers([0, K::TILE[1]]) & K::is_aligned(a, b);
    let whole = if is_inner { (shape.k / K::DEPTH).saturating_sub(STAGES - 1) } else { 0 };

    // SAFETY: the caller brings the whole team here, with one ring and valid matrices. The first fetches fill
    // stages that no thread has read yet, and `whole` counts only strips inside aligned matrices. Strips past
    // the end arrive as zeros.
    unsafe {
        #[unroll(1)]
        for _ in 1..STAGES {
            line.fetch::<false>();
        }
        line.advance::<true>(whole);
        line.advance::<false>(shape.k.div_ceil(K::DEPTH) - whole);
        K::multiply(&mut line.sums, &line.fragment);
        cp_async::wait(0);

        let (c, sums) = (c.skip(top, left), &line.sums);
        if K::is_plain(c) { K::store::<true>(thread, sums, c) } else { K::store::<false>(thread, sums, c) }
    }
}
