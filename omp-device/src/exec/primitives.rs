//! The functions whose bodies depend on the device.
//!
//! The bodies here are the CPU's. For a GPU, omp-compiler finds each function by its symbol and swaps in
//! another body. Outside any kernel the caller counts as the only thread of the only team.

use super::cpu::{self, Barrier};
use omp_abi::{Mode, Site, symbol};
use std::{
    alloc::Layout,
    cell::Cell,
    hint::black_box,
    panic::Location,
    sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
};

type Caller = &'static Location<'static>;

/// The body of a parallel region, and what it borrows from the main thread.
pub type Work = unsafe fn(context: *const ());

fn in_team<R>(what: &str, f: impl FnOnce(&cpu::Thread<'_>) -> R) -> R {
    cpu::current(f).unwrap_or_else(|| panic!("{what} works only inside a target region"))
}

/// What a thread is for. In lockstep, a generic kernel's main thread needs a warp of its own, in front of the team.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Role {
    /// Any thread of any other kernel. In generic mode, thread 0 is both the main thread and a worker.
    Member,
    /// The main thread, which takes no part in parallel regions.
    Main,
    /// One of the team's threads.
    Worker,
    /// The rest of the main thread's warp.
    Idle,
}

/// What a CPU thread unwinds with from [`abandon`].
#[derive(Debug)]
pub struct Abandoned;

/// Calls `work`. The compiler looks into it only after it has resolved [`can_fork`]. The main thread passes
/// constants, so the workers' indirect call can become a choice among direct ones.
///
/// # Safety
/// `context` must be what `work` expects.
#[unsafe(export_name = symbol!(run_work))]
#[inline(never)]
pub unsafe fn run_work(work: Work, context: *const ()) {
    // SAFETY: the caller passes the `context` that `work` expects.
    if let Err(panic) = std::panic::catch_unwind(|| unsafe { work(context) }) {
        cpu::current(|t| t.shared.retire(t.thread));
        std::panic::resume_unwind(panic);
    }
}

/// Gives each function the symbol of its name, and keeps its calls there for the compiler to find.
macro_rules! primitives {
    ($($(#[$doc:meta])* pub fn $name:ident $parameters:tt $(-> $result:ty)? $body:block)*) => {$(
        $(#[$doc])*
        #[unsafe(export_name = symbol!($name))]
        #[inline(never)]
        pub fn $name $parameters $(-> $result)? $body
    )*};
}

primitives! {
    /// Marks its caller as a kernel. Every argument must fold to a constant.
    pub fn kernel(id: u128, name: &'static str, site: &'static Site, mode: Mode, bytes: usize, align: usize) {
        black_box((id, name, site, mode, bytes, align));
    }

    /// Promises at most `threads` a team, and asks for registers for `teams` of them on a multiprocessor
    /// (0 for no wish). Both must fold to constants.
    pub fn launch_bounds(threads: u32, teams: u32) {
        black_box((threads, teams));
    }

    /// A constant in GPU code, so that what it guards is never compiled for the other side.
    pub fn is_gpu() -> bool {
        black_box(false)
    }

    /// Whether the lanes of a warp run in lockstep, as on AMD's GPUs: one cannot wait for another, and one lane
    /// satisfies a barrier for them all. A constant in GPU code.
    pub fn is_lockstep() -> bool {
        cpu::current(|t| t.is_lockstep).unwrap_or(false)
    }

    /// The caller's role. In GPU code it is a constant wherever it is `Member`.
    pub fn role() -> Role {
        let role = |t: &cpu::Thread<'_>| match t.thread {
            _ if t.aside == 0 => Role::Member,
            0 => Role::Main,
            thread if thread < t.aside => Role::Idle,
            _ => Role::Worker,
        };
        cpu::current(role).unwrap_or(Role::Member)
    }

    /// The thread's number in its team, whatever region it is in.
    pub fn thread_id() -> u32 {
        cpu::current(|t| t.thread.saturating_sub(t.aside)).unwrap_or(0)
    }

    /// The number of threads that the team was launched with.
    pub fn team_size() -> u32 {
        cpu::current(|t| t.threads).unwrap_or(1)
    }

    /// The team's number.
    pub fn team_id() -> u32 {
        cpu::current(|t| t.team).unwrap_or(0)
    }

    /// The number of teams in the launch.
    pub fn team_count() -> u32 {
        cpu::current(|t| t.teams).unwrap_or(1)
    }

    /// The number of threads in a full warp: a power of two.
    pub fn warp_size() -> u32 {
        cpu::current(|t| t.warp_size).unwrap_or(1)
    }

    /// The thread's own byte, which holds its nesting level. A kernel that never reads it pays nothing for it.
    pub fn level_slot() -> *mut u8 {
        thread_local!(static OUTSIDE: Cell<u8> = const { Cell::new(0) });
        cpu::current(|t| t.level.as_ptr()).unwrap_or_else(|| OUTSIDE.with(Cell::as_ptr))
    }

    /// Whether the caller is the main thread of a generic kernel, outside any parallel region, with every
    /// local that it can name within the workers' reach.
    ///
    /// On a GPU it is true just where the compiler has inlined the call into the kernel's own frame, whose
    /// escaping locals it moves to team memory. So under recursion or an indirect call a region runs serially.
    pub fn can_fork() -> bool {
        cpu::current(|t| t.level.get() == 0).unwrap_or(false)
    }

    /// The device runtime's barrier, which threads may reach at different instructions. Returns how many came:
    /// fewer than [`team_size`] if some have panicked.
    pub fn rendezvous() -> u32 {
        let meet = |t: &cpu::Thread<'_>| match t.shared.barrier(t.thread, Barrier::Runtime) {
            // A barrier that counts warps cannot tell who is missing.
            _ if t.is_lockstep && t.failed.load(Relaxed) => {
                // A main thread must not unwind its locals while workers still have them.
                t.shared.retire(t.thread);
                0
            }
            _ if t.is_lockstep => t.threads,
            came => came,
        };
        cpu::current(meet).unwrap_or(1)
    }

    /// The user's barrier.
    pub fn barrier(at: Caller) {
        cpu::current(|t| t.shared.barrier(t.thread, Barrier::User(at)));
    }

    /// The `value` of another lane. Every thread of the warp must call it; the team's last warp may be partial.
    pub fn shuffle(value: u32, lane: u32, at: Caller) -> u32 {
        cpu::current(|t| t.shared.shuffle(t.thread, value, lane, at)).unwrap_or(value)
    }

    /// A bit for each lane that votes yes. Every thread of the warp must call it.
    pub fn ballot(vote: bool, at: Caller) -> u64 {
        cpu::current(|t| t.shared.ballot(t.thread, vote, at)).unwrap_or(vote.into())
    }

    /// The team's one uninitialised block with this key, size and alignment, which must fold to constants.
    pub fn team_memory(key: u64, bytes: usize, align: usize) -> *mut u8 {
        let layout = Layout::from_size_align(bytes, align).expect("the layout of a type");
        in_team("team memory", |t| t.shared.memory(key, layout))
    }

    /// Whether this is a form of the kernel in which a thread takes a block of iterations. A constant in GPU code.
    pub fn is_jammed() -> bool {
        black_box(false)
    }

    /// A block's rows (axis 0) or columns (axis 1). A constant in GPU code.
    pub fn block_size(axis: u32) -> usize {
        black_box((axis, 1)).1
    }

    /// Returns `place`, and shows the compiler that it is the running iteration's row or column in its block.
    pub fn block_member(axis: u32, place: usize) -> usize {
        black_box((axis, place)).1
    }

    /// The most iterations of a collapsed loop that a thread should take in a row. A constant in GPU code.
    pub fn longest_run() -> u32 {
        black_box(4)
    }

    /// One turn of a spin loop, in which a GPU thread sleeps for up to twice this time.
    pub fn pause(nanoseconds: u32, at: Caller) {
        black_box(nanoseconds);
        cpu::current(|t| t.shared.pause(t.thread, at));
    }

    /// Whether any thread of the launch has panicked.
    pub fn has_failed() -> bool {
        cpu::current(|t| t.failed.load(Relaxed)).unwrap_or(false)
    }

    /// Whether an earlier kernel of the launch has panicked, after which only a GPU starts another. It may also be true
    /// once this one has. Unlike [`has_failed`] it has no effect, so every thread may run a main thread's call.
    pub fn follows_failure() -> bool {
        black_box(false)
    }

    /// Whether any code that the kernel reaches prints. A constant in GPU code, and always true on the CPU.
    pub fn may_print() -> bool {
        black_box(true)
    }

    /// Ends the thread in silence, because another has panicked.
    pub fn abandon() -> ! {
        std::panic::resume_unwind(Box::new(Abandoned))
    }

    /// Panics at `at` with [`omp_abi::render`]'s message, which a GPU leaves to the host to format.
    pub fn fail(template: &'static str, name: &'static str, first: u64, second: u64, at: Caller) -> ! {
        let message = omp_abi::render(template, name, [first, second]);
        if cpu::current(|_| ()).is_none() {
            panic!("{message} at {at}");
        }
        std::panic::resume_unwind(Box::new(omp_abi::Panic { message, place: Some(at.to_string()) }))
    }

    /// A relaxed atomic add, which returns the old value. A GPU may flush subnormal numbers to zero.
    pub fn atomic_add_f32(bits: &AtomicU32, value: f32) -> f32 {
        f32::from_bits(bits.update(Relaxed, Relaxed, |old| (f32::from_bits(old) + value).to_bits()))
    }

    /// A relaxed atomic add, which returns the old value.
    pub fn atomic_add_f64(bits: &AtomicU64, value: f64) -> f64 {
        f64::from_bits(bits.update(Relaxed, Relaxed, |old| (f64::from_bits(old) + value).to_bits()))
    }
}
