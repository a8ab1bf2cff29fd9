//! Which of the machine's GPUs this program can use.

use super::Device;
use crate::{
    plugin::{Properties, Unavailable, cuda::Cuda, gpu::images},
    settings::{Selector, Vendor},
};
use std::sync::LazyLock;

/// For each of a vendor's GPUs, whether it can run this program's kernels.
type Inventory = Result<Vec<Result<(), String>>, Unavailable>;

fn inventory(vendor: Vendor) -> &'static Inventory {
    fn check(gpus: Result<Vec<Result<Properties, String>>, Unavailable>) -> Inventory {
        Ok(gpus?.into_iter().map(|gpu| images::check_program(&gpu?)).collect())
    }
    static CUDA: LazyLock<Inventory> = LazyLock::new(|| check(Cuda::list()));
    static HIP: LazyLock<Inventory> = LazyLock::new(|| {
        cfg_select! {
            feature = "hip" => check(crate::plugin::hip::Hip::list()),
            _ => Err(Unavailable::Absent("AMD GPUs need omp-offload's `hip` feature".into())),
        }
    });
    if vendor == Vendor::Cuda { &CUDA } else { &HIP }
}

const VENDORS: &[Vendor] = if cfg!(feature = "hip") { &[Vendor::Cuda, Vendor::Hip] } else { &[Vendor::Cuda] };

/// The GPUs that can run this program's kernels, and why each of the others cannot.
pub(super) fn all() -> Vec<Result<(Vendor, u32), Unavailable>> {
    let of_vendor = |&vendor: &Vendor| match inventory(vendor) {
        Ok(gpus) => Vec::from_iter((0..).zip(gpus).map(|(number, gpu)| match gpu {
            Ok(()) => Ok((vendor, number)),
            Err(reason) => Err(Unavailable::Unusable(unusable(vendor, number, reason))),
        })),
        Err(reason) => vec![Err(reason.clone())],
    };
    VENDORS.iter().flat_map(of_vendor).collect()
}

fn unusable(vendor: Vendor, number: u32, reason: &str) -> String {
    format!("{vendor}:{number} cannot be used: {reason}")
}

pub(super) fn open(vendor: Vendor, number: u32) -> Result<Device, String> {
    let missing = format!("there is no device {vendor}:{number}");
    let gpus = inventory(vendor).as_ref().map_err(|reason| format!("{missing}: {reason}"))?;
    let Some(gpu) = gpus.get(number as usize) else {
        return Err(format!("{missing}: they are {vendor}:0 to {vendor}:{}", gpus.len() - 1));
    };
    let name = Selector::Gpu(vendor, number);
    let opened = gpu.clone().and_then(|()| match vendor {
        #[cfg(feature = "hip")]
        Vendor::Hip => crate::plugin::hip::Hip::open(number).map(|gpu| Device::new(name, gpu)),
        _ => Cuda::open(number).map(|gpu| Device::new(name, gpu)),
    });
    opened.map_err(|reason| unusable(vendor, number, &reason))
}
