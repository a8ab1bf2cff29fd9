//! Tells whether the program has any region, even if it was built without the compiler.

cfg_select! {
    all(target_os = "linux", target_pointer_width = "64", target_endian = "little", any(target_arch = "x86_64", target_arch = "aarch64")) => {
        /// Whether the compiler makes GPU code for this platform.
        pub(super) const IS_SUPPORTED: bool = true;

        /// Notes in the binary that the program has a region. It is generic so that only a caller generates it.
        #[inline]
        #[allow(clippy::extra_unused_type_parameters)]
        pub(crate) fn mark_region<Region>() {
            // SAFETY: it holds no instruction, and leaves the assembler in the section where it found it.
            unsafe {
                std::arch::asm!(
                    ".pushsection omp_regions, \"aR\", %progbits",
                    ".byte 1",
                    ".popsection",
                    options(nomem, nostack, preserves_flags),
                )
            }
        }
    }
    _ => {
        pub(super) const IS_SUPPORTED: bool = false;

        #[allow(clippy::extra_unused_type_parameters)]
        pub(crate) fn mark_region<Region>() {}

    }
}

/// Where regions leave no mark, any program may have one.
pub(super) fn has_regions() -> bool {
    !IS_SUPPORTED || omp_abi::section!("omp_regions", __start_omp_regions, __stop_omp_regions).contains(&1)
}
