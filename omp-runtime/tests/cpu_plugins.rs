//! `host` and `sim`, driven through the plugin interface with kernels written by hand.

use omp_abi::{Header, Mode, Panic, Site};
use omp_device::{
    cpu::{self, Scattered},
    exec::team::fork,
    kernel::{Argument, Directive, Kernel},
    primitives::{self, team_id, team_size, thread_id},
};
use omp_runtime::plugin::{
    Address, Fault, KernelLaunch, Plugin, Queue, Request, Work,
    host::Host,
    sim::{Operation, Sim},
};
use std::{
    alloc::Layout,
    collections::HashSet,
    num::NonZeroU32,
    panic::Location,
    sync::{
        Mutex,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    thread,
};

struct Spmd;
impl Directive for Spmd {
    const SITE: Site = Site::caller();
    const MODE: Mode = Mode::Spmd;
}

struct Generic;
impl Directive for Generic {
    const SITE: Site = Site::caller();
    const MODE: Mode = Mode::Generic;
}

fn host() -> &'static Host {
    Box::leak(Box::new(Host::new(NonZeroU32::new(4))))
}

fn sim() -> &'static Sim {
    Box::leak(Box::new(Sim::new(0, Default::default())))
}

fn both() -> [&'static dyn Plugin; 2] {
    [host(), sim()]
}

fn block(teams: u32, threads: u32) -> Request {
    Request { work: Work::Block, teams: Some(teams), threads: Some(threads), bytes: 0 }
}

fn single(threads: Option<u32>) -> Request {
    Request { work: Work::Single, teams: None, threads, bytes: 0 }
}

fn start<D: Directive, C>(
    queue: &mut dyn Queue,
    request: Request,
    captures: C,
    body: impl Fn(&C) + Copy,
) -> Result<(), Fault> {
    // These kernels use the host's locks and threads, so they are not compiled for a GPU.
    let kernel = Kernel::of::<D, C, _>(move |captures| {
        if !primitives::is_gpu() {
            body(captures);
        }
    });
    let grid = queue.plan(&kernel, request)?;
    let mut argument = Argument { header: Header::default(), captures };
    let launch =
        KernelLaunch { kernel: &kernel, work: request.work, grid, argument: (&raw mut argument).cast() };
    // SAFETY: the argument is the kernel's, and each test keeps what it points to until it has waited.
    unsafe { queue.launch(launch) }
}

fn run<D: Directive, C>(
    plugin: &'static dyn Plugin,
    request: Request,
    captures: C,
    body: impl Fn(&C) + Copy,
) -> Result<(), Fault> {
    let mut queue = plugin.queue()?;
    start::<D, C>(&mut *queue, request, captures, body)?;
    queue.wait()
}

fn panic_of(outcome: Result<(), Fault>) -> Panic {
    match outcome {
        Err(Fault::Panic(panic)) => panic,
        other => panic!("expected a panic, got {other:?}"),
    }
}

fn parallel(region: impl Fn() + Sync) {
    assert!(primitives::can_fork());
    // SAFETY: `can_fork` has just said yes.
    unsafe { fork(region) }
}

fn read(queue: &mut dyn Queue, address: Address) -> Result<u32, Fault> {
    let mut value = 0_u32;
    // SAFETY: the tests allocate a `u32` there, and `value` lives until the wait.
    unsafe { queue.download((&raw mut value).cast(), address, 4)? };
    queue.wait().map(|()| value)
}

#[test]
fn threads_exchange_values_through_team_memory_and_warps() {
    for plugin in both() {
        for threads in [1, 31, 32, 33, 65, 1024] {
            let ran = AtomicU32::new(0);
            run::<Spmd, _>(plugin, block(3, threads), &ran, |ran| {
                let (me, size) = (thread_id(), team_size());
                let cells = primitives::team_memory(9, 4096, 4).cast::<u32>();
                // SAFETY: each thread writes its own cell, and reads another after the barrier.
                let next = unsafe {
                    cells.add(me as usize).write(me + team_id());
                    primitives::barrier(Location::caller());
                    cells.add(((me + 1) % size) as usize).read()
                };
                assert_eq!(next, (me + 1) % size + team_id());
                assert_eq!(primitives::shuffle(me, 0, Location::caller()), me / 32 * 32);
                let lanes = (size - me / 32 * 32).min(32);
                let even = 0x5555_5555 & ((1_u64 << lanes) - 1);
                assert_eq!(primitives::ballot(me % 2 == 0, Location::caller()), even);
                ran.fetch_add(1, Relaxed);
            })
            .unwrap();
            assert_eq!(ran.into_inner(), 3 * threads);
        }
    }
}

#[test]
fn a_generic_team_runs_every_region_on_every_thread() {
    for plugin in both() {
        for threads in [1, 2, 4, 33] {
            let total = AtomicU32::new(0);
            run::<Generic, _>(plugin, single(Some(threads)), &total, |total| {
                for step in 1..=10 {
                    parallel(|| {
                        let first = primitives::shuffle(step + thread_id(), 0, Location::caller());
                        total.fetch_add(first - thread_id() / 32 * 32, Relaxed);
                    });
                }
            })
            .unwrap();
            assert_eq!(total.into_inner(), 55 * threads);
        }
    }
}

#[test]
fn the_hosts_single_team_has_an_os_thread_for_each_thread() {
    let seen = Mutex::new(HashSet::new());
    run::<Generic, _>(host(), single(None), &seen, |seen| {
        parallel(|| _ = seen.lock().unwrap().insert(thread::current().id()));
    })
    .unwrap();
    assert_eq!(seen.into_inner().unwrap().len(), 4);
}

#[test]
fn the_host_cuts_a_loop_finer_as_it_grows() {
    let (mut queue, kernel) = (host().queue().unwrap(), Kernel::of::<Spmd, (), _>(|()| ()));
    let mut teams =
        |work| queue.plan(&kernel, Request { work, teams: None, threads: None, bytes: 0 }).unwrap().teams;
    assert_eq!(
        [0, 5, 1000, 12_800, 1 << 30].map(|trips| teams(Work::Loop(trips.into()))),
        [1, 5, 32, 100, 512]
    );
    assert_eq!([12_800, 1 << 30].map(|trips| teams(Work::ResidentLoop(trips.into()))), [32, 512]);
}

#[test]
fn a_panic_comes_back_with_its_message_and_place_and_the_queue_goes_on() {
    for plugin in both() {
        for threads in [1, 4, 40] {
            let mut queue = plugin.queue().unwrap();
            for culprit in [0, threads - 1] {
                let line = line!() + 2;
                start::<Generic, _>(&mut *queue, single(Some(threads)), culprit, |&culprit| {
                    parallel(|| assert!(thread_id() != culprit, "thread {culprit} objects"));
                    unreachable!("the team went on");
                })
                .unwrap();
                let Panic { message, place } = panic_of(queue.wait());
                assert_eq!(message, format!("thread {culprit} objects"));
                assert!(place.as_ref().unwrap().contains(&format!("cpu_plugins.rs:{line}:")), "{place:?}");
            }
            start::<Generic, _>(&mut *queue, single(Some(threads)), (), |()| parallel(|| ())).unwrap();
            assert_eq!(queue.wait(), Ok(()));
        }
    }
}

#[test]
fn workers_have_ended_before_a_panicking_main_thread_drops_its_locals() {
    struct Local<'a>(&'a AtomicU32);
    impl Drop for Local<'_> {
        fn drop(&mut self) {
            self.0.fetch_or(1, Relaxed);
        }
    }
    for plugin in both() {
        for threads in [4, 40] {
            let state = AtomicU32::new(0);
            let outcome = run::<Generic, _>(plugin, single(Some(threads)), &state, |state| {
                let local = Local(state);
                parallel(|| ());
                parallel(|| {
                    assert!(thread_id() != 0, "main objects");
                    thread::sleep(std::time::Duration::from_micros(300));
                    local.0.fetch_or(local.0.load(Relaxed) << 1, Relaxed);
                });
            });
            assert_eq!(panic_of(outcome).message, "main objects");
            assert_eq!(state.into_inner(), 1, "a worker saw the local dropped");
        }
    }
}

#[test]
fn too_much_team_memory_states_the_limit() {
    for plugin in both() {
        let limit = plugin.properties().team_memory;
        let outcome = run::<Spmd, _>(plugin, block(1, 2), limit, |limit| {
            primitives::team_memory(9, limit + 1, 1);
        });
        assert!(matches!(outcome, Err(Fault::Refused(why)) if why.contains(&format!("limit is {limit}"))));
    }
}

#[test]
fn a_deadlock_is_reported_with_its_line() {
    for plugin in both() {
        let Panic { message, place } = panic_of(run::<Spmd, _>(plugin, block(1, 8), (), |()| {
            if thread_id() == 3 {
                primitives::shuffle(0, 0, Location::caller());
            }
            primitives::barrier(Location::caller());
        }));
        assert!(
            message.starts_with("deadlock in team 0: thread 0 (and 6 more) waits at the barrier"),
            "{message}"
        );
        assert!(message.contains("thread 3 waits at the shuffle at"), "{message}");
        assert!(place.unwrap().contains("cpu_plugins.rs"));
    }
}

#[test]
fn sim_reports_endless_spinning() {
    let panic = panic_of(run::<Spmd, _>(sim(), block(1, 2), (), |()| {
        while thread_id() == 1 {
            primitives::pause(0, Location::caller());
        }
    }));
    assert!(panic.message.contains("thread 1 spins at"), "{}", panic.message);
}

#[test]
fn sim_reports_divergent_barriers() {
    let skipped = panic_of(run::<Spmd, _>(sim(), block(1, 8), (), |()| {
        if thread_id() < 4 {
            primitives::barrier(Location::caller());
        }
    }));
    assert!(skipped.message.starts_with("divergent barrier"), "{}", skipped.message);
    assert!(skipped.message.contains("thread 4 (and 3 more) has left the kernel"), "{}", skipped.message);

    let split = panic_of(run::<Spmd, _>(sim(), block(1, 8), (), |()| {
        let places = [Location::caller(), Location::caller()];
        primitives::barrier(places[thread_id() as usize % 2]);
    }));
    assert_eq!(split.message.matches("waits at the barrier").count(), 2, "{}", split.message);
}

#[test]
fn sim_reports_scatters_that_no_barrier_separates() {
    fn scatter(address: Address) {
        let write = Scattered { name: "out", index: 7, address, writer: None, at: Location::caller() };
        cpu::current(|thread| thread.shared.scattered(thread.thread, write));
    }
    let sim = sim();
    let out = sim.allocate(Layout::new::<u32>()).unwrap();
    for (teams, threads) in [(1, 2), (2, 1)] {
        let panic = panic_of(run::<Spmd, _>(sim, block(teams, threads), out, |&out| scatter(out)));
        assert!(panic.message.contains("`out[7]` is written by thread"), "{}", panic.message);
    }
    let in_turn = run::<Spmd, _>(sim, block(1, 2), out, |&out| {
        for turn in 0..2 {
            if thread_id() == turn {
                scatter(out);
            }
            primitives::barrier(Location::caller());
        }
    });
    assert_eq!(in_turn, Ok(()));
}

#[test]
fn sims_order_follows_its_seed() {
    let order = |seed| {
        let (sim, order) = (sim(), Mutex::new(Vec::new()));
        sim.set_seed(seed);
        run::<Spmd, _>(sim, block(4, 8), &order, |order| {
            order.lock().unwrap().push((team_id(), thread_id()))
        })
        .unwrap();
        order.into_inner().unwrap()
    };
    assert_eq!(order(1), order(1));
    assert_ne!(order(1), order(2));
    assert!(!order(1).is_sorted());
}

#[test]
fn sim_poisons_counts_limits_and_fails_on_request() {
    let (sim, word) = (sim(), Layout::new::<u32>());
    let mut queue = sim.queue().unwrap();
    sim.set_memory(10);
    let cells = [sim.allocate(word).unwrap(), sim.allocate(word).unwrap()];
    assert_eq!(sim.allocate(word), Err(Fault::OutOfMemory { free: 2 }));
    assert!(f32::from_bits(read(&mut *queue, cells[0]).unwrap()).is_nan());

    sim.fail(Operation::Copy, 1);
    let outcomes = [(); 3].map(|()| read(&mut *queue, cells[0]).is_ok());
    assert_eq!((outcomes, sim.disarm(), sim.disarm()), ([true, false, true], true, false));

    // SAFETY: nothing is queued on it.
    unsafe { sim.free(cells[1], word) };
    assert_eq!(sim.live_allocations(), 1);
    assert!(matches!(read(&mut *queue, cells[1]), Err(Fault::Refused(_))));

    sim.lose();
    assert!(matches!(read(&mut *queue, cells[0]), Err(Fault::Lost(_))));
    assert!(matches!(sim.allocate(word), Err(Fault::Lost(_))));
}

#[test]
fn a_download_after_a_failed_kernel_writes_nothing() {
    for plugin in both() {
        let (mut queue, cell) = (plugin.queue().unwrap(), plugin.allocate(Layout::new::<u32>()).unwrap());
        let mut value = 5_u32;
        // SAFETY: both are a `u32`, and live until the wait.
        let outcome = unsafe {
            queue.zero(cell, 4).unwrap();
            start::<Spmd, _>(&mut *queue, block(1, 1), (), |()| panic!("no")).unwrap();
            queue.download((&raw mut value).cast(), cell, 4).and_then(|()| queue.wait())
        };
        assert_eq!((panic_of(outcome).message.as_str(), value), ("no", 5));
    }
}

#[test]
fn events_order_queues_and_keep_their_own_faults() {
    for plugin in both() {
        let cell = plugin.allocate(Layout::new::<u32>()).unwrap();
        let mut queues = [plugin.queue().unwrap(), plugin.queue().unwrap()];
        // SAFETY: it is a `u32`.
        unsafe { queues[1].zero(cell, 4).unwrap() };
        let mut events = vec![queues[1].record().unwrap()];
        for step in 0..5000_u32 {
            let queue = &mut *queues[step as usize % 2];
            queue.follow(events.last().unwrap()).unwrap();
            start::<Spmd, _>(queue, block(1, 1), (cell, step), |&(cell, step)| {
                // SAFETY: the events let one kernel at a time use it.
                assert_eq!(unsafe { (cell as *mut u32).replace(step + 1) }, step);
                assert_ne!(step, 6);
            })
            .unwrap();
            events.push(queue.record().unwrap());
        }
        assert_eq!(read(&mut *queues[1], cell), Ok(5000));
        assert!(events.iter().all(|event| event.is_done()));
        let failed: Vec<_> = (0..events.len()).filter(|&at| events[at].wait().is_err()).collect();
        assert_eq!(failed, [7]);
    }
}

#[test]
fn sim_shows_a_missing_dependence() {
    let sim = sim();
    let cell = sim.allocate(Layout::new::<u32>()).unwrap();
    let (mut writer, mut reader) = (sim.queue().unwrap(), sim.queue().unwrap());
    // SAFETY: it is a `u32`.
    unsafe { writer.zero(cell, 4).unwrap() };
    let written = writer.record().unwrap();
    assert_ne!(read(&mut *reader, cell), Ok(0));
    reader.follow(&written).unwrap();
    assert_eq!(read(&mut *reader, cell), Ok(0));
}

#[test]
fn many_host_threads_launch_at_once() {
    for plugin in both() {
        let total = AtomicU32::new(0);
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let mut queue = plugin.queue().unwrap();
                    for _ in 0..20 {
                        start::<Generic, _>(&mut *queue, single(Some(4)), &total, |total| {
                            parallel(|| _ = total.fetch_add(1, Relaxed));
                        })
                        .unwrap();
                        start::<Spmd, _>(&mut *queue, block(6, 1), &total, |total| {
                            total.fetch_add(1, Relaxed);
                        })
                        .unwrap();
                        queue.wait().unwrap();
                    }
                });
            }
        });
        assert_eq!(total.into_inner(), 8 * 20 * 10);
    }
}
