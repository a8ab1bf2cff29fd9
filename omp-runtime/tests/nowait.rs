//! Deferred kernels on `sim`, launched as generated code would launch them.

use omp_abi::{Mode, Site};
use omp_device::{kernel::Directive, primitives};
use omp_runtime::{
    Device,
    construct::{
        Clause, Item, Limits, Region, Timing,
        dispatch::{As, ByValue, Slice},
        target::{Launch, body},
    },
    mapped::{Buf, BufMut, Mapped},
    plugin::Work,
    set_default_device,
};
use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
    time::Duration,
};

struct Spmd;
impl Directive for Spmd {
    const SITE: Site = Site::caller();
    const MODE: Mode = Mode::Spmd;
}

const fn item(name: &'static str) -> Item {
    Item { name, site: Site::caller(), clause: Clause::Implicit, always: false, present: false }
}

/// Defers `output[0] = compute(input)` on the default device.
fn defer<T>(input: &impl Buf<T>, output: &mut impl BufMut<u32>, compute: impl Fn(&[T]) -> u32 + Sync) {
    static ITEMS: [Item; 2] = [item("input"), item("output")];
    let region = Region::enter(Spmd::SITE, Some(Device::try_current()), Timing::Nowait).unwrap();
    let mut launch = Launch::new(region, Spmd::SITE);
    let captures = (
        As::<Slice>::default().read(&mut launch, &ITEMS[0], input),
        As::<Slice>::default().write(&mut launch, &ITEMS[1], output),
        As::<ByValue>::default().read(&mut launch, &ITEMS[0], &compute),
    );
    let kernel = body::<_, 0, _>(&captures, |((input, output, compute), [])| {
        // One of these kernels sleeps, so they are not compiled for a GPU.
        if !primitives::is_gpu() {
            // SAFETY: this is the kernel's only thread.
            unsafe { output.open("output", &())[0] = compute.open("compute")(input.open("input")) };
        }
    });
    let limits = Limits { num_teams: Some(1), num_threads: Some(1), ..Limits::default() };
    // SAFETY: the captures are this launch's, and it has no reductions.
    unsafe { launch.run::<Spmd, _, 0, _>((Work::Block, limits), captures, kernel) }.unwrap();
}

#[test]
fn attached_pointers_are_freed_without_a_taskwait() {
    let device = Device::new_sim();
    set_default_device(device);
    let (rows, mut total) = (Mapped::new(vec![vec![1_u32, 2], vec![3]]), Mapped::zeroed(1));
    let before = device.simulator().unwrap().live_allocations();
    for _ in 0..10 {
        defer(&rows, &mut total, |rows: &[Vec<u32>]| rows.iter().flatten().sum());
        assert_eq!(total[0], 6);
    }
    assert_eq!(device.simulator().unwrap().live_allocations(), before);
}

#[test]
fn a_write_waits_for_readers_that_two_threads_deferred_at_once() {
    static IS_HELD_UP: AtomicBool = AtomicBool::new(false);
    let device = Device::new_sim();
    set_default_device(device);
    let [mut shared, mut slow, mut mine, mut theirs] = [(); 4].map(|()| Mapped::zeroed(1));
    // A thread with too many tasks waits for its oldest, in the middle of starting another.
    defer(&Mapped::<Vec<u32>>::zeroed(0), &mut slow, |_| {
        IS_HELD_UP.store(true, SeqCst);
        thread::sleep(Duration::from_millis(200));
        0
    });
    // Both threads' readers follow this writer, and so share its lane.
    defer(&Mapped::<Vec<u32>>::zeroed(0), &mut shared, |_| 1);
    thread::scope(|scope| {
        scope.spawn(|| {
            set_default_device(device);
            while !IS_HELD_UP.load(SeqCst) {
                thread::sleep(Duration::from_millis(1));
            }
            defer(&shared, &mut theirs, |shared| shared[0]);
        });
        while !IS_HELD_UP.load(SeqCst) {
            defer(&shared, &mut mine, |shared| shared[0]);
        }
    });
    shared.fill(2);
    assert_eq!((mine[0], theirs[0]), (1, 1));
}
