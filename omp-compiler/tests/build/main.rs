//! Builds small projects with cargo, and looks at the kernels in what comes out.

mod project;
mod toolchains;
mod user;

use project::{Project, checkout, target};
use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

const KERNELS: usize = 12;

/// An application, a library with kernels, and a plain library under that.
fn three_crates(name: &'static str) -> Project {
    let project = Project::new(name);
    let package = |name: &str| format!("[package]\nname = {name:?}\nedition = \"2024\"\n");
    let sdk = ["omp-abi", "omp-device"]
        .map(|name| format!("{name} = {{ path = {:?} }}\n", checkout().join(name)))
        .concat();
    let path = |alias: &str, folder: &str| {
        format!("{alias} = {{ path = {folder:?}, package = \"{name}_{alias}\" }}\n")
    };
    let library = path("library", "library");
    let targets = "[[bench]]\nname = \"bench\"\nharness = false\n";
    project.write(
        "Cargo.toml",
        &format!("{}{targets}[workspace]\n[dependencies]\n{sdk}{library}", package(name)),
    );
    project.write(
        "library/Cargo.toml",
        &format!("{}[dependencies]\n{sdk}{}", package(&format!("{name}_library")), path("plain", "../plain")),
    );
    project.write("plain/Cargo.toml", &package(&format!("{name}_plain")).replace("2024", "2018"));
    for file in ["src/main.rs", "examples/example.rs", "benches/bench.rs", "tests/test.rs"] {
        project.write(file, include_str!("fixture/app.rs"));
    }
    project.write("library/src/lib.rs", include_str!("fixture/library.rs"));
    project.write("plain/src/lib.rs", include_str!("fixture/plain.rs"));
    project
}

/// The PTX of each kernel that the application printed, by its heading.
fn kernels(stdout: &str) -> BTreeMap<&str, &str> {
    stdout.split("\n== ").skip(1).map(|entry| entry.split_once('\n').unwrap()).collect()
}

#[track_caller]
fn check(stdout: &str) {
    let kernels = kernels(stdout);
    assert_eq!(kernels.len(), KERNELS, "{:?}", kernels.keys());
    let code = |name: &str| kernels[&*format!("{name} sm_70 {}", name == "prints")];
    assert!(code("concrete").contains("1000003") && code("concrete").contains("77001"));
    assert!(code("generic_f32").contains("add.rn.f32") && code("generic_f64").contains("add.rn.f64"));
    assert!(
        code("own").contains("st.global") && code("own").contains("src/") && code("own").contains(".loc")
    );
    assert!(code("math").contains("fma.rn.f64") && code("prints").contains("atom."));
    assert_eq!(code("unrolled").matches("st.volatile").count(), 700);
    for name in ["barrier_here", "barrier_across_crates"] {
        assert_eq!(code(name).matches("barrier.sync").count(), 1, "{}", code(name));
    }
}

#[test]
fn every_kind_of_target_holds_its_kernels() {
    let project = three_crates("targets");
    for command in ["run", "run --example example", "test --test test -- --nocapture", "test --bench bench"] {
        check(&project.run(command, &[]));
    }
}

#[test]
fn a_release_build_hoists_bounds_checks() {
    let stdout = three_crates("release").run("run --release", &[]);
    check(&stdout);
    // A run of loads with no branch between them.
    let blocks = kernels(&stdout)["dot sm_70 false"].split("bra");
    assert!(blocks.map(|block| block.matches("ld.global").count()).any(|loads| loads >= 4));
}

#[test]
fn lto_abort_and_strip() {
    let project = three_crates("lto");
    check(&project.run(
        "run --release",
        &[("CARGO_PROFILE_RELEASE_LTO", "thin"), ("CARGO_PROFILE_RELEASE_STRIP", "true")],
    ));
    check(&project.run(
        "run --release",
        &[("CARGO_PROFILE_RELEASE_LTO", "fat"), ("CARGO_PROFILE_RELEASE_PANIC", "abort")],
    ));
}

#[test]
fn the_native_cpu_with_debug_information_and_a_chosen_linker_and_one_codegen_unit() {
    let variables = [
        ("RUSTFLAGS", "-C target-cpu=native -C linker=cc"),
        ("CARGO_PROFILE_RELEASE_DEBUG", "true"),
        ("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "1"),
    ];
    check(&three_crates("native").run("run --release", &variables));
}

#[test]
#[ignore = "needs the nightly toolchain"]
fn nightly_with_a_feature() {
    let project = three_crates("nightly");
    project.edit("src/main.rs", "use library", "#![feature(never_type)]\nuse library");
    check(&project.run("run", &[("RUSTUP_TOOLCHAIN", "nightly")]));
}

#[test]
fn a_cdylib_holds_its_kernels() {
    let project = three_crates("shared");
    project.edit(
        "library/Cargo.toml",
        "[dependencies]",
        "[lib]\ncrate-type = [\"cdylib\", \"rlib\"]\n[dependencies]",
    );
    check(&project.run("run", &[]));
    let path = files(&target().join("debug"))
        .into_iter()
        .find(|file| file.ends_with("libshared_library.so"))
        .unwrap();
    // SAFETY: the library is the fixture, and that is the function's signature.
    let is_embedded = unsafe {
        let library = libloading::Library::new(path).unwrap();
        library.get::<extern "C" fn() -> bool>("is_embedded").unwrap()()
    };
    assert!(is_embedded);
}

/// When each kernel in the cache was compiled.
fn cache() -> BTreeMap<PathBuf, SystemTime> {
    let cached = files(&target().join("debug/build"))
        .into_iter()
        .filter(|file| file.parent().unwrap().ends_with("omp-driver/cache"));
    cached.map(|file| (file.clone(), file.metadata().unwrap().modified().unwrap())).collect()
}

/// Every file under a folder. Where cargo puts which depends on its version.
fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[test]
fn an_edit_recompiles_just_the_kernels_that_it_touches() {
    let project = three_crates("edits");
    check(&project.run("run", &[]));
    let unchanged = project.cargo("build", &[]);
    assert!(!String::from_utf8_lossy(&unchanged.stderr).contains("Compiling"));

    for (file, from, to, kernel, compiled) in [
        ("src/main.rs", "// The end.", "assert_eq!(kernels.len().to_string(), \"12\");", "own", 0),
        ("src/main.rs", "55_001", "55002", "own", 1),
        ("library/src/lib.rs", "77_001", "77002", "concrete", 1),
        ("plain/src/lib.rs", "1_000_003", "1000033", "concrete", 1),
    ] {
        let before = cache();
        project.edit(file, from, to);
        let stdout = project.run("run", &[]);
        assert_eq!(kernels(&stdout)[&*format!("{kernel} sm_70 false")].contains(to), compiled > 0, "{to}");
        assert_eq!(
            cache().iter().filter(|&(path, time)| before.get(path) != Some(time)).count(),
            compiled,
            "{to}"
        );
    }
}

#[test]
fn changing_a_variable_rebuilds() {
    let project = three_crates("variables");
    check(&project.run("run", &[]));
    let stdout = project.run("run", &[("OMP_ARCH", " SM_90a , sm_80"), ("OMP_DUMP", "dump")]);
    assert_eq!(kernels(&stdout).len(), 2 * KERNELS);
    assert!(kernels(&stdout)["own sm_90a false"].contains(".target sm_90a"));
    let dumped = |extension| {
        fs::read_dir(project.root.join("dump"))
            .unwrap()
            .flatten()
            .filter(|file| file.path().extension().unwrap() == extension)
            .count()
    };
    assert_eq!([dumped("ptx"), dumped("ll")], [2 * KERNELS; 2]);

    let errors = String::from_utf8(project.cargo("build", &[("OMP_ARCH", "hopper")]).stderr).unwrap();
    assert!(
        errors.contains("error: unknown architecture `hopper` in OMP_ARCH") && errors.contains("sm_70, "),
        "{errors}"
    );
    check(&project.run("run", &[]));
}

#[test]
fn amd_code_objects_describe_what_the_runtime_expects() {
    let project = three_crates("amd");
    let stdout = project.run("run --release", &[("OMP_ARCH", "gfx90a,gfx942,gfx1100"), ("OMP_DUMP", "dump")]);
    // The one with inline PTX is left out.
    assert_eq!(kernels(&stdout).len(), 3 * (KERNELS - 1));
    // Each with its number in the ELF flags, and its wave size.
    for (arch, number, lanes) in [("gfx90a", 0x3f, 64), ("gfx942", 0x4c, 64), ("gfx1100", 0x41, 32)] {
        assert!(kernels(&stdout)[&*format!("team {arch} false")].starts_with("4096 bytes"));
        let paths = fs::read_dir(project.root.join("dump")).unwrap().map(|file| file.unwrap().path());
        let objects = paths.filter(|path| path.to_str().unwrap().ends_with(&format!("{arch}.hsaco")));
        let mut argument_sizes = Vec::new();
        for code in objects.map(|path| fs::read(path).unwrap()) {
            const SHARED_OBJECT: u8 = 3;
            const AMDGPU: u8 = 224;
            assert_eq!([code[16], code[18], code[48]], [SHARED_OBJECT, AMDGPU, number]);
            // The metadata is MessagePack, in which a small number is the one byte after its key.
            let number =
                |key: &[u8]| code[code.windows(key.len()).position(|it| it == key).unwrap() + key.len()];
            assert_eq!(number(b".wavefront_size"), lanes);
            argument_sizes.push(number(b"\xa5.size"));
        }
        // The header, and then a word, or for `dot` five.
        argument_sizes.sort_unstable();
        assert_eq!(argument_sizes, [&[32; KERNELS - 2][..], &[64]].concat());
    }
}

#[test]
fn rustcs_own_errors_come_once_and_features_stay_refused() {
    let project = three_crates("refused");
    project.edit("src/main.rs", "use library", "#![feature(never_type)]\nuse library");
    let errors = String::from_utf8(project.cargo("build", &[]).stderr).unwrap();
    assert_eq!(errors.matches("#![feature(never_type)]").count(), 1, "{errors}");
    assert!(errors.contains(&format!("could not compile `{}`", project.name)), "{errors}");
}
