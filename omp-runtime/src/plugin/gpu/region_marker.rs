//! Tells whether the program has any region, even if it was built without the compiler.

cfg_select! {
    all(target_os = "linux", target_pointer_width = "64", target_endian = "little", any(target_arch = "x86_64", target_arch = "aarch64")) => {
        /// Whether the compiler makes GPU code for this platform.
        pub(super) const IS_SUPPORTED: bool = true;

        /// Puts a byte in a linker section, wherever the code that holds it is generated.
        macro_rules! emit {
            ($byte:literal) => {
                // SAFETY: it holds no instruction, and leaves the assembler in the section where it found it.
                unsafe {
                    std::arch::asm!(
                        ".pushsection omp_regions, \"aR\", %progbits",
                        concat!(".byte ", $byte),
                        ".popsection",
                        options(nomem, nostack, preserves_flags),
                    )
                }
            };
        }

        /// Notes in the binary that the program has a region. It is generic so that only a caller generates it.
        #[inline]
        #[allow(clippy::extra_unused_type_parameters)]
        pub(crate) fn mark_region<Region>() {
            emit!(1);
        }

        pub(super) fn has_regions() -> bool {
            unsafe extern "C" {
                static __start_omp_regions: [u8; 0];
                static __stop_omp_regions: [u8; 0];
            }
            // It makes the section exist in a program with no regions.
            emit!(0);
            let start = &raw const __start_omp_regions;
let stop = &raw const __stop_omp_regions;
            // SAFETY: the linker puts these symbols at the two ends of the section, which is read-only.
            unsafe { std::slice::from_raw_parts(start.cast::<u8>(), stop.addr() - start.addr()) }.contains(&1)
        }
    }
    _ => {
        pub(super) const IS_SUPPORTED: bool = false;

        #[allow(clippy::extra_unused_type_parameters)]
        pub(crate) fn mark_region<Region>() {}

        pub(super) fn has_regions() -> bool {
            true
        }
    }
}
