//! Checks what the passes assume of rustc and std, where a change would otherwise go unnoticed.
//!
//! The driver is compiled by the toolchain that it serves, so its own std is the one that kernels will use.
//! `docs/compiler.md` lists every assumption, with those whose failure is an error anyway.

use super::invocation::{DEVICE_PASS, INTACT_BARRIERS};
use crate::passes::lower::panics::{self, Part};
use std::{
    ffi::OsStr,
    fmt, fs,
    hint::black_box,
    io,
    mem::transmute,
    panic::Location,
    path::Path,
    process::{Command, Stdio},
};

/// The assumptions that do not hold. `folder` takes rustc's files.
pub fn check(rustc: &OsStr, folder: &Path) -> io::Result<Vec<String>> {
    let layouts = [
        (location_is_file_line_column(), "`Location` has a new layout"),
        (arguments_are_encoded_as_known(), "`fmt::Arguments` has a new encoding"),
    ];
    let broken = layouts.into_iter().filter(|(holds, _)| !holds).map(|(_, problem)| problem.to_owned());
    Ok(broken.chain(objection(rustc, folder, INTACT_BARRIERS)?).collect())
}

/// What rustc says against our flags. A MIR pass that it no longer knows is only a warning, which cargo may hide.
fn objection(rustc: &OsStr, folder: &Path, flag: &str) -> io::Result<Option<String>> {
    let source = folder.join("probe.rs");
    fs::write(&source, "pub fn probe() {}")?;
    let output = Command::new(rustc)
        .args([flag, "--crate-type=lib", "-Zallow-features=", "--out-dir"])
        .args([folder, &source])
        .args(DEVICE_PASS)
        .env("RUSTC_BOOTSTRAP", "1")
        .stdin(Stdio::null())
        .output()?;
    let text = String::from_utf8_lossy(&output.stderr);
    let objection = text.lines().find(|line| line.starts_with("error") || line.contains("JumpThreading"));
    Ok(objection.map(|line| format!("rustc says `{line}`")))
}

/// As `panic_report.ll` reads it.
fn location_is_file_line_column() -> bool {
    let at = Location::caller();
    let expected = [
        at.file().as_ptr().addr() as u64,
        at.file().len() as u64,
        u64::from(at.column()) << 32 | u64::from(at.line()),
    ];
    // SAFETY: the sizes are equal, and the fields that the accessors return fill all of it, so there is no padding.
    size_of::<Location<'_>>() == size_of_val(&expected)
        && unsafe { std::ptr::from_ref(at).cast::<[u64; 3]>().read_unaligned() } == expected
}

/// As the pass `panics` reads it.
fn arguments_are_encoded_as_known() -> bool {
    // SAFETY: the sizes are equal, or this does not compile; and any bits are a raw pointer.
    let words = |arguments| unsafe { transmute::<fmt::Arguments<'_>, [*const u8; 2]>(arguments) };
    let (a, b) = black_box((1_u32, 2_u32));
    let (plain, formatted) = (format_args!("plain"), format_args!("x={a} {b:>5} {a}!"));
    let [text, tag] = words(plain);
    if Some(text) != plain.as_str().map(str::as_ptr) || tag.addr() != 2 * "plain".len() + 1 {
        return false;
    }
    let [template, values] = words(formatted);
    // SAFETY: the test above has shown that the words keep their roles: constant bytes, and an array with a pair of
    // pointers for each of the two values. This template takes 21 bytes, unless its encoding has changed.
    let (template, values) =
        unsafe { (std::slice::from_raw_parts(template, 21), *values.cast::<[[*const u32; 2]; 2]>()) };
    let text = |text: &str| Part::Text(text.into());
    let argument = |index, has_options| Part::Argument { index, has_options };
    let parts = [
        text("x="),
        argument(0, false),
        text(" "),
        argument(1, true),
        text(" "),
        argument(0, false),
        text("!"),
    ];
    panics::decode(template).is_some_and(|found| found == parts)
        && values.map(|[value, _formatter]| value) == [&raw const a, &raw const b]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_toolchain_passes_and_a_renamed_pass_would_not() {
        let folder = std::env::temp_dir().join(format!("omp-assumptions-{}", std::process::id()));
        fs::create_dir_all(&folder).unwrap();
        assert_eq!(check("rustc".as_ref(), &folder).unwrap(), [""; 0]);
        for flag in ["-Zmir-enable-passes=-JumpThreading2", "-Zno-such-flag"] {
            let said = objection("rustc".as_ref(), &folder, flag).unwrap().unwrap();
            assert!(said.contains("unknown"), "{said}");
        }
        fs::remove_dir_all(folder).unwrap();
    }
}
