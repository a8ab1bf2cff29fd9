//! std's atomics on a thread's stack, where a GPU has no instructions for them.

use crate::{apply, digest, same};
use std::{
    hint::black_box,
    sync::atomic::{Ordering::*, *},
};

#[test]
fn on_a_threads_own_stack() {
    macro_rules! all {
        ($random:ident: $($atomic:ident),*) => { [$({
            let cell = $atomic::new($random.next() as _);
            let cell = black_box(&cell);
            let (a, b) = ($random.next() as _, $random.next() as _);
            cell.store(cell.load(Acquire) ^ 1, Release);
            digest([
                cell.fetch_add(a, Relaxed), cell.fetch_sub(b, AcqRel), cell.fetch_nand(a, SeqCst),
                cell.fetch_max(b, Relaxed), cell.fetch_xor(a, Relaxed), cell.fetch_min(b, Relaxed),
                cell.swap(a, Acquire), cell.compare_exchange(b, a, SeqCst, Relaxed).unwrap_or_else(|old| !old),
                cell.compare_exchange(a, b, Release, Acquire).unwrap_or(0), cell.load(SeqCst),
            ].map(|n| n as u64))
        }),*] };
    }
    same(|random| {
        fence(SeqCst);
        compiler_fence(SeqCst);
        all!(random: AtomicU8, AtomicI16, AtomicI32, AtomicU64)
    });
}

#[test]
fn a_spin_loop_hint_is_harmless() {
    let spin = |turns: u32| (0..turns).inspect(|_| std::hint::spin_loop()).count() as u32;
    assert_eq!(apply(spin, &[0, 5]), [0, 5]);
}
