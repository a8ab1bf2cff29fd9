//! Names: what they say about a function, and how users see them.

use crate::llvm::Frame;

/// The Rust path, without hashes. Any other symbol stays as it is.
pub fn demangle(symbol: &str) -> String {
    // LLVM tells two private symbols of one name apart by adding digits.
    let ends = symbol.trim_end_matches(|c: char| c.is_ascii_digit()).len()..=symbol.len();
    let path = ends.rev().find_map(|end| rustc_demangle::try_demangle(&symbol[..end]).ok());
    path.map_or_else(|| symbol.to_owned(), |path| format!("{path:#}"))
}

/// A path without its generic arguments: `<a::B<T> as c::D>::e::<F>` is `<a::B as c::D>::e`.
pub fn shorten(path: &str) -> String {
    let mut short = String::new();
    let mut hidden = 0;
    let mut previous = ' ';
    for c in path.chars() {
        match c {
            '<' if hidden > 0 || previous.is_alphanumeric() || previous == ':' => hidden += 1,
            '>' if hidden > 0 && previous != '-' => hidden -= 1,
            _ if hidden == 0 => short.push(c),
            _ => {}
        }
        previous = c;
    }
    short.replace("::::", "::").trim_end_matches("::").to_owned()
}

/// The first crate that a path names.
pub fn crate_of(path: &str) -> &str {
    let head = path.split("::").next().unwrap_or_default();
    head.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}

pub fn is_standard(crate_name: &str) -> bool {
    ["core", "alloc", "std", "std_detect"].contains(&crate_name)
}

/// As much of `text` as can stand in a PTX name or a file name.
pub fn identifier(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("_");
    name.truncate(120);
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("f_{name}") }
}

/// Whose source a frame is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    User,
    Dependency,
    Standard,
    Sdk,
}

impl Origin {
    pub fn of(frame: &Frame) -> Origin {
        let path = frame.path();
        let path = path.to_string_lossy();
        let has = |parts: &[&str]| parts.iter().any(|part| path.contains(part));
        if path.starts_with("/rustc/") || path.starts_with("/rust/deps/") || has(&["/lib/rustlib/src/"]) {
            Origin::Standard
        } else if has(&["omp-device/src/", "/omp-device-", "omp-abi/src/", "/omp-abi-"]) {
            Origin::Sdk
        } else if has(&["/registry/src/", "/git/checkouts/"]) {
            Origin::Dependency
        } else {
            Origin::User
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renamed_symbol_is_still_read() {
        assert_eq!(["_RNvC3app2f175", "log10"].map(demangle), ["app::f1", "log10"]);
    }

    #[test]
    fn generic_arguments_are_dropped() {
        assert_eq!(shorten("<a::B<T, fn() -> u8> as c::D>::e::<F>"), "<a::B as c::D>::e");
        assert_eq!(shorten("a::f::<T>::{closure#0}"), "a::f::{closure#0}");
    }

    #[test]
    fn the_crate_is_found_behind_punctuation() {
        assert_eq!(crate_of("<&mut sha2::Sha256 as digest::Update>::update"), "sha2");
    }

    #[test]
    fn any_text_becomes_an_identifier() {
        assert_eq!(identifier("app::gemm<Complex<f64>>"), "app_gemm_Complex_f64");
        assert_eq!(identifier("2é/../x"), "f_2_x");
    }
}
