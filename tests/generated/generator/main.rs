//! Writes the two test programs' source. `docs/testing.md` explains the variables.

mod expression;
mod kernel;
mod number;
mod operation;
mod shapes;
mod sweep;

use shapes::SHAPES;
use std::{collections::BTreeSet, env, fs, ops::Range, path::PathBuf};

/// The value of a variable, which is a number of items or a range of them such as `500..1000`.
fn range(name: &str, default: Range<u64>) -> Range<u64> {
    println!("cargo::rerun-if-env-changed={name}");
    let Ok(text) = env::var(name) else { return default };
    let (start, end) = text.split_once("..").unwrap_or(("0", &text));
    let number = |part: &str| {
        part.trim()
            .parse()
            .unwrap_or_else(|_| panic!("{name} is {text:?}, but it must be a count or `first..end`"))
    };
    number(start)..number(end)
}

fn kernels() -> String {
    println!("cargo::rerun-if-env-changed=KERNEL_SHAPES");
    let list = env::var("KERNEL_SHAPES").unwrap_or_default().to_lowercase();
    let wanted = Vec::from_iter(list.split(',').map(str::trim).filter(|name| !name.is_empty()));
    let known = BTreeSet::from_iter(SHAPES.iter().map(|shape| shape.name));
    for name in &wanted {
        assert!(known.contains(name), "KERNEL_SHAPES names {name:?}, but the shapes are {known:?}");
    }
    range("KERNEL_SEEDS", 0..48)
        .map(|seed| (seed, SHAPES[seed as usize % SHAPES.len()]))
        .filter(|(_, shape)| wanted.is_empty() || wanted.contains(&shape.name))
        .map(|(seed, shape)| kernel::test(seed, shape))
        .collect()
}

fn main() {
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let write = |name, text: String| fs::write(folder.join(name), text).expect("OUT_DIR can be written");
    write("kernels.rs", kernels());
    write("sweep.rs", sweep::tests(range("SWEEP_PERCENT", 0..1)));
}
