//! The way into and out of every kernel.

use super::{
    level::Level,
    primitives::{self, Role},
    team,
};
use omp_abi::{Header, MAX_ARGUMENT_BYTES, Mode, Site};
use std::{alloc::Layout, any, ptr::NonNull};

/// A kernel's one argument.
#[repr(C)]
pub struct Argument<C> {
    /// Filled in by the plugin.
    pub header: Header,
    /// What the region uses from its surroundings.
    pub captures: C,
}

impl<C> Argument<C> {
    /// Whether the captures are too large to pass by value, so that the kernel takes an `Argument<*const C>`.
    pub const IS_INDIRECT: bool = size_of::<Self>() > MAX_ARGUMENT_BYTES;
    const LAYOUT: Layout =
        if Self::IS_INDIRECT { Layout::new::<Argument<*const C>>() } else { Layout::new::<Self>() };
}

/// What a directive knows of its kernel.
pub trait Directive {
    /// Where it stands.
    const SITE: Site;
    /// How threads enter.
    const MODE: Mode;
}

/// A kernel, as the host knows it.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    /// Finds the kernel among the binary's images.
    pub id: u128,
    /// The `type_name` of its body.
    pub type_name: &'static str,
    /// Its directive.
    pub site: Site,
    /// How threads enter.
    pub mode: Mode,
    /// Of its one argument.
    pub argument: Layout,
    /// Runs one thread on the CPU, given the argument's address.
    pub entry: unsafe fn(*const Header),
}

impl Kernel {
    /// The kernel that calls `body`, a closure that captures nothing.
    #[inline]
    pub fn of<D: Directive, C, F: Fn(&C) + Copy>(_body: F) -> Kernel {
        const { assert!(size_of::<F>() == 0, "a kernel's body captures nothing") };
        Kernel {
            id: id::<F>(),
            type_name: any::type_name::<F>(),
            site: D::SITE,
            mode: D::MODE,
            argument: Argument::<C>::LAYOUT,
            entry: entry::<D, C, F>,
        }
    }
}

/// `type_name` would not do: it is the same for two closures of one function, and for two versions of a crate.
#[inline(always)]
fn id<F>() -> u128 {
    // SAFETY: a `TypeId` is 128 bits of hash, with no padding.
    unsafe { std::mem::transmute::<any::TypeId, u128>(typeid::of::<F>()) }
}

/// # Safety
/// `argument` must point to the argument that [`Argument::IS_INDIRECT`] calls for.
#[inline(never)]
unsafe fn entry<D: Directive, C, F: Fn(&C) + Copy>(argument: *const Header) {
    let (bytes, align) = const { (Argument::<C>::LAYOUT.size(), Argument::<C>::LAYOUT.align()) };
    primitives::kernel(id::<F>(), any::type_name::<F>(), const { &D::SITE }, D::MODE, bytes, align);
    // SAFETY: the plugin passes this kernel's argument, in the form that `IS_INDIRECT` says. `Kernel::of` was shown
    // an `F`, which is `Copy` and has no bytes.
    let (captures, body) = unsafe {
        let captures = if Argument::<C>::IS_INDIRECT {
            &*(*argument.cast::<Argument<*const C>>()).captures
        } else {
            &(*argument.cast::<Argument<C>>()).captures
        };
        (captures, NonNull::<F>::dangling().read())
    };
    if target_init(D::MODE) {
        body(captures);
        target_deinit(D::MODE);
    }
}

/// Returns whether this thread runs the kernel's body. A generic kernel's workers return only when it is over.
#[inline(always)]
fn target_init(mode: Mode) -> bool {
    let role = if mode == Mode::Generic { primitives::role() } else { Role::Member };
    let is_main =
        role == Role::Main || (role == Role::Member && mode == Mode::Generic && primitives::thread_id() == 0);
    if role == Role::Idle {
        return false;
    }
    if is_main { Level::MAIN } else { Level::TEAM }.set();
    if mode == Mode::Spmd || is_main {
        return true;
    }
    team::worker_loop();
    false
}

#[inline(always)]
fn target_deinit(mode: Mode) {
    if mode == Mode::Generic {
        team::terminate_workers();
    }
}
