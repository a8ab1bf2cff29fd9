//! Panics reach the host with their message and their place.

use crate::on_gpu;
use rust_on_device::{apply, try_apply};
use std::hint::black_box;

/// What `f` returns on the device, or the error's text.
pub fn outcome(f: impl Fn([usize; 3]) -> u64 + Copy + Send + Sync, input: [usize; 3]) -> Result<u64, String> {
    try_apply(f, &[input]).map(|results| results[0])
}

/// Asserts that the body panics for 7 with this text, at the line of the assertion, and returns for 0.
macro_rules! panics {
    ($message:expr, |$n:ident| $body:expr) => {{
        let f = |[$n, _, _]: [usize; 3]| {
            black_box($body);
            1
        };
        let (error, message) = (outcome(f, [7; 3]).unwrap_err(), $message);
        assert!(error.contains(&*message), "no {message:?} in {error:?}");
        assert!(error.contains(&format!("{}:{}:", file!(), line!())), "no line {} in {error:?}", line!());
        assert_eq!(outcome(f, [0; 3]), Ok(1));
    }};
}

/// A GPU formats arguments other than numbers and strings only in dev builds.
fn shown(text: &str) -> &str {
    if cfg!(debug_assertions) || !on_gpu() { text } else { "{}" }
}

#[test]
fn the_languages_own_checks() {
    panics!("index out of bounds: the len is 3 but the index is 7", |n| [1, 2, 3][n]);
    panics!("range end index 7 out of range for slice of length 3", |n| [1, 2, 3][..n].len());
    panics!("attempt to divide by zero", |n| 1 / (7 - n));
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "release builds do not check for overflow")]
fn overflow() {
    panics!("attempt to subtract with overflow", |n| 3 - n);
}

#[test]
fn plain_messages() {
    panics!("just {0} {name} text", |n| assert!(n == 0, "just {{0}} {{name}} text"));
    panics!("called `Option::unwrap()` on a `None` value", |n| [1].get(n).unwrap());
    panics!("no such row", |n| [1].get(n).expect("no such row"));
}

#[test]
fn numbers_and_strings() {
    panics!("odd: -7 is 3.5", |n| assert!(
        n == 0,
        "{}: {} is {}",
        ["even", "odd"][n % 2],
        -(n as i8),
        n as f32 / 2.0
    ));
}

#[test]
fn other_arguments() {
    panics!(format!("left: {}\n right: {}", shown("7"), shown("0")), |n| assert_eq!(n, 0));
    panics!(format!("bad {}!", shown("Some([7, 7])")), |n| assert!(n == 0, "bad {:?}!", Some([n; 2])));
}

#[test]
fn a_function_that_is_not_inlined() {
    #[inline(never)]
    #[track_caller]
    fn check(n: usize) -> usize {
        assert!(n < 5, "{n} is too many");
        n
    }
    panics!("7 is too many", |n| check(n));
}

#[test]
fn one_of_many_threads_is_reported() {
    let inputs: Vec<u64> = (0..10_000).collect();
    let error =
        try_apply(|n: u64| n.checked_sub(9_000).unwrap_or_else(|| panic!("<{n} {n}>")), &inputs).unwrap_err();
    let (first, second) = error
        .split(['<', '>'])
        .find_map(|part| part.split_once(' ').filter(|(a, _)| a.parse::<u64>().is_ok()))
        .unwrap();
    assert_eq!(first, second);
}

#[test]
fn deep_recursion_returns_or_panics_by_name() {
    fn depth(n: usize) -> u64 {
        if n == 0 { 0 } else { black_box(&depth(n - 1)) + 1 }
    }
    let deep = |[n, _, _]: [usize; 3]| depth(n);
    match outcome(deep, [2000; 3]) {
        Err(error) => assert!(
            on_gpu() && error.contains("stack overflow") && error.contains("OMP_DEVICE_STACKSIZE"),
            "{error}"
        ),
        Ok(found) => assert_eq!((found, on_gpu()), (2000, false)),
    }
    assert_eq!(outcome(deep, [50; 3]), Ok(50));
}

#[test]
#[cfg(target_os = "linux")]
fn endless_recursion_on_sim_is_explained() {
    fn deeper(n: u64) -> u64 {
        if n == u64::MAX { 0 } else { std::hint::black_box(deeper(n + 1)) ^ n }
    }
    // The program aborts, so it must be another.
    if std::env::var_os("RECURSE").is_some() {
        apply(deeper, &[0]);
    }
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["endless_recursion_on_sim", "--nocapture"])
        .envs([("RECURSE", "1"), ("OMP_DEFAULT_DEVICE", "sim"), ("OMP_SIM_STYLE", "nvidia")])
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(errors.contains("src/lib.rs:") && errors.contains("has overflowed its stack"), "{errors}");
}
