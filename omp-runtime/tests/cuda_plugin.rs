//! The CUDA plugin's memory, copies and errors, and what a program does when the GPU cannot be used.

mod driver;

use driver::{Case, on_any_driver};
use libloading::{Library, Symbol};
use omp_abi::{Header, Mode, Site};
use omp_device::kernel::{Directive, Kernel};
use omp_runtime::{
    Device, Error, IntoDevice,
    construct::{
        Limits, Region, Timing,
        target::{Launch, Slots, body},
    },
    mapped::Mapped,
    num_devices,
    plugin::{Fault, Grid, KernelLaunch, Plugin, Queue, Work, cuda::Cuda},
};
use std::{alloc::Layout, ffi::c_void, process::ExitCode, ptr::null_mut, thread};

const fn on_the_fake(
    name: &'static str,
    body: fn(),
    variables: &'static [(&'static str, &'static str)],
    prints: &'static [&'static str],
) -> Case {
    Case { name, body, runs_on_gpu: false, variables, prints }
}

const WARNING: &str = "omp warning: regions run on the host: ";
const MANDATORY: (&str, &str) = ("OMP_TARGET_OFFLOAD", "mandatory");

#[rustfmt::skip]
const CASES: &[Case] = &[
    on_any_driver!(random_copies_match_a_model),
    on_any_driver!(memory_is_cached_aligned_and_given_back),
    on_any_driver!(an_illegal_access_loses_the_device),
    on_any_driver!(the_threads_context_is_left_as_it_was),
    on_any_driver!(a_stream_reads_current_data_and_leaves_the_host_current),
    on_any_driver!(stream_ordered_memory_belongs_to_its_gpu),
    on_the_fake("a_refusal_reaches_its_own_event_or_wait", a_refusal_reaches_its_own_event_or_wait, &[], &[]),
    on_the_fake("memory_is_pinned_only_as_traffic_pays_for_it", memory_is_pinned_only_as_traffic_pays_for_it, &[], &[]),
    on_the_fake("a_program_is_free_to_configure_cudarc", a_program_is_free_to_configure_cudarc, &[], &[]),
    on_the_fake("a_long_kernel_of_one_thread_is_named_once", long_kernels, &[],
        &["omp warning: kernel serial_sum (", "cuda_plugin.rs:", "no parallel construct", "#[teams_distribute_parallel_for]"]),
    on_the_fake("a_working_gpu_is_used", two_regions, &[], &["Ok(cuda:0), Ok(cuda:0) of 1"]),
    on_the_fake("no_gpu_is_no_cause_for_a_warning", two_regions, &[("FAKE_INIT", "100")], &["Ok(host), Ok(host) of 0"]),
    on_the_fake("an_old_card_falls_back", two_regions, &[("FAKE_GPUS", "61")],
        &[WARNING, "fake (sm_61) cannot run any kernel, as it is too old", "Ok(host), Ok(host) of 0"]),
    on_the_fake("an_old_card_is_passed_over", two_regions, &[("FAKE_GPUS", "61,90")], &["Ok(cuda:1), Ok(cuda:1) of 1"]),
    on_the_fake("an_old_card_fails_if_mandatory", two_regions, &[("FAKE_GPUS", "61"), MANDATORY],
        &["Err(", "is `mandatory`, but no GPU can be used", "too old"]),
    on_the_fake("a_busy_card_falls_back", two_regions, &[("FAKE_RETAIN", "46"), ("FAKE_MODE", "3")],
        &[WARNING, "cuda:0 cannot be used: it is in exclusive mode", "Ok(host), Ok(host)"]),
    on_the_fake("a_busy_card_fails_if_mandatory", two_regions, &[("FAKE_RETAIN", "46"), ("FAKE_MODE", "3"), MANDATORY],
        &["Err(", "exclusive mode"]),
    on_the_fake("a_full_card_falls_back", two_regions, &[("FAKE_RETAIN", "2")], &[WARNING, "out of memory", "Ok(host)"]),
    on_the_fake("a_driver_with_no_ptx_compiler_falls_back", two_regions, &[("FAKE_LOAD", "221")],
        &[WARNING, "(CUDA error 221)", "Ok(host), Ok(host)"]),
    on_the_fake("an_old_driver_falls_back", two_regions, &[("FAKE_VERSION", "11040")],
        &[WARNING, "too old: it is for CUDA 11.4", "Ok(host), Ok(host) of 0"]),
    on_the_fake("a_driver_that_lacks_a_function_falls_back", two_regions, &[("FAKE_STUB", "0")],
        &[WARNING, "too old: it lacks cuInit", "Ok(host)"]),
    on_the_fake("a_stub_under_the_drivers_name_is_named", two_regions, &[("FAKE_STUB", "34")],
        &[WARNING, "libcuda.so.1 is the toolkit's stub", "Ok(host)"]),
    on_the_fake("a_mismatched_driver_falls_back", two_regions, &[("FAKE_INIT", "803")],
        &[WARNING, "did not start: driver mismatch", "Ok(host), Ok(host) of 0"]),
    on_the_fake("an_error_code_of_a_newer_driver_is_shown", two_regions, &[("FAKE_INIT", "4242")],
        &[WARNING, "unknown error (CUDA error 4242)", "Ok(host)"]),
    on_the_fake("a_missing_default_device_falls_back", two_regions, &[("OMP_DEFAULT_DEVICE", "3")],
        &[WARNING, "no device 3: the choices are 0 (cuda:0), 1 (host)", "Ok(host), Ok(cuda:0) of 1"]),
    on_the_fake("a_missing_gpu_by_name_falls_back", two_regions, &[("OMP_DEFAULT_DEVICE", "cuda:2")],
        &[WARNING, "no device cuda:2: they are cuda:0 to cuda:0", "Ok(host), Ok(cuda:0)"]),
    on_the_fake("a_missing_device_fails_if_mandatory", two_regions, &[("OMP_DEFAULT_DEVICE", "3"), MANDATORY],
        &["Err(", "no device 3"]),
    on_the_fake("zeros_for_other_programs_do_not_stop_a_region", two_regions,
        &[("OMP_NUM_THREADS", "0"), ("OMP_NUM_TEAMS", "0"), ("OMP_TEAMS_THREAD_LIMIT", "0")], &["Ok(cuda:0), Ok(cuda:0)"]),
    on_the_fake("a_bad_count_of_host_threads_does_not_stop_a_gpu", two_regions, &[("OMP_NUM_THREADS", "all")],
        &["Ok(cuda:0), Ok(cuda:0)"]),
];

/// Cargo merges a crate's features across a program, and cudarc refuses two choices of version or of linking.
fn a_program_is_free_to_configure_cudarc() {
    assert!(!include_str!("../Cargo.toml").contains("cudarc"));
}

fn main() -> ExitCode {
    driver::main(CASES)
}

struct Spmd;
impl Directive for Spmd {
    const SITE: Site = Site::caller();
    const MODE: Mode = Mode::Spmd;
}

/// Runs an empty region, as generated code would, and returns where it ran.
fn region(device: Result<Device, Error>) -> Result<Device, Error> {
    let launch = Launch::new(Region::enter(Spmd::SITE, Some(device.clone()), Timing::Wait)?, Spmd::SITE);
    // SAFETY: it has no captures and no reductions.
    unsafe {
        launch.run::<Spmd, _, 0, _>((Work::Block, Limits::default()), (), body::<_, 0, _>(&(), |_| ()))
    }?;
    device
}

/// One on the default device, and one on device 0.
fn two_regions() {
    println!("{:?}, {:?} of {}", region(Device::try_current()), region(0.into_device()), num_devices());
}

struct Generic;
impl Directive for Generic {
    const SITE: Site = Site::caller();
    const MODE: Mode = Mode::Generic;
}

/// Runs a region of one team, which the fake driver says takes so long.
fn one_team(milliseconds: u32, kernel: impl Fn(&((), [Slots; 0])) + Copy) {
    let region = Region::enter(Generic::SITE, Some(Device::try_current()), Timing::Wait).unwrap();
    function::<extern "C" fn(u32) -> u32>("fake_delay_next_wait")(milliseconds);
    // SAFETY: it has no captures and no reductions.
    unsafe {
        Launch::new(region, Generic::SITE).run::<Generic, _, 0, _>(
            (Work::Single, Limits::default()),
            (),
            kernel,
        )
    }
    .unwrap();
}

fn serial_sum() {
    one_team(70, |_| ());
}

fn long_kernels() {
    one_team(0, |_| ());
    one_team(70, |_| omp_device::exec::parallel::parallel(true, None, |_| ()));
    serial_sum();
    serial_sum();
}

/// A function of the driver, as another library in the process would call it.
fn function<F>(name: &str) -> Symbol<'static, F> {
    // SAFETY: the plugin has loaded the library already, and each caller gives the type that cuda.h does.
    unsafe { Box::leak(Box::new(Library::new("libcuda.so.1").unwrap())).get(name).unwrap() }
}

fn current_context() -> usize {
    let mut context = 1;
    assert_eq!(function::<extern "C" fn(&mut usize) -> u32>("cuCtxGetCurrent")(&mut context), 0);
    context
}

fn a_stream_reads_current_data_and_leaves_the_host_current() {
    let mut x = Mapped::new(vec![1_u32; 100]);
    x[7] = 2;
    // SAFETY: null is the default stream, and nothing uses the address.
    let (address, lending) =
        omp_runtime::count(|| unsafe { x.read_on_stream(null_mut::<c_void>(), |it| it) });
    assert_eq!((address, lending.bytes_to_device), (Ok(x.as_device_ptr()), 4));
    let (sum, reading) = omp_runtime::count(|| x.iter().sum::<u32>());
    assert_eq!((sum, reading.bytes_from_device), (101, 0));
}

fn the_threads_context_is_left_as_it_was() {
    let work = || {
        let mut x = Mapped::new(vec![1_u8; 1 << 20]);
        region(Device::try_current()).unwrap();
        // SAFETY: null is the default stream, and nothing uses the address.
        let inside = unsafe { x.write_on_stream(null_mut::<c_void>(), |_| current_context()) }.unwrap();
        assert_eq!(x[5], 1);
        inside
    };
    let primary = work();
    assert!(primary != 0 && current_context() == 0);
    let mut own = 0;
    assert_eq!(function::<extern "C" fn(&mut usize, u32, i32) -> u32>("cuCtxCreate_v2")(&mut own, 0, 0), 0);
    assert_eq!((work(), current_context()), (primary, own));
}

fn stream_ordered_memory_belongs_to_its_gpu() {
    let (cuda, [mut primary, mut other, mut pooled, mut elsewhere]) = (open(), [0; 4]);
    let codes = [
        function::<extern "C" fn(&mut usize, i32) -> u32>("cuDevicePrimaryCtxRetain")(&mut primary, 0),
        function::<extern "C" fn(usize) -> u32>("cuCtxSetCurrent")(primary),
        function::<extern "C" fn(&mut usize, usize, usize) -> u32>("cuMemAllocAsync")(
            &mut pooled,
            1 << 16,
            0,
        ),
        function::<extern "C" fn(&mut usize, u32, i32) -> u32>("cuCtxCreate_v2")(&mut other, 0, 0),
        function::<extern "C" fn(&mut usize, usize) -> u32>("cuMemAlloc_v2")(&mut elsewhere, 256),
    ];
    assert_eq!(codes, [0; 5]);
    let on_host = (&raw const codes).addr();
    assert_eq!(
        [pooled, elsewhere, on_host].map(|at| cuda.acquire_foreign(at).unwrap()),
        [true, false, false]
    );
    if cuda.properties().can_run("sm_90") {
        assert_eq!(omp_runtime::plugin::cuda::tensor_map(pooled as *const f32, [64, 64], 64, 8).err(), None);
    }
    assert_eq!(current_context(), other);
}

fn memory_is_pinned_only_as_traffic_pays_for_it() {
    let (data, pinned) = (vec![1_u8; 8 << 20], function::<extern "C" fn() -> usize>("fake_pinned_bytes"));
    let mut buffer = Device::current().allocate(data.len()).unwrap();
    let before = pinned();
    for copies in 1..=20 {
        buffer.write(0, &data).unwrap();
        let (traffic, buffers) = (copies * data.len(), pinned() - before);
        assert!(
            buffers <= traffic / 16 && (buffers != 0) == (traffic >= 128 << 20),
            "{buffers} after {traffic}"
        );
    }
}

fn open() -> &'static Cuda {
    Box::leak(Box::new(Cuda::open(0).unwrap()))
}

fn bytes(size: usize) -> Layout {
    Layout::array::<u8>(size).unwrap()
}

fn a_refusal_reaches_its_own_event_or_wait() {
    let (mut queue, kernel) = (open().queue().unwrap(), Kernel::of::<Spmd, (), _>(|()| ()));
    let launch = |queue: &mut dyn Queue, is_refused| {
        let grid = Grid { teams: 1, threads: if is_refused { 5 } else { 3 } };
        let argument = &mut Header::default();
        // SAFETY: the kernel captures nothing, so a header is all its argument.
        unsafe { queue.launch(KernelLaunch { kernel: &kernel, work: Work::Block, grid, argument }) }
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

fn random_copies_match_a_model() {
    // The first large copies are the driver's own. After enough traffic they are staged.
    let (cuda, data) = (open(), vec![0_u8; 16 << 20]);
    play(cuda, 4);
    let (mut queue, address) = (cuda.queue().unwrap(), cuda.allocate(bytes(data.len())).unwrap());
    // SAFETY: both ranges have that length, and the allocation is never freed.
    (0..16).for_each(|_| unsafe { queue.upload(address, data.as_ptr(), data.len()) }.unwrap());
    thread::scope(|scope| (0..4).for_each(|seed| _ = scope.spawn(move || play(cuda, seed))));
}

fn memory_is_cached_aligned_and_given_back() {
    let cuda = open();
    let Err(Fault::OutOfMemory { free }) = cuda.allocate(bytes(2 * cuda.properties().memory)) else {
        panic!("twice the device's memory was allocated");
    };
    let page = Layout::from_size_align(10, 4096).unwrap();
    for layout in [bytes(1), page, bytes(free / 5), bytes(free / 10 * 9)] {
        let address = cuda.allocate(layout).unwrap();
        assert_eq!(address % layout.align(), 0);
        // SAFETY: it was just allocated with this layout, and nothing has used it.
        unsafe { cuda.free(address, layout) };
        if layout.size() < free / 2 {
            let again = cuda.allocate(layout).unwrap();
            assert_eq!(again, address);
            // SAFETY: it was just allocated with this layout, and nothing has used it.
            unsafe { cuda.free(again, layout) };
        }
    }
}

fn an_illegal_access_loses_the_device() {
    let (cuda, mut value) = (open(), 5_u8);
    let mut queue = cuda.queue().unwrap();
    // SAFETY: the device's range is invalid on purpose, which harms only the context.
    unsafe { queue.download(&mut value, 64, 1).unwrap() };
    let lost = queue.wait().unwrap_err();
    assert!(matches!(&lost, Fault::Lost(why) if why.contains("illegal")), "{lost:?}");
    assert_eq!((value, cuda.allocate(bytes(1)), queue.wait()), (5, Err(lost.clone()), Err(lost)));
}
