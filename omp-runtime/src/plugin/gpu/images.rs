//! Finds a kernel's image, and checks it against the host's idea of the kernel.

use super::program::{NO_CODE, is_for_gpu, mismatch};
use crate::plugin::Properties;
use omp_abi::image::{self, Variant};
use omp_device::kernel::Kernel;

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

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::plugin::{Plugin, sim::Sim};
    use omp_abi::{Mode, Site};
    use omp_device::kernel::Directive;

    pub(in crate::plugin::gpu) const IMAGE: image::Kernel = image::Kernel {
        id: 0,
        name: "k",
        place: "k.rs:1:1",
        symbol: c"k",
        arch: "sm_70",
        variant: Variant::Plain,
        mode: Mode::Spmd,
        workers: image::Workers::RunAlong,
        argument_bytes: 0,
        argument_align: 8,
        max_threads: None,
        team_bytes: 0,
        dynamic_team_bytes: 0,
        team_scratch_bytes: 0,
        stack_bytes: 0,
        batch: 1,
        prints: false,
        code: &[],
    };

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
}
