//! Whether a GPU can run this program at all, and the true cause if it cannot.

use crate::plugin::Properties;
use omp_abi::{Arch, image};
use std::collections::BTreeSet;

impl Properties {
    /// How to get code that this GPU can run, or why there is none to be had.
    #[doc(hidden)]
    pub fn arch_advice(&self) -> Result<String, String> {
        // Code for one GPU alone, such as `sm_90a`, is asked for only by a kernel's own clause.
        let fitting = Arch::ALL.iter().filter_map(|arch| Some((self.fit(arch.name)?, arch.name)));
        match fitting.max_by_key(|&((number, is_specific), _)| (number, !is_specific)) {
            Some((_, arch)) => Ok(format!("build with OMP_ARCH={arch}")),
            None if self.arch.starts_with("sm_") => {
                Err(format!("it is too old: the oldest that works is {}", Arch::DEFAULT.name))
            }
            None => Err("omp-offload makes no code for it".into()),
        }
    }
}

cfg_select! {
    all(target_os = "linux", target_pointer_width = "64", target_endian = "little", any(target_arch = "x86_64", target_arch = "aarch64")) => {
        /// Why a kernel may have no image.
        pub(super) const NO_CODE: &str = if cfg!(omp_wrapper) {
            "omp-offload's rustc wrapper was in use, but its GPU code did not reach this binary: link the program \
             with cargo, and look for warnings from the build"
        } else {
            "it was built without omp-offload's rustc wrapper: set `build.rustc-wrapper = \".cargo/omp-rustc\"` in \
             .cargo/config.toml as the README shows, unset RUSTC_WRAPPER, and rebuild"
        };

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

        fn has_regions() -> bool {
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
        pub(super) const NO_CODE: &str = "omp-offload makes GPU code only for Linux on x86-64 and AArch64";

        #[allow(clippy::extra_unused_type_parameters)]
        pub(crate) fn mark_region<Region>() {}

        fn has_regions() -> bool {
            true
        }
    }
}

/// The simulator may have images too.
pub(super) fn is_for_gpu(image: &image::Kernel) -> bool {
    image.arch.starts_with("sm_") || image.arch.starts_with("gfx")
}

/// Says that `device` runs none of `images`, and what to do.
pub(super) fn mismatch<'a>(
    images: impl Iterator<Item = &'a image::Kernel<'a>>,
    device: &Properties,
) -> String {
    let Properties { model, arch, .. } = device;
    let built = Vec::from_iter(BTreeSet::from_iter(images.map(|image| image.arch))).join(", ");
    match device.arch_advice() {
        Ok(advice) => format!(
            "the code was built for {built}, which {model} ({arch}) cannot run: unless an `arch` clause rules that \
             out, {advice}"
        ),
        Err(reason) => format!("{model} ({arch}) cannot run any kernel, as {reason}"),
    }
}

/// A program with no regions needs no images: its kernels, if any, are foreign PTX.
pub(crate) fn check(device: &Properties) -> Result<(), String> {
    check_images(image::embedded(), has_regions(), device)
}

fn check_images(images: &[image::Kernel], has_regions: bool, device: &Properties) -> Result<(), String> {
    match &Vec::from_iter(images.iter().filter(|image| is_for_gpu(image)))[..] {
        [] if has_regions => Err(format!("this program holds no GPU code: {NO_CODE}")),
        images if images.is_empty() || images.iter().any(|image| device.fit(image.arch).is_some()) => Ok(()),
        images => Err(mismatch(images.iter().copied(), device)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plugin::{Plugin, gpu::images::tests::IMAGE, sim::Sim};

    #[test]
    fn a_program_needs_code_that_the_gpu_runs_only_if_it_has_regions() {
        mark_region::<()>();
        assert!(has_regions());
        let ampere =
            Properties { arch: "sm_86".into(), ..Sim::new(0, Default::default()).properties().clone() };
        let check = |archs: &[&'static str], has_regions| {
            let images = Vec::from_iter(archs.iter().map(|&arch| image::Kernel { arch, ..IMAGE }));
            check_images(&images, has_regions, &ampere)
        };
        assert_eq!((check(&[], false), check(&["sm_90a", "sm_70"], true)), (Ok(()), Ok(())));
        assert!(check(&["sm_90", "sim"], true).unwrap_err().contains("built for sm_90, which"));
        let no_code = check(&["sim"], true).unwrap_err();
        let has_wrapper = !image::embedded().is_empty();
        assert!(
            no_code.contains("holds no GPU code") && !(has_wrapper && no_code.contains("without")),
            "{no_code}"
        );
    }

    #[test]
    fn advice_names_only_architectures_that_the_build_takes() {
        let sim = Sim::new(0, Default::default());
        let advice = |arch: &str| Properties { arch: arch.into(), ..sim.properties().clone() }.arch_advice();
        for (gpu, arch) in
            [("sm_90", "sm_90"), ("sm_103", "sm_100"), ("sm_121", "sm_120"), ("gfx942", "gfx942")]
        {
            assert_eq!(advice(gpu), Ok(format!("build with OMP_ARCH={arch}")));
        }
        assert!(advice("sm_61").unwrap_err().contains("too old") && advice("gfx906").is_err());
    }
}
