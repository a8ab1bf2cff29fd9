//! The files in which rustc lists what a build has read.

use crate::diagnostic::{Context, Diagnostic};
use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
};

/// Every rlib that the crate depends on, however indirectly.
pub fn libraries(dep_info: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    let text = fs::read_to_string(dep_info).context(format_args!("cannot read {}", dep_info.display()))?;
    Ok(parse_libraries(&text))
}

fn parse_libraries(text: &str) -> Vec<PathBuf> {
    // Each input also stands alone on a line, as a target with no rule.
    let inputs = text.lines().filter_map(|line| line.strip_suffix(':'));
    let crates = inputs.filter(|input| input.ends_with(".rlib") || input.ends_with(".rmeta"));
    let rlibs = crates.map(|input| Path::new(&input.replace("\\ ", " ")).with_extension("rlib"));
    BTreeSet::from_iter(rlibs).into_iter().collect()
}

/// Has cargo rebuild the crate when one of `variables` changes.
pub fn amend(dep_info: &Path, variables: &[&str]) -> Result<(), Diagnostic> {
    let failure = format!("cannot update {}", dep_info.display());
    let text = fs::read_to_string(dep_info).context(&failure)?;
    fs::write(dep_info, amended(&text, variables, |name| env::var(name).ok())).context(&failure)
}

fn amended(text: &str, variables: &[&str], value: impl Fn(&str) -> Option<String>) -> String {
    // Cargo never sees the value that we give rustc, and would rebuild for ever.
    let kept = text.lines().filter(|line| !line.starts_with("# env-dep:RUSTC_BOOTSTRAP"));
    let escaped = |value: String| value.replace('\\', "\\\\").replace('\n', "\\n").replace('\r', "\\r");
    let added = variables.iter().map(|name| match value(name) {
        Some(value) => format!("# env-dep:{name}={}", escaped(value)),
        None => format!("# env-dep:{name}"),
    });
    kept.map(String::from).chain(added).map(|line| line + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_crate_is_listed_once_by_its_rlib() {
        let text = "a.bc: a.rs\n\na.rs:\n/my\\ dir/libb.rmeta:\n/my\\ dir/libb.rlib:\n/libm.so:\n";
        assert_eq!(parse_libraries(text), [Path::new("/my dir/libb.rlib")]);
    }

    #[test]
    fn our_variables_replace_the_bootstrap_one() {
        let value = |name: &str| (name == "A").then(|| "x\\\ny".to_owned());
        let text = amended("a: b\n# env-dep:RUSTC_BOOTSTRAP=1\n", &["A", "B"], value);
        assert_eq!(text, "a: b\n# env-dep:A=x\\\\\\ny\n# env-dep:B\n");
    }
}
