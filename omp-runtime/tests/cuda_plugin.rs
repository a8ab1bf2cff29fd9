//! The CUDA plugin's memory, copies and errors.
//!
//! The tests in `on_a_driver` need a driver, so they are ignored. The others build a fake one and run them on
//! it, each in a process of its own. On a GPU, run each with `--ignored --exact`.

use std::{env, path::Path, process::Command};

fn run_on_fake(test: &str, flags: &[&str], variables: &[(&str, &str)]) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fake-driver-{test}"));
    std::fs::create_dir_all(&folder).unwrap();
    let built = Command::new("rustc")
        .args(["--edition=2021", "--crate-type=cdylib", "-o"])
        .arg(folder.join("libcuda.so"))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fake_driver/libcuda.rs"))
        .args(flags)
        .status();
    assert!(built.unwrap().success());
    let output = Command::new(env::current_exe().unwrap())
        .args(["--ignored", "--exact", &format!("on_a_driver::{test}")])
        .env("LD_LIBRARY_PATH", folder)
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("ok. 1 passed"), "{text}{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn copies_work_on_a_driver_that_lacks_every_function_we_never_call() {
    run_on_fake("random_copies_match_a_model", &[], &[]);
}

#[test]
fn the_cache_is_given_back_before_memory_runs_out() {
    run_on_fake("memory_is_cached_aligned_and_given_back", &[], &[]);
}

#[test]
fn an_illegal_access_loses_the_device() {
    run_on_fake("an_illegal_access_loses_the_device", &[], &[]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux has device code")]
fn a_launch_that_is_refused_in_a_burst_is_reported_once() {
    run_on_fake("a_refusal_reaches_its_own_event_or_wait", &[], &[]);
}

#[test]
fn a_driver_that_lacks_a_function_we_call_is_no_driver() {
    run_on_fake(
        "says_why_there_is_no_gpu",
        &["--cfg=too_old"],
        &[("REASON", "too old: it lacks cuLaunchKernel")],
    );
}

#[test]
fn a_driver_with_no_gpu_says_so() {
    run_on_fake("there_is_no_gpu_to_open", &[], &[("FAKE_NO_GPU", "1")]);
}

mod on_a_driver {
    use omp_abi::{Header, Mode, Site};
    use omp_device::kernel::{Directive, Kernel};
    use omp_runtime::plugin::{
        Fault, Grid, Plugin, Work,
        cuda::{self, Cuda},
    };
    use std::{alloc::Layout, env, thread};

    fn open() -> &'static Cuda {
        Box::leak(Box::new(Cuda::open(0).unwrap()))
    }

    fn bytes(size: usize) -> Layout {
        Layout::array::<u8>(size).unwrap()
    }

    #[test]
    #[ignore = "needs the fake driver"]
    fn a_refusal_reaches_its_own_event_or_wait() {
        struct Spmd;
        impl Directive for Spmd {
            const SITE: Site = Site::caller();
            const MODE: Mode = Mode::Spmd;
        }
        let (mut queue, kernel) = (open().queue().unwrap(), Kernel::of::<Spmd, (), _>(|()| ()));
        let launch = |queue: &mut dyn omp_runtime::plugin::Queue, is_refused| {
            let grid = Grid { teams: 1, threads: if is_refused { 5 } else { 3 } };
            // SAFETY: the kernel captures nothing, so a header is all its argument.
            unsafe { queue.launch(&kernel, Work::Block, grid, &mut Header::default()) }
        };
        let started =
            Vec::from_iter((0..100).map(|n| launch(&mut *queue, n == 60).and_then(|()| queue.record())));
        let last = launch(&mut *queue, true).and_then(|()| queue.wait());
        assert!(matches!(last, Err(Fault::Refused(_))) && queue.wait().is_ok(), "{last:?}");
        let failed = started
            .into_iter()
            .enumerate()
            .filter(|(_, event)| !event.as_ref().is_ok_and(|it| it.wait().is_ok()));
        assert_eq!(Vec::from_iter(failed.map(|(n, _)| n)), [60]);
    }

    /// Plays uploads, fills, copies and downloads of every size class and alignment, on two queues in turn.
    fn play(cuda: &'static Cuda, mut seed: u64) {
        const HALF: usize = 6 << 20;
        let mut below = move |limit: usize| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (seed >> 33) as usize % limit
        };
        let noise: Vec<u8> = (0..4099).map(|_| below(256) as u8).collect::<Vec<_>>().repeat(HALF / 2048);
        let (device, mut model) = (cuda.allocate(bytes(2 * HALF)).unwrap(), vec![0_u8; 2 * HALF]);
        let mut queues = [cuda.queue().unwrap(), cuda.queue().unwrap()];
        let mut downloads = Vec::new();
        // SAFETY: every range is within its half of the allocation, and downloads live until the last wait.
        unsafe {
            queues[0].zero(device, 2 * HALF).unwrap();
            for _ in 0..1500 {
                let longest = match below(100) {
                    0 => HALF - 4096,
                    1..10 => 100_000,
                    10..50 => 3000,
                    _ => 40,
                };
                let (at, length, source) = (below(4096), 1 + below(longest), below(4096));
                match below(40) {
                    0 => {
                        let event = queues[0].record().unwrap();
                        queues.swap(0, 1);
                        queues[0].follow(&event).unwrap();
                    }
                    1 => {
                        queues[0].zero(device + at, length).unwrap();
                        model[at..at + length].fill(0);
                    }
                    2 => {
                        queues[0].copy(device + HALF + at, device + source, length).unwrap();
                        model.copy_within(source..source + length, HALF + at);
                    }
                    3..25 => {
                        queues[0].upload(device + at, noise[source..].as_ptr(), length).unwrap();
                        model[at..at + length].copy_from_slice(&noise[source..source + length]);
                    }
                    _ => {
                        let (at, mut got) = (at + below(2) * HALF, vec![0xa5_u8; length]);
                        queues[0].download(got.as_mut_ptr(), device + at, length).unwrap();
                        downloads.push((got, model[at..at + length].to_vec()));
                    }
                }
            }
            queues[0].wait().unwrap();
            cuda.free(device, bytes(2 * HALF));
        }
        assert_eq!(downloads.iter().position(|(got, want)| got != want), None);
    }

    #[test]
    #[ignore = "needs a CUDA driver"]
    fn random_copies_match_a_model() {
        let cuda = open();
        thread::scope(|scope| (0..4).for_each(|seed| _ = scope.spawn(move || play(cuda, seed))));
    }

    #[test]
    #[ignore = "needs a CUDA driver"]
    fn memory_is_cached_aligned_and_given_back() {
        let cuda = open();
        let Err(Fault::OutOfMemory { free }) = cuda.allocate(bytes(2 * cuda.properties().memory)) else {
            panic!("twice the device's memory was allocated");
        };
        let page = Layout::from_size_align(10, 4096).unwrap();
        for layout in [bytes(1), page, bytes(free / 5), bytes(free / 10 * 9)] {
            let address = cuda.allocate(layout).unwrap();
            assert_eq!(address % layout.align(), 0);
            // SAFETY: just allocated.
            unsafe { cuda.free(address, layout) };
            if layout.size() < free / 2 {
                let again = cuda.allocate(layout).unwrap();
                assert_eq!(again, address);
                // SAFETY: just allocated.
                unsafe { cuda.free(again, layout) };
            }
        }
    }

    #[test]
    #[ignore = "needs a CUDA driver"]
    fn an_illegal_access_loses_the_device() {
        let (cuda, mut value) = (open(), 5_u8);
        let mut queue = cuda.queue().unwrap();
        // SAFETY: the device's range is invalid on purpose, which harms only the context.
        unsafe { queue.download(&mut value, 64, 1).unwrap() };
        let lost = queue.wait().unwrap_err();
        assert!(matches!(&lost, Fault::Lost(why) if why.contains("illegal")), "{lost:?}");
        assert_eq!((value, cuda.allocate(bytes(1)), queue.wait()), (5, Err(lost.clone()), Err(lost)));
    }

    #[test]
    #[ignore = "needs a broken CUDA driver"]
    fn says_why_there_is_no_gpu() {
        let reason = cuda::count().unwrap_err();
        assert!(reason.contains(&env::var("REASON").unwrap()), "{reason}");
    }

    #[test]
    #[ignore = "needs a CUDA driver that has no GPU"]
    fn there_is_no_gpu_to_open() {
        assert!(matches!(Cuda::open(0), Err(why) if why.contains("did not start: cuInit")));
    }
}
