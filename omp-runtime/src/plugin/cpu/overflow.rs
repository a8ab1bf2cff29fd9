//! Says which kernel has overflowed a fiber's stack. std does that only for the stacks of OS threads.
//!
//! As there, the program then aborts: a frame that has run out of stack cannot be unwound.

use super::fibers::{Running, STACK_BYTES};
use libc::{SA_ONSTACK, SA_SIGINFO, SIG_DFL, SIG_IGN, SIGSEGV, c_int, c_void, sigaction, siginfo_t};
use std::{
    io::Write,
    mem, ptr,
    sync::{Once, OnceLock},
};

/// More than the guard page below a stack takes, with any page size.
const GUARD_BYTES: usize = 128 << 10;

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// What the signal did before, which every other fault is left to.
static EARLIER: OnceLock<sigaction> = OnceLock::new();

pub(super) fn install_handler() {
    static INSTALLED: Once = Once::new();
    // SAFETY: zeros are a valid `sigaction`, and `handle` has the signature that `SA_SIGINFO` calls for. It runs on
    // the alternate stack that std gives each thread.
    INSTALLED.call_once(|| unsafe {
        let mut action: sigaction = mem::zeroed();
        sigaction(SIGSEGV, ptr::null(), &mut action);
        EARLIER.get_or_init(|| action);
        action.sa_sigaction = handle as Handler as usize;
        action.sa_flags = SA_SIGINFO | SA_ONSTACK;
        sigaction(SIGSEGV, &action, ptr::null_mut());
    });
}

extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes a valid `info`, which for this signal holds an address.
    let address = unsafe { (*info).si_addr() }.addr();
    if let Some(running) = Running::get().filter(|it| it.depth(address).abs_diff(STACK_BYTES) < GUARD_BYTES) {
        // A signal handler must not allocate or lock.
        let mut message = std::io::Cursor::new([0; 1024]);
        _ = writeln!(
            message,
            "omp error: a thread of the kernel at {} has overflowed its stack of {} KiB: its recursion is endless or \
             too deep, or its locals are too large",
            running.fibers().launch.site,
            STACK_BYTES >> 10
        );
        // SAFETY: the cursor has written that many bytes of its array.
        unsafe {
            libc::write(libc::STDERR_FILENO, message.get_ref().as_ptr().cast(), message.position() as usize)
        };
        std::process::abort();
    }
    let earlier = EARLIER.get().expect("it is set before the handler is");
    // SAFETY: the flags say which signature the earlier handler has. With none, the fault recurs and is fatal.
    unsafe {
        match earlier.sa_sigaction {
            SIG_DFL | SIG_IGN => _ = sigaction(signal, earlier, ptr::null_mut()),
            handler if earlier.sa_flags & SA_SIGINFO != 0 => {
                mem::transmute::<usize, Handler>(handler)(signal, info, context)
            }
            handler => mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}
