//! PTX from elsewhere, and cuBLAS, on our data.

use libloading::Library;
use omp::{cuda::PtxKernel, prelude::*};
use std::{ffi::c_void, ptr::null_mut};

pub const TESTS: &[crate::Test] = &[
    ("foreign::ptx_runs_under_our_mapping", ptx_runs_under_our_mapping),
    (
        "foreign::wrong_arguments_are_refused_by_the_kernels_name",
        wrong_arguments_are_refused_by_the_kernels_name,
    ),
    ("foreign::cublas_writes_mapped_data", cublas_writes_mapped_data),
];

const PTX: &str = include_str!("kernels.ptx");

#[target(nowait)]
fn raise(x: &mut [f32]) {
    #[teams_distribute_parallel_for]
    for v in x {
        *v += 1.0;
    }
}

fn ptx_runs_under_our_mapping() {
    let scale = PtxKernel::load(PTX, " scale ").unwrap();
    let (mut a, mut c) = (Mapped::new(vec![1.0_f32; 100]), vec![-1.0_f32; 101]);
    raise(&mut a);
    // SAFETY: `c` is as long as `a`.
    let (outcome, counters) = omp::count(|| unsafe {
        scale.call().slice(&a).value(3.0_f32).pointer_mut(&mut c).launch([2, 1, 1], [64, 1, 1], 0)
    });
    assert_eq!((outcome, &c[98..]), (Ok(()), &[6.0, 6.0, -1.0][..]));
    assert_eq!((counters.bytes_to_device, counters.bytes_from_device), (404, 404));
    // SAFETY: the kernel writes as many elements of `a` as the slice has, which is two.
    unsafe {
        scale.call().slice(&c[99..]).value(0.5_f32).pointer_mut(&mut a).launch([1, 1, 1], [2, 1, 1], 0)
    }
    .unwrap();
    raise(&mut a);
    assert_eq!(a[..3], [4.0, 0.5, 3.0]);
}

fn wrong_arguments_are_refused_by_the_kernels_name() {
    let (scale, mut c) = (PtxKernel::load(PTX, "scale").unwrap(), [7.0_f32; 4]);
    // SAFETY: none of them is launched.
    let outcomes = unsafe {
        [
            scale.call().pointer(&[1.0_f32]).value(3.0_f32).pointer_mut(&mut c).launch([1; 3], [1; 3], 0),
            scale.call().slice(&[1.0_f32]).value(3.0_f64).pointer_mut(&mut c).launch([1; 3], [1; 3], 0),
            scale.call().slice(&[1.0_f32]).value(3.0_f32).pointer_mut(&mut c).launch([1; 3], [4096, 1, 1], 0),
        ]
    };
    for (outcome, reason) in outcomes.into_iter().zip(["was given 3", "[8, 8, 8, 8]", "cuLaunchKernel"]) {
        let message = outcome.unwrap_err().to_string();
        assert!(
            message.contains("kernel scale (tests/gpu/foreign.rs:") && message.contains(reason),
            "{message}"
        );
    }
    assert_eq!(c, [7.0; 4]);
    assert!(PtxKernel::load(PTX, "scael").err().unwrap().to_string().contains(r#"["scale", "add_late"]"#));
    assert!(
        PtxKernel::load(&PTX.replace("mul.rn", "mull"), "scale")
            .err()
            .unwrap()
            .to_string()
            .contains("loading kernel `scale`")
    );
}

fn cublas_writes_mapped_data() {
    let mut x = Mapped::new(vec![1.0_f32; 1 << 20]);
    raise(&mut x);
    // SAFETY: the types are those in cublas_api.h, the context is current once the data has been lent, and a new
    // handle works on the default stream.
    let statuses = unsafe {
        let library = Box::leak(Box::new(
            Library::new("libcublas.so.13").or_else(|_| Library::new("libcublas.so.12")).unwrap(),
        ));
        let create = library.get::<unsafe extern "C" fn(*mut *mut c_void) -> i32>("cublasCreate_v2").unwrap();
        let scale = library
            .get::<unsafe extern "C" fn(*mut c_void, i32, *const f32, *mut f32, i32) -> i32>("cublasSscal_v2")
            .unwrap();
        let mut handle = null_mut();
        x.write_on_stream(null_mut::<c_void>(), |x| [create(&mut handle), scale(handle, 1 << 20, &5.0, x, 1)])
    };
    raise(&mut x);
    assert!(statuses == Ok([0, 0]) && x.iter().all(|&v| v == 11.0));
}
