//! The hip plugin, against the real library on a machine with no AMD GPU, and against a test double.
//!
//! `OMP_ARCH=gfx90a cargo test --features hip --test hip`

use omp::{Device, ErrorKind, prelude::*};
use std::{env, path::Path, process::Command, sync::Once};

/// Runs `scenario` in a process of its own, and returns what it and the double printed.
fn output_of(variables: &[(&str, &str)], scenario: fn()) -> String {
    if env::var_os("IS_SCENARIO").is_some() {
        scenario();
        println!("the scenario ended");
        std::process::exit(0);
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]).env("IS_SCENARIO", "1");
    let output = command
        .envs([("CUDA_VISIBLE_DEVICES", ""), ("OMP_DEFAULT_DEVICE", "")])
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

fn on_the_double(arch: &str, scenario: fn()) -> String {
    on_the_double_with(&[("DOUBLE_ARCH", arch)], scenario)
}

fn on_the_double_with(variables: &[(&str, &str)], scenario: fn()) -> String {
    static BUILD: Once = Once::new();
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libhip_double.so");
    if env::var_os("IS_SCENARIO").is_none() {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hip/double/lib.rs");
        BUILD.call_once(|| {
            assert!(
                Command::new("rustc")
                    .args(["--edition=2021", "--crate-type=cdylib", source, "-o"])
                    .arg(&library)
                    .status()
                    .unwrap()
                    .success()
            )
        });
    }
    let usual = [
        ("LD_PRELOAD", library.to_str().unwrap()),
        ("DOUBLE_ARCH", "gfx90a"),
        ("DOUBLE_VERSION", "60443482"),
        ("OMP_TARGET_OFFLOAD", "mandatory"),
    ];
    let log = output_of(&[&usual, variables].concat(), scenario);
    assert!(log.contains("the scenario ended"), "{log}");
    log
}

#[target(fallible, device(device))]
fn raise(device: usize, x: &mut [u32], teams: u32) {
    #[teams_distribute_parallel_for(num_teams(teams), num_threads(96))]
    for v in x {
        *v += 1;
    }
}

#[test]
fn with_no_device_the_real_library_falls_back() {
    let scenario = || {
        let mut x = [1];
        println!("{:?} gave {x:?}", raise(0, &mut x, 1).map(|()| Device::current()));
    };
    let hidden =
        |offload| output_of(&[("HIP_VISIBLE_DEVICES", "-1"), ("OMP_TARGET_OFFLOAD", offload)], scenario);
    assert!(hidden("default").contains("Ok(host) gave [2]"));
    assert!(hidden("mandatory").contains("the HIP runtime sees no GPU"));
}

#[test]
fn devices_describe_themselves_and_data_goes_round() {
    let log = on_the_double("gfx90a:sramecc+:xnack-", || {
        let (device, data) = (Device::current(), Vec::from_iter(0..1000_u32));
        let properties = device.properties();
        assert_eq!(
            (device.to_string(), omp::num_devices(), &*properties.model, &*properties.arch),
            ("hip:0".into(), 2, "double", "gfx90a")
        );
        assert_eq!(
            (properties.warp_size, properties.processors, properties.max_threads, properties.team_memory),
            (64, 7, 1024, 65536)
        );
        let mut x = Mapped::new(data.clone());
        raise(0, &mut x, 3).unwrap();
        let (outcome, counters) = omp::count(|| raise(1, &mut x, 3));
        assert_eq!((outcome, counters.bytes_between_devices), (Ok(()), 4000));
        // The double runs no code, so this is what went in.
        assert_eq!(x.into_inner(), data);
        assert_eq!(device.allocate::<u8>(1 << 30).err().unwrap().kind(), ErrorKind::OutOfMemory);
    });
    assert_eq!(log.matches("launch of 3 groups of 96").count(), 2, "{log}");
    assert!(log.contains("device 1 reaches device 0"), "{log}");
}

#[test]
fn a_generic_kernel_gets_a_wave_for_its_main_thread() {
    #[target(thread_limit(threads))]
    fn one_team(threads: u32) {}
    let log = on_the_double("gfx90a", || [33, 1024].into_iter().for_each(one_team));
    assert!(log.contains("launch of 1 groups of 97") && log.contains("launch of 1 groups of 1024"), "{log}");
}

#[test]
fn panics_and_faults_are_reported() {
    on_the_double("gfx90a", || {
        let mut x = [5; 4];
        // The double takes the number of teams as an order.
        assert_eq!(raise(0, &mut x, 13).unwrap_err().kind(), ErrorKind::Panic);
        assert_eq!(raise(0, &mut x, 1), Ok(()));
        let error = raise(0, &mut x, 700).unwrap_err();
        assert!(
            error.kind() == ErrorKind::DeviceLost && error.to_string().contains("kernel raise ("),
            "{error}"
        );
        assert_eq!((raise(0, &mut x, 1).unwrap_err().kind(), x), (ErrorKind::DeviceLost, [5; 4]));
    });
}

#[test]
fn a_gpu_that_the_build_has_no_code_for_falls_back() {
    let log = on_the_double_with(&[("DOUBLE_ARCH", "gfx906"), ("OMP_TARGET_OFFLOAD", "default")], || {
        let mut x = [0];
        assert_eq!((raise(0, &mut x, 1), x), (Ok(()), [1]));
    });
    assert!(log.contains("(gfx906) cannot run any kernel") && !log.contains("OMP_ARCH"), "{log}");
    assert_eq!(log.matches("omp warning").count(), 1, "{log}");
}

#[test]
fn the_threads_device_is_left_as_it_was() {
    unsafe extern "C" {
        safe fn hipGetDevice(device: &mut i32) -> u32;
    }
    let log = on_the_double("gfx90a", || {
        let mut device = -1;
        raise(1, &mut [0], 1).unwrap();
        assert_eq!((hipGetDevice(&mut device), device), (0, 0));
    });
    assert!(log.contains("groups of 96 on device 1"), "{log}");
}

#[test]
fn nowait_regions_return_at_once_and_keep_their_order_and_failures() {
    #[target(nowait)]
    fn add(x: &[u32], y: &mut [u32], teams: u32) {
        #[teams_distribute_parallel_for(num_teams(teams))]
        for i in 0..y.len() {
            y[i] += x[i];
        }
    }
    let log = on_the_double("gfx90a", || {
        let [x, mut a, mut b] = [(); 3].map(|()| Mapped::new(vec![1; 4]));
        // The first two get a stream each, and the third must follow both.
        add(&x, &mut a, 2);
        add(&x, &mut b, 3);
        add(&a, &mut b, 4);
        println!("all have returned");
        assert_eq!(b[0], 1);
        add(&x, &mut a, 13);
        add(&a, &mut b, 1);
        assert_eq!(b.try_into_inner().unwrap_err().kind(), ErrorKind::Panic);
    });
    let at = |text| log.find(text).unwrap_or_else(|| panic!("no {text:?} in {log}"));
    let [returned, first, second, third] =
        ["all have returned", "of 2 groups", "of 3 groups", "of 4 groups"].map(at);
    assert!(returned < first.min(second) && first.max(second) < third, "{log}");
}

#[test]
fn large_copies_come_to_be_staged() {
    let log = on_the_double("gfx90a", || {
        let mut buffer = Device::current().allocate(9 << 20).unwrap();
        for round in 0..9_u8 {
            let data = Vec::from_iter((0..251).map(|byte| byte ^ round)).repeat(36_000);
            let mut back = vec![0; data.len()];
            buffer.write(round.into(), &data).and_then(|()| buffer.read(round.into(), &mut back)).unwrap();
            assert!(back == data);
        }
    });
    assert!(log.contains("a staged copy"), "{log}");
}

fn descend<const FRAME_BYTES: usize>(depth: usize) -> u8 {
    let frame = std::hint::black_box([depth as u8; FRAME_BYTES]);
    if depth == 0 { 0 } else { descend::<FRAME_BYTES>(depth - 1) ^ frame[depth] }
}

#[target(fallible)]
fn recurse<const FRAME_BYTES: usize>(depth: usize) -> u8 {
    descend::<FRAME_BYTES>(depth)
}

#[test]
fn stacks_that_do_not_fit_are_named() {
    let log = on_the_double("gfx90a", || {
        let error = recurse::<{ 40 << 10 }>(1).unwrap_err();
        assert_eq!(error.kind(), omp::ErrorKind::OutOfMemory);
        println!("{error}, and then {:?}", raise(0, &mut [1], 1));
    });
    assert!(log.contains("out of memory for a stack of ") && log.contains("and then Ok(())"), "{log}");
}

#[test]
fn a_stack_that_old_rocm_would_clamp_is_refused() {
    let scenario = || println!("{:?}", recurse::<{ 10 << 10 }>(1));
    let log = |version| on_the_double_with(&[("DOUBLE_VERSION", version)], scenario);
    let (old, new) = (log("60342134"), log("60443482"));
    assert!(old.contains("ROCm before 6.4 gives at most 16384") && !old.contains("launch of"), "{old}");
    assert!(new.contains("launch of") && new.contains("Ok("), "{new}");
}
