//! How the simulator runs a kernel that was compiled for it. The code is a shared library with these symbols.

/// The architecture's name.
pub const ARCH: &str = "sim";
/// An `extern "C" fn(*const Header)` that runs one thread.
pub const ENTRY: &str = "omp_entry";
/// The running team's memory, if the kernel has any.
pub const TEAM_MEMORY: &str = "omp_team_memory";
/// A `*const Intrinsics`, which the simulator sets before the first launch.
pub const INTRINSICS: &str = "omp_intrinsics";

/// What a GPU's hardware would do for the calling thread. None of them unwinds.
#[repr(C)]
pub struct Intrinsics {
    /// Its number in the team.
    pub thread_id: extern "C" fn() -> u32,
    /// The threads in the team.
    pub team_size: extern "C" fn() -> u32,
    /// The team's number.
    pub team_id: extern "C" fn() -> u32,
    /// The teams in the launch.
    pub team_count: extern "C" fn() -> u32,
    /// The user's barrier.
    pub barrier: extern "C" fn(),
    /// The device runtime's barrier, which returns how many threads came.
    pub rendezvous: extern "C" fn() -> u32,
    /// The value that a lane of the warp gives.
    pub shuffle: extern "C" fn(value: u32, lane: u32) -> u32,
    /// A bit for each lane that votes yes.
    pub ballot: extern "C" fn(vote: bool) -> u32,
    /// One turn of a spin loop.
    pub pause: extern "C" fn(),
    /// Ends the thread.
    pub exit: extern "C" fn() -> !,
    /// How deep in the thread's stack a local lies.
    pub stack_offset: extern "C" fn(local: *const u8) -> usize,
}
