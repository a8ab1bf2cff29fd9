//! A program with no regions has no GPU code of its own, and still gets the GPU.

mod driver;

use omp_runtime::{Device, DeviceKind, interop::PtxKernel, mapped::Mapped, num_devices};

fn foreign_ptx_runs() {
    const PTX: &str = ".version 8.0\n.target sm_70\n.address_size 64\n.visible .entry store_seven(.param .u64 to)\n\
        { .reg .u64 at; ld.param.u64 at, [to]; st.u32 [at], 7; ret; }";
    assert!(omp_abi::image::embedded().is_empty());
    assert!(Device::current().kind() == DeviceKind::Cuda && num_devices() >= 1);
    let (kernel, mut x) = (PtxKernel::load(PTX, "store_seven").unwrap(), Mapped::new(vec![1_u32, 2]));
    // SAFETY: the kernel writes one element.
    unsafe { kernel.call().pointer_mut(&mut x).launch([1; 3], [1; 3], 0) }.unwrap();
    assert_eq!(x, [7, 2]);
}

fn main() -> std::process::ExitCode {
    driver::main(&[driver::on_any_driver!(foreign_ptx_runs)])
}
