//! The rustc command line that cargo gave us, and the two that we make of it.

use crate::{
    diagnostic::{Context, Diagnostic, Format},
    program::library::{UNMARKED, device_ir},
    settings::Profile,
};
use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

/// `-C` options that would change what the device pass writes, or put counters into kernels.
const HOST_ONLY: &[&str] = &[
    "codegen-units",
    "debuginfo",
    "embed-bitcode",
    "incremental",
    "instrument-coverage",
    "linker-plugin-lto",
    "lto",
    "profile-generate",
    "profile-use",
    "split-debuginfo",
];

/// What makes rustc write the crate as one module of unoptimised IR, and list the libraries that it depends on.
pub const DEVICE_PASS: &[&str] = &[
    "--emit=llvm-bc,dep-info",
    "-Zbinary-dep-depinfo",
    "-Zfewer-names",
    "-Cno-prepopulate-passes",
    "-Ccodegen-units=1",
    "-Clto=off",
    // With full debug information, MIR would otherwise keep the variables of every function that it inlines.
    "-Zinline-mir-preserve-debug=no",
    // Which small functions rustc leaves for other crates to instantiate depends on the debug level.
    "-Zcross-crate-inline-threshold=never",
];

/// MIR jump threading copies calls into both arms of a branch, barriers among them, before LLVM can protect them.
/// Turning it off also changes symbols, so both passes get this.
pub const INTACT_BARRIERS: &str = "-Zmir-enable-passes=-JumpThreading";

pub struct Invocation {
    /// The program, then its arguments. `-C x` and `--flag x` have become one argument each.
    command: Vec<String>,
    /// Whether some came from an `@argfile`, and so may be too long for a command line.
    has_argfile: bool,
}

impl Invocation {
    pub fn new(arguments: &[String]) -> Result<Invocation, Diagnostic> {
        let mut expanded = Vec::new();
        for argument in arguments {
            // As in rustc: a line for each argument, and no files within files.
            if let Some(path) = argument.strip_prefix('@') {
                let text = fs::read_to_string(path)
                    .context(format_args!("cannot read the argument file `{path}`"))?;
                expanded.extend(text.lines().map(String::from));
            } else {
                expanded.push(argument.clone());
            }
        }
        let mut expanded = expanded.into_iter();
        let mut command = Vec::new();
        while let Some(argument) = expanded.next() {
            command.push(match argument.as_str() {
                "-C" | "--codegen" => codegen_option(&expanded.next().unwrap_or_default()),
                "--crate-name" | "--crate-type" | "--emit" | "--error-format" | "--json" | "--out-dir"
                | "--target" => format!("{argument}={}", expanded.next().unwrap_or_default()),
                other => match other.strip_prefix("-C").or(other.strip_prefix("--codegen=")) {
                    Some(option) => codegen_option(option),
                    None => argument,
                },
            });
        }
        Ok(Invocation { command, has_argfile: arguments.iter().any(|argument| argument.starts_with('@')) })
    }

    fn options(&self, name: &str) -> impl Iterator<Item = &str> {
        self.command.iter().filter_map(move |argument| argument.strip_prefix(name)?.strip_prefix('='))
    }

    /// The last value given for an option such as `--target` or `-Copt-level`.
    pub fn option(&self, name: &str) -> Option<&str> {
        self.options(name).last()
    }

    fn lists(&self, name: &str, item: &str) -> bool {
        self.options(name).any(|list| list.split(',').any(|listed| listed == item))
    }

    /// Not so under `cargo check`.
    pub fn generates_code(&self) -> bool {
        self.lists("--emit", "link")
    }

    /// Whether the result can be loaded and run, and so must hold the kernels.
    pub fn links_program(&self) -> bool {
        let is_test = self.command.iter().any(|argument| argument == "--test");
        // Cargo names no type for a test or benchmark that has no harness.
        let is_untyped = self.option("--crate-type").is_none();
        is_test || is_untyped || self.lists("--crate-type", "bin") || self.lists("--crate-type", "cdylib")
    }

    pub fn profile(&self) -> Profile {
        let is_optimised = self.option("-Copt-level").is_some_and(|level| level != "0");
        match self.option("-Cdebug-assertions") {
            Some("on" | "y" | "yes" | "true") => Profile::Dev,
            None if !is_optimised => Profile::Dev,
            _ => Profile::Release,
        }
    }

    pub fn format(&self) -> Format {
        match self.option("--error-format") {
            Some("json") if self.lists("--json", "diagnostic-rendered-ansi") => Format::ColouredJson,
            Some("json") => Format::Json,
            _ => Format::Text,
        }
    }

    pub fn crate_name(&self) -> &str {
        self.option("--crate-name").expect("cargo names the crate")
    }

    fn stem(&self) -> String {
        format!("{}{}", self.crate_name(), self.option("-Cextra-filename").unwrap_or_default())
    }

    fn out_dir(&self) -> &Path {
        Path::new(self.option("--out-dir").expect("cargo names the output folder"))
    }

    /// The host pass's, which cargo reads.
    pub fn dep_info(&self) -> PathBuf {
        self.out_dir().join(self.stem() + ".d")
    }

    pub fn ir(&self) -> PathBuf {
        device_ir(self.out_dir(), &self.stem())
    }

    pub fn device_folder(&self) -> PathBuf {
        self.ir().with_file_name("")
    }

    pub fn device_dep_info(&self) -> PathBuf {
        self.ir().with_extension("d")
    }

    pub fn image(&self) -> PathBuf {
        self.ir().with_file_name("image.o")
    }

    /// The arguments that cargo gave.
    pub fn host_arguments(&self) -> Vec<String> {
        self.command[1..].to_vec()
    }

    /// Those for the same crate, at the same opt-level, as one module of IR that LLVM has not touched.
    pub fn device_arguments(&self) -> Vec<String> {
        let mut arguments = self.host_arguments();
        arguments.retain(|argument| {
            let name = argument.split('=').next().unwrap_or_default();
            !["--emit", "--out-dir"].contains(&name)
                && !name.strip_prefix("-C").is_some_and(|c| HOST_ONLY.contains(&c))
        });
        arguments.push(format!("--out-dir={}", self.device_folder().display()));
        arguments.extend(DEVICE_PASS.iter().map(|&flag| flag.into()));
        // Shapes are read from full debug information.
        let has_types = self.links_program() || !UNMARKED.contains(&self.crate_name());
        arguments.push(format!("-Cdebuginfo={}", if has_types { "full" } else { "line-tables-only" }));
        // Incremental builds inline no MIR, and so instantiate other functions than the rest.
        arguments.extend(self.option("-Cincremental").map(|folder| format!("-Cincremental={folder}/omp")));
        // Coverage implies this mangling, and the host's symbols must stay those of the IR.
        if self.is_on("-Cinstrument-coverage") && self.option("-Csymbol-mangling-version").is_none() {
            arguments.push("-Csymbol-mangling-version=v0".into());
        }
        arguments
    }

    fn is_on(&self, flag: &str) -> bool {
        let last = self.command.iter().rev().find_map(|argument| argument.strip_prefix(flag));
        last.is_some_and(|value| !["=n", "=no", "=off", "=false", "=0"].contains(&value))
    }

    /// The program that cargo named, with these arguments. `pass` names the argfile, if one is needed.
    pub fn rustc(&self, pass: &str, arguments: &[String]) -> io::Result<Command> {
        let mut rustc = Command::new(&self.command[0]);
        if !self.has_argfile {
            rustc.args(arguments);
            return Ok(rustc);
        }
        // A wrapper such as clippy-driver looks for the path of rustc among its own arguments.
        let (programs, flags) =
            arguments.split_at(arguments.iter().take_while(|it| !it.starts_with('-')).count());
        let path = self.device_folder().join(format!("{pass}.args"));
        fs::create_dir_all(self.device_folder())?;
        fs::write(&path, flags.join("\n"))?;
        rustc.args(programs).arg(format!("@{}", path.display()));
        Ok(rustc)
    }
}

/// `-Cname=value`. rustc takes `_` for `-` in the name.
fn codegen_option(option: &str) -> String {
    let (name, value) = option.split_at(option.find('=').unwrap_or(option.len()));
    format!("-C{}{value}", name.replace('_', "-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn invocation(options: &str) -> Invocation {
        let line = format!("rustc --crate-name app src/main.rs --out-dir /t -C extra-filename=-1 {options}");
        Invocation::new(&Vec::from_iter(line.split_whitespace().map(String::from))).unwrap()
    }

    #[test]
    fn only_programs_get_an_image() {
        for options in ["--crate-type bin", "--test", "--crate-type lib --crate-type cdylib", "--cfg test"] {
            assert!(invocation(options).links_program(), "{options}");
        }
        assert!(!invocation("--crate-type lib").links_program());
        assert!(!invocation("--emit=dep-info,metadata").generates_code());
    }

    #[test]
    fn the_device_pass_keeps_the_opt_level_and_drops_lto() {
        let device =
            invocation("--emit=link -C opt-level=3 -C lto=fat -Clinker-plugin-lto -C incremental=/i")
                .device_arguments();
        let arguments: Vec<_> = device.iter().map(String::as_str).collect();
        for kept in ["-Copt-level=3", "-Cincremental=/i/omp", "--out-dir=/t/app-1.omp/"] {
            assert!(arguments.contains(&kept), "{kept}");
        }
        for dropped in ["--emit=link", "-Clto=fat", "-Clinker-plugin-lto", "-Cincremental=/i", "--out-dir=/t"]
        {
            assert!(!arguments.contains(&dropped), "{dropped}");
        }
    }

    #[test]
    fn coverage_leaves_the_device_pass_but_its_mangling_stays() {
        for (options, is_v0) in [
            ("-C instrument_coverage", true),
            ("--codegen=instrument-coverage=yes", true),
            ("-Cinstrument-coverage=off", false),
        ] {
            let arguments = invocation(options).device_arguments().join(" ");
            assert_eq!(
                (arguments.contains("coverage"), arguments.contains("version=v0")),
                (false, is_v0),
                "{options}"
            );
        }
    }

    #[test]
    fn debug_assertions_make_a_dev_build() {
        assert_eq!(invocation("").profile(), Profile::Dev);
        assert_eq!(invocation("-C opt-level=2 -C debug-assertions=on").profile(), Profile::Dev);
        assert_eq!(invocation("-C opt-level=3").profile(), Profile::Release);
    }
}
