//! `cargo omp`. It exits with 0 if all is well, with 1 if it found or met a fault, and with 2 for bad usage.

mod doctor;
mod init;
mod inspect;
mod project;

use clap::{Arg, Command, value_parser};
use std::{path::PathBuf, process::ExitCode};

fn command() -> Command {
    let path = |name| Arg::new(name).value_parser(value_parser!(PathBuf));
    let folder = path("FOLDER").default_value(".").help("In the crate or workspace");
    let binary = path("BINARY").required(true).help("A program, test or cdylib");
    let ptx = Arg::new("ptx")
        .long("ptx")
        .value_name("KERNEL")
        .help("Prints the PTX of the kernel with this number, name or line");
    let subcommands = [
        Command::new("init").about("Makes cargo build GPU code, and keeps your other settings").arg(&folder),
        Command::new("doctor").about("Checks toolchain, wrapper, driver and devices").arg(&folder),
        Command::new("inspect").about("Lists a binary's kernels").args([binary, ptx]),
    ];
    let omp = Command::new("omp")
        .about("OpenMP-style GPU offloading for Rust")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands(subcommands);
    Command::new("cargo").bin_name("cargo").subcommand_required(true).subcommand(omp)
}

fn main() -> ExitCode {
    let matches = command().get_matches();
    let (name, arguments) =
        matches.subcommand().and_then(|(_, omp)| omp.subcommand()).expect("both are required");
    let path = |name| arguments.get_one::<PathBuf>(name).expect("it is required or has a default");
    let outcome = match name {
        "init" => init::run(path("FOLDER")),
        "doctor" => doctor::run(path("FOLDER")),
        _ => inspect::run(path("BINARY"), arguments.get_one::<String>("ptx")),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}
