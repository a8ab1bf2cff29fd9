//! Calls that tell the compiler something about the code around them.
//!
//! A hint is a comment in pure inline assembly whose result nothing uses. rustc hands it to LLVM, where
//! omp-compiler finds it; the host's optimiser deletes it as dead code.

use omp_abi::symbol;
use std::{any::TypeId, marker::PhantomData};

macro_rules! hint {
    ($name:ident, $value:expr $(, $input:ident)*) => {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        {
            let _unused: usize;
            // SAFETY: the assembly is only a comment.
            unsafe {
                std::arch::asm!(
                    concat!("/* ", omp_abi::marker!($name), " {} {}", $(" {", stringify!($input), "}",)* " */"),
                    const $value,
                    out(reg) _unused,
                    $($input = in(reg) $input,)*
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
        }
    };
}

/// Unrolls the innermost loop around the call `N` times, or fully if `N` is 0.
#[inline(always)]
pub fn unroll<const N: u32>() {
    hint!(unroll, N);
}

/// Lets the enclosing kernel fuse a multiplication and an addition.
#[inline(always)]
pub fn fp_contract() {
    hint!(fp_contract, 0);
}

/// Lets the enclosing kernel also reorder float arithmetic, and approximate division and functions.
#[inline(always)]
pub fn fp_fast() {
    hint!(fp_fast, 0);
}

/// Says that nothing changes what `data` points to while the kernel runs, if both it and `witness` come straight
/// from the kernel's argument.
#[inline(always)]
#[allow(clippy::pointers_in_nomem_asm_block, reason = "the assembly is a comment")]
pub fn read_only(data: *const (), witness: *const ()) {
    hint!(read_only, 0, data, witness);
}

/// Compiles the enclosing kernel for `name`, such as `"sm_90a"`, whatever `OMP_ARCH` says. `name` must fold
/// to a constant.
#[unsafe(export_name = symbol!(arch))]
#[inline(never)]
pub fn arch(name: &'static str) {
    std::hint::black_box(name);
}

/// Launches the enclosing kernel's teams in clusters of `teams`, which must fold to a constant and divide the
/// number of teams. It needs [`arch`] with `"sm_90"` or later.
#[unsafe(export_name = symbol!(cluster))]
#[inline(never)]
pub fn cluster(teams: u32) {
    std::hint::black_box(teams);
}

/// Has the compiler embed the shape of `T`, and check it as one of [`omp_abi::shape::demand`] says. The call need only
/// be compiled, and does nothing when it runs.
#[cold]
pub fn describe<T, const DEMAND: u8>() {
    /// `TypeId` takes only `'static` types, and a trait object's method is instantiated whatever its bounds are.
    #[expect(dead_code, reason = "its place in a vtable is enough")]
    trait Described<const DEMAND: u8> {
        fn mark(&self)
        where
            Self: 'static;
    }

    impl<T, const DEMAND: u8> Described<DEMAND> for PhantomData<T> {
        /// The compiler reads `T` from this function's debug information.
        #[inline(never)]
        fn mark(&self)
        where
            Self: 'static,
        {
            shape(const { &TypeId::of::<T>() }, DEMAND);
        }
    }

    std::hint::black_box::<&dyn Described<DEMAND>>(&PhantomData::<T>);
}

#[unsafe(export_name = symbol!(shape))]
#[inline(never)]
fn shape(id: &'static TypeId, demand: u8) {
    std::hint::black_box((id, demand));
}
