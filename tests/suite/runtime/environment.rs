//! Environment variables, logs and profiles. Each test runs itself again in a process of its own.

use crate::{
    data::mapped::{raise, total},
    support::assert_mentions,
};
use omp::{Device, DeviceKind, prelude::*};
use std::{env, process::Command};

/// Runs `scenario` with `variables` set, and returns what it printed, to either stream. A test has one scenario.
pub fn output_of(variables: &[(&str, &str)], scenario: fn()) -> String {
    if env::var_os("IS_SCENARIO").is_some() {
        scenario();
        std::process::exit(0);
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    let output = command.env("IS_SCENARIO", "1").envs(variables.iter().copied()).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

/// The variables that choose the default device, unless that is the host, which maps nothing.
pub fn mapping_device() -> (String, [(&'static str, &'static str); 2]) {
    let is_host = env::var_os("IS_SCENARIO").is_none() && Device::current().kind() == DeviceKind::Host;
    let name: &str = if is_host { "sim:0" } else { Device::current().to_string().leak() };
    (name.into(), [("OMP_DEFAULT_DEVICE", name), ("OMP_TARGET_OFFLOAD", "default")])
}

#[test]
fn the_variables_choose_the_device() {
    let chosen = |offload, device, visible| {
        let variables = [
            ("OMP_TARGET_OFFLOAD", offload),
            ("OMP_DEFAULT_DEVICE", device),
            ("CUDA_VISIBLE_DEVICES", visible),
        ];
        output_of(&variables, || {
            println!("sum {} on {} of {}", total(&[1, 2]), Device::current(), omp::num_devices())
        })
    };
    assert_mentions(chosen("", "", ""), &["sum 3 on host of 0"]);
    assert_mentions(chosen(" Default", "0", ""), &["sum 3 on host of 0"]);
    assert_mentions(chosen("MANDATORY ", " Sim ", ""), &["sum 3 on sim:0 of 2"]);
    assert_mentions(chosen("mandatory", "host", "0"), &["sum 3 on host"]);
    assert_mentions(chosen("", "sim:1", ""), &["sum 3 on sim:1"]);
    assert_mentions(chosen("disabled", "sim", "0"), &["sum 3 on host of 0"]);
    assert_mentions(
        chosen("mandatory", "", ""),
        &["OMP_TARGET_OFFLOAD is `mandatory`, but no GPU can be used", "mapped.rs"],
    );
    assert_mentions(chosen("mandatory", "0", ""), &["OMP_TARGET_OFFLOAD is `mandatory`"]);
    assert_mentions(chosen("", "sim:2", ""), &["no device sim:2", "sim:0 to sim:1", "panicked"]);
    for (device, reason) in
        [("cuda:0", "there is no device cuda:0"), ("3", "no device 3: the choices are 0 (host)")]
    {
        assert_mentions(
            chosen("", device, ""),
            &["omp warning", "OMP_DEFAULT_DEVICE", reason, "sum 3 on host"],
        );
        assert_mentions(chosen("mandatory", device, ""), &["OMP_DEFAULT_DEVICE", "panicked"]);
    }
    assert_mentions(chosen("always", "", ""), &["OMP_TARGET_OFFLOAD is \"always\"", "`disabled`"]);
    assert!(!chosen("", "", "").contains("omp warning"));
}

#[test]
fn the_variables_bound_the_grid() {
    #[offload]
    fn scenario() {
        let mut seen = vec![[0; 2]; 5000];
        #[target_teams_distribute_parallel_for]
        for entry in &mut seen {
            *entry = [num_teams(), num_threads()];
        }
        #[target_teams_distribute_parallel_for(num_teams(3), thread_limit(9))]
        for entry in &mut seen[1..2] {
            *entry = [num_teams(), num_threads()];
        }
        #[target_teams_distribute_parallel_for]
        for entry in &mut seen[2..3] {
            *entry = [num_teams(), 0];
        }
        println!("grids {:?} and {} host threads", &seen[..3], Device::host().properties().processors);
    }
    let grids = |teams, threads| {
        let bounds =
            [("OMP_NUM_TEAMS", teams), ("OMP_TEAMS_THREAD_LIMIT", threads), ("OMP_NUM_THREADS", "3,2")];
        let log = output_of(&[bounds.as_slice(), &mapping_device().1].concat(), scenario);
        log[log.find("grids").expect(&log)..].to_owned()
    };
    assert_mentions(grids(" 2", "5 "), &["[[2, 5], [3, 9], [1, 0]] and 3 host threads"]);
    // Bounds that the device's own choice is within change nothing.
    let usual = grids("", "");
    assert_eq!([&grids("0", "0"), &grids("100000", "1000")], [&usual; 2]);
}

#[offload]
fn traffic() {
    let (mut kept, weights, scale) = (Mapped::new(vec![1; 100]), vec![2; 50], 3);
    let (m, n, mut matrix_c) = (4, 5, vec![0; 30]);
    #[target_data(map(to: weights))]
    {
        #[target_teams_distribute_parallel_for(map(from: matrix_c[0..m * n]), num_teams(2), num_threads(8))]
        for i in 0..m * n {
            matrix_c[i] += scale * weights[i] * kept[i];
        }
    }
    raise(&mut kept, 1);
    #[target(thread_limit(3))]
    {
        kept[1] = 5;
    }
    println!("{}", kept[7]);
}

#[test]
fn each_bit_of_the_mask_logs_its_own_lines() {
    let (device, variables) = mapping_device();
    let expected = [
        (
            "1",
            vec![
                format!("on {device}, in 1 argument"),
                "from(matrix_c[0..m * n]), 80 bytes\n".into(),
                "to(kept), 400 bytes (implicit)".into(),
                "firstprivate(scale), 4 bytes (implicit)".into(),
            ],
        ),
        (
            "0x02",
            vec![
                "`weights` (tests/suite/runtime/environment.rs:".into(),
                format!("is present on {device}: references 2"),
            ],
        ),
        (
            "4",
            vec![
                "Refs  Declaration".into(),
                "80          1     matrix_c[0..m * n] at tests/suite/runtime/environment.rs:".into(),
            ],
        ),
        (
            "0X8",
            vec![
                format!("new entry on {device}: 200 bytes for `weights`"),
                format!("removed entry on {device}: 400 bytes for `kept`"),
            ],
        ),
        (
            "16",
            vec![
                "1024 threads, in warps of".into(),
                "2 teams of 8 threads, SPMD mode".into(),
                "1 teams of 3 threads, generic mode".into(),
            ],
        ),
        (
            " 0x20 ",
            vec![
                format!("copy to {device}: 200 bytes of `weights`"),
                "(implicit: it is `from`, but the region may read it".into(),
                format!("copy from {device}: 4 bytes of `kept`"),
                "(implicit: the host uses it)".into(),
            ],
        ),
    ];
    let log = |mask| output_of(&[variables[0], variables[1], ("LIBOMPTARGET_INFO", mask)], traffic);
    for (mask, _) in &expected {
        let log = log(mask);
        for (bit, lines) in &expected {
            assert!(
                lines.iter().all(|line| log.contains(line)) == (bit == mask),
                "{lines:?} under {mask}:\n{log}"
            );
        }
    }
    let all = log("-1");
    assert!(
        expected.iter().flat_map(|(_, lines)| lines).all(|line| all.contains(line))
            && !log("0").contains("omp")
    );
}

#[test]
fn the_log_of_attached_rows_has_one_allocation_for_the_array() {
    #[offload]
    fn scenario() {
        let mut a = Mapped::new(vec![0; 640]);
        let mut rows: Vec<_> = a.chunks_mut(64).collect();
        #[target_teams_distribute_parallel_for]
        for row in &mut rows {
            row.iter_mut().for_each(|v| *v += 1);
        }
    }
    let (_, [device, offload]) = mapping_device();
    let log = output_of(&[device, offload, ("LIBOMPTARGET_INFO", "9")], scenario);
    let sizes = log
        .lines()
        .filter(|line| line.contains("new entry"))
        .map(|line| line.split_once(" bytes").unwrap().0.rsplit(' ').next());
    assert_eq!(
        Vec::from_iter(sizes.flatten()),
        ["2560", &(10 * size_of::<omp::ViewMut<i32>>()).to_string()],
        "{log}"
    );
    assert_eq!(log.matches("in 1 argument").count(), 1);
}

#[test]
fn a_device_failure_prints_the_table_whatever_the_mask() {
    #[target(map(from: c[0..m * n]), fallible)]
    fn overrun<T: Pod>(a: &[T], c: &mut [T], m: usize, n: usize) {
        #[teams_distribute_parallel_for]
        for i in 0..m * n {
            c[i] = a[i];
        }
    }
    let (device, variables) = mapping_device();
    let log = output_of(&variables, || {
        let zero = num_complex::Complex::new(0.0_f64, 0.0);
        assert!(overrun(&Mapped::new(vec![zero; 3]), &mut [zero; 9], 2, 2).is_err());
    });
    let rows = [
        "64          1     c[0..m * n] at tests/suite/runtime/environment.rs:",
        "48          2     a at tests/suite/runtime/environment.rs:",
    ];
    let failure = [
        "omp error: kernel overrun<Complex<f64>> (tests/suite/runtime/environment.rs:",
        &format!("failed on {device}: panicked at"),
    ];
    assert_mentions(log, &[rows, failure].concat());
}

#[test]
fn the_profile_is_a_trace_and_a_summary() {
    #[offload]
    fn scenario() {
        traffic();
        let text = [1_u8; 9];
        #[target(map(to: text[.."a\\b\"\t".len()]))]
        {
            assert_eq!(text[0], 1);
        }
    }
    let (device, [chosen, offload]) = mapping_device();
    let path = env::temp_dir().join(format!("omp profile {}.json", std::process::id()));
    let summary = output_of(&[chosen, offload, ("LIBOMPTARGET_PROFILE", path.to_str().unwrap())], scenario);
    let trace: serde_json::Value = serde_json::from_str(&std::fs::read_to_string(&path).unwrap()).unwrap();
    std::fs::remove_file(&path).unwrap();
    let spans =
        Vec::from_iter(trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X"));
    assert!(spans.iter().all(|span| span["ts"].is_f64()
        && span["dur"].is_f64()
        && span["pid"].is_u64()
        && span["tid"].is_u64()));
    let arguments = |name: &str| {
        &spans.iter().find(|span| span["name"] == name).unwrap_or_else(|| panic!("no {name}"))["args"]
    };
    assert_eq!(
        (&arguments("traffic")["teams"], &arguments(&format!("kept to {device}"))["bytes"]),
        (&2.into(), &400.into())
    );
    assert_eq!(arguments(&format!("kept from {device}"))["implicit"], true);
    assert_eq!(arguments(&format!(r#"text[.."a\\b\"\t".len()] to {device}"#))["implicit"], false);
    assert_mentions(
        summary,
        &[
            "Launches  Kernel",
            "1  raise at tests/suite/data/mapped.rs",
            "200  to      weights at",
            "4  from    kept at",
            "(implicit, for tests/suite/",
        ],
    );

    let unwritable = output_of(&[("LIBOMPTARGET_PROFILE", "/no/such/folder/trace.json")], scenario);
    assert_mentions(
        unwritable,
        &["LIBOMPTARGET_PROFILE is \"/no/such/folder/trace.json\", which cannot be written"],
    );
}
