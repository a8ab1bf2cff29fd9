//! The code objects of the suite's own kernels.

use omp_abi::image;
use std::collections::BTreeSet;

/// The number after `key` in a code object's metadata, which is MessagePack.
fn number(code: &[u8], key: &str) -> u32 {
    let key = [&[0xa0 | key.len() as u8], key.as_bytes()].concat();
    let start = code.windows(key.len()).position(|it| it == key).expect("the key is there") + key.len();
    match code[start..] {
        [small @ ..0x80, ..] | [0xcc, small, ..] => small.into(),
        [0xcd, a, b, ..] => u16::from_be_bytes([a, b]).into(),
        [0xce, a, b, c, d, ..] => u32::from_be_bytes([a, b, c, d]),
        _ => panic!("no number follows the key"),
    }
}

#[test]
#[ignore = "needs an AMD architecture in OMP_ARCH, such as gfx942"]
fn every_kernel_has_code_whose_metadata_is_what_the_runtime_expects() {
    let ids = BTreeSet::from_iter(image::embedded().iter().map(|kernel| kernel.id));
    assert!(ids.len() > 100);
    let mut archs = BTreeSet::from_iter(image::embedded().iter().map(|kernel| kernel.arch));
    archs.retain(|arch| arch.starts_with("gfx"));
    assert!(!archs.is_empty());
    for arch in archs {
        let lanes = if arch.starts_with("gfx9") { 64 } else { 32 };
        let kernels = Vec::from_iter(image::embedded().iter().filter(|kernel| kernel.arch == arch));
        let plain = kernels.iter().filter(|kernel| matches!(kernel.variant, image::Variant::Plain));
        assert_eq!(plain.count(), ids.len(), "{arch}");
        for kernel in kernels {
            assert_eq!(
                [".wavefront_size", ".size", ".group_segment_fixed_size"].map(|key| number(kernel.code, key)),
                [lanes, kernel.argument_bytes, kernel.team_bytes - kernel.dynamic_team_bytes],
                "{} at {} for {arch}",
                kernel.name,
                kernel.place
            );
        }
    }
}
