//! No crate of the workspace has two top-level modules that import each other.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// A file's code, without its comments and unit tests.
fn code(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap();
    let lines = text.lines().take_while(|line| !line.ends_with("mod tests {"));
    lines.map(|line| line.split("//").next().unwrap()).collect::<Vec<_>>().join("\n")
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The first name of each path in a tree such as `{a::{b, c}, d}` or `a::b`, which `text` starts with.
fn first_names(text: &str) -> Vec<&str> {
    let name_at = |at: usize| text[at..].trim_start().split(|c| !is_in_name(c)).next().unwrap();
    let (mut names, mut depth) = (vec![name_at(0)], 0);
    for (at, c) in text.char_indices() {
        depth += i32::from(c == '{') - i32::from(c == '}');
        match (depth, c) {
            (..=0, _) => break,
            (1, '{' | ',') => names.push(name_at(at + 1)),
            _ => {}
        }
    }
    names
}

/// Each pair of top-level modules of which the first names the second, or something that the root exports of it.
fn imports(src: &Path) -> BTreeSet<(String, String)> {
    let root =
        ["lib.rs", "main.rs"].map(|name| src.join(name)).into_iter().find(|path| path.exists()).unwrap();
    let top = |path: &Path| {
        let first = path.strip_prefix(src).unwrap().iter().next().unwrap();
        first.to_str().unwrap().trim_end_matches(".rs").to_owned()
    };
    let is_for_tests = |path: &Path| path.ends_with("tests.rs") || path.ends_with("testing.rs");
    let files = Vec::from_iter(sources(src).into_iter().filter(|path| *path != root && !is_for_tests(path)));
    let mut owners = BTreeMap::from_iter(files.iter().map(|path| (top(path), top(path))));
    for export in code(&root).split("use ").skip(1) {
        let mut names =
            export.split(';').next().unwrap().split(|c| !is_in_name(c)).filter(|it| !it.is_empty());
        if let Some(module) = names.next().and_then(|first| owners.get(first).cloned()) {
            names.for_each(|name| _ = owners.entry(name.to_owned()).or_insert(module.clone()));
        }
    }
    let mut pairs = BTreeSet::new();
    for path in &files {
        let depth = path.strip_prefix(src).unwrap().iter().count() - usize::from(path.ends_with("mod.rs"));
        let text = code(path).replace(&"super::".repeat(depth), "crate::");
        let named = text.split("crate::").skip(1).flat_map(first_names).filter_map(|name| owners.get(name));
        pairs.extend(named.map(|module| (top(path), module.clone())));
    }
    pairs
}

#[test]
fn no_two_top_level_modules_import_each_other() {
    let arguments = ["locate-project", "--workspace", "--message-format=plain"];
    let manifest = Command::new(env!("CARGO")).args(arguments).output().unwrap().stdout;
    let workspace = Path::new(str::from_utf8(&manifest).unwrap()).parent().unwrap();
    let members =
        fs::read_dir(workspace).unwrap().map(|entry| entry.unwrap().path()).chain([workspace.into()]);
    let mut cycles = Vec::new();
    for member in members.filter(|member| member.join("Cargo.toml").exists()) {
        let pairs = imports(&member.join("src"));
        let mutual = pairs.iter().filter(|(a, b)| a < b && pairs.contains(&(b.clone(), a.clone())));
        cycles.extend(mutual.map(|(a, b)| format!("{}: {a} and {b}", member.display())));
    }
    assert!(cycles.is_empty(), "{cycles:#?}");

    // The search sees imports by a module's name, and by a name that the root exports.
    let runtime = imports(&workspace.join("omp-runtime/src"));
    for (from, to) in [("mapped", "mapping"), ("settings", "error")] {
        assert!(runtime.contains(&(from.into(), to.into())), "{from} imports {to}");
    }
}
