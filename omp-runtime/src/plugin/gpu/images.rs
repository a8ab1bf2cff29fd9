//! Finds the image that a GPU can run of a kernel, or the true cause if there is none.

use super::region_marker;
use crate::plugin::Properties;
use omp_abi::{
    Arch,
    image::{self, Variant},
};
use omp_device::kernel::Kernel;
use std::collections::BTreeSet;

/// Why a kernel may have no image.
const NO_CODE: &str = if !region_marker::IS_SUPPORTED {
    "omp-offload makes GPU code only for Linux on x86-64 and AArch64"
} else if cfg!(omp_wrapper) {
    "omp-offload's rustc wrapper was in use, but its GPU code did not reach this binary: link the program \
     with cargo, and look for warnings from the build"
} else {
    "it was built without omp-offload's rustc wrapper: set `build.rustc-wrapper = \".cargo/omp-rustc\"` in \
     .cargo/config.toml as the README shows, unset RUSTC_WRAPPER, and rebuild"
};

pub(in crate::plugin) fn choose<'a>(
    images: &'a [image::Kernel<'a>],
    kernel: &Kernel,
    device: &Properties,
) -> Result<&'a image::Kernel<'a>, String> {
    let built = || images.iter().filter(|image| image.id == kernel.id && image.variant == Variant::Plain);
    let best = built().filter_map(|image| Some((device.fit(image.arch)?, image))).max_by_key(|(fit, _)| *fit);
    let Some((_, image)) = best else {
        let mut for_gpus = built().filter(|image| is_for_gpu(image)).peekable();
        return Err(match for_gpus.peek() {
            Some(_) => mismatch(for_gpus, device),
            None => format!("the binary has no GPU code for it: {NO_CODE}"),
        });
    };
    check(image, kernel, device).map(|()| image)
}

/// A plain image, and then its kernel's other variants for the same architecture.
pub(in crate::plugin) fn variants(
    plain: &'static image::Kernel<'static>,
) -> Vec<&'static image::Kernel<'static>> {
    let is_variant = |other: &&image::Kernel| {
        (other.id, other.arch) == (plain.id, plain.arch) && other.variant != Variant::Plain
    };
    [plain].into_iter().chain(image::embedded().iter().filter(is_variant)).collect()
}

pub(in crate::plugin) fn check(
    image: &image::Kernel<'_>,
    kernel: &Kernel,
    device: &Properties,
) -> Result<(), String> {
    let describe =
        |mode, bytes, align| format!("{mode} mode and an argument of {bytes} bytes aligned to {align}");
    let here = (kernel.mode, kernel.argument.size(), kernel.argument.align());
    let there = (image.mode, image.argument_bytes as usize, image.argument_align as usize);
    if here != there {
        let (here, there) = (describe(here.0, here.1, here.2), describe(there.0, there.1, there.2));
        return Err(format!(
            "its GPU code has {there}, but the host expects {here}: rebuild after `cargo clean`"
        ));
    }
    if image.team_bytes as usize > device.team_memory {
        return Err(format!(
            "the kernel needs {} bytes of team memory, and the device's limit is {}",
            image.team_bytes, device.team_memory
        ));
    }
    Ok(())
}

/// The simulator may have images too.
fn is_for_gpu(image: &image::Kernel) -> bool {
    image.arch.starts_with("sm_") || image.arch.starts_with("gfx")
}

/// Says that `device` runs none of `images`, and what to do.
fn mismatch<'a>(images: impl Iterator<Item = &'a image::Kernel<'a>>, device: &Properties) -> String {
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
pub(crate) fn check_program(device: &Properties) -> Result<(), String> {
    check_images(image::embedded(), region_marker::has_regions(), device)
}

fn check_images(images: &[image::Kernel], has_regions: bool, device: &Properties) -> Result<(), String> {
    match &Vec::from_iter(images.iter().filter(|image| is_for_gpu(image)))[..] {
        [] if has_regions => Err(format!("this program holds no GPU code: {NO_CODE}")),
        images if images.is_empty() || images.iter().any(|image| device.fit(image.arch).is_some()) => Ok(()),
        images => Err(mismatch(images.iter().copied(), device)),
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plugin::{Plugin, gpu::testing::IMAGE, sim::Sim};
    use omp_abi::{Mode, Site};
    use omp_device::kernel::Directive;

    struct Spmd;
    impl Directive for Spmd {
        const SITE: Site = Site::caller();
        const MODE: Mode = Mode::Spmd;
    }

    /// The architecture chosen for an `sm_<capability>` among images for `archs`, each changed by `change`.
    fn chosen(
        archs: &[&'static str],
        capability: u32,
        change: fn(&mut image::Kernel),
    ) -> Result<String, String> {
        let kernel = Kernel::of::<Spmd, u64, _>(|_| ());
        let mut images: Vec<_> = archs
            .iter()
            .map(|&arch| image::Kernel {
                id: kernel.id,
                arch,
                argument_bytes: kernel.argument.size() as u32,
                ..IMAGE
            })
            .collect();
        images.iter_mut().for_each(change);
        let device = Properties {
            arch: format!("sm_{capability}"),
            ..Sim::new(0, Default::default()).properties().clone()
        };
        choose(&images, &kernel, &device).map(|image| image.arch.to_owned())
    }

    #[test]
    fn the_newest_image_that_runs_is_chosen() {
        let archs = ["gfx942", "sm_70", "sm_90a", "sm_90", "sm_80", "sm_100f"];
        for (capability, best) in
            [(75, "sm_70"), (89, "sm_80"), (90, "sm_90a"), (103, "sm_100f"), (120, "sm_90")]
        {
            assert_eq!(chosen(&archs, capability, |_| ()).unwrap(), best);
        }
    }

    #[test]
    fn a_device_says_which_architectures_it_runs() {
        let sim = Sim::new(0, Default::default()).properties().clone();
        let hopper = Properties { arch: "sm_90".into(), ..sim.clone() };
        let runs = ["sm_80", " SM_90a ", "sm_100", "gfx942", "sm_"].map(|arch| hopper.can_run(arch));
        assert_eq!((runs, sim.can_run("sm_70")), ([true, true, false, false, false], false));
    }

    #[test]
    fn an_image_for_another_gpu_names_both_architectures_and_the_variable() {
        let error = chosen(&["sm_90a"], 80, |_| ()).unwrap_err();
        assert!(error.contains("built for sm_90a") && error.contains("OMP_ARCH=sm_80"), "{error}");
    }

    #[test]
    fn an_image_that_disagrees_or_does_not_fit_is_refused() {
        let error = |change| chosen(&["sm_70"], 90, change).unwrap_err();
        assert!(error(|image| image.argument_bytes = 999).contains("999 bytes"));
        assert!(error(|image| image.argument_align = 64).contains("aligned to 64"));
        assert!(error(|image| image.mode = Mode::Generic).contains("generic mode"));
        assert!(error(|image| image.team_bytes = 1 << 20).contains("limit is 232448"));
        assert!(error(|image| image.id ^= 1).contains("no GPU code"));
    }

    #[test]
    fn a_program_needs_code_that_the_gpu_runs_only_if_it_has_regions() {
        region_marker::mark_region::<()>();
        assert!(region_marker::has_regions());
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
