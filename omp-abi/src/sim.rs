//! How the simulator runs a kernel that was compiled for it. The code is a shared library with these symbols.

/// The architecture's name.
pub const ARCH: &str = "sim";
/// An `extern "C" fn(*const Header)` that runs one thread.
pub const ENTRY: &str = "omp_entry";
/// The running team's memory, if the kernel has any.
pub const TEAM_MEMORY: &str = "omp_team_memory";
/// A [`Handler`], which the simulator sets before the first launch.
pub const HANDLER: &str = "omp_handler";

/// Does for the calling thread what a GPU's hardware would. Operands and results are extended with zeros, and those
/// that the intrinsic lacks are 0. It never unwinds.
pub type Handler = extern "C" fn(Intrinsic, first: u64, second: u64) -> u64;

/// What a thread asks of the hardware.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Intrinsic {
    /// Its number in the team.
    ThreadId,
    /// The threads in the team.
    TeamSize,
    /// The team's number.
    TeamId,
    /// The teams in the launch.
    TeamCount,
    /// The user's barrier.
    Barrier,
    /// The device runtime's barrier, which returns how many threads came.
    Rendezvous,
    /// Takes a value and a lane, and returns the value that this lane of the warp gives.
    Shuffle,
    /// Takes a vote, and returns a bit for each lane that votes yes.
    Ballot,
    /// One turn of a spin loop.
    Pause,
    /// Ends the thread.
    Exit,
    /// Takes a local's address, and returns how deep in the thread's stack it lies.
    StackOffset,
}
