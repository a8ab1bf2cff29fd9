//! cuBLAS, loaded at run time, as the rival.

use crate::blas::{Element, Shape};
use half::bf16;
use libloading::Library;
use num_complex::Complex64;
use num_traits::{One, Zero};
use std::{
    ffi::{c_int, c_void},
    ptr::null_mut,
};

/// An element's `cudaDataType`, and the `cublasComputeType_t` that goes with it. `CUBLAS_COMPUTE_32F` is true
/// single precision: it never uses TF32.
pub trait Typed: Element {
    const TYPES: [c_int; 2];
}

impl Typed for f32 {
    const TYPES: [c_int; 2] = [0, 68];
}
impl Typed for f64 {
    const TYPES: [c_int; 2] = [1, 70];
}
impl Typed for Complex64 {
    const TYPES: [c_int; 2] = [5, 70];
}
impl Typed for bf16 {
    const TYPES: [c_int; 2] = [14, 68];
}

type Pointer = *const c_void;
#[rustfmt::skip]
type GemmEx = unsafe extern "C" fn(
    Pointer, c_int, c_int, c_int, c_int, c_int,
    Pointer, Pointer, c_int, c_int, Pointer, c_int, c_int,
    Pointer, *mut c_void, c_int, c_int, c_int, c_int,
) -> c_int;

/// A handle on the GPU whose context is current. It lasts as long as the process.
pub struct Cublas {
    handle: Pointer,
    gemm: GemmEx,
    synchronize: unsafe extern "C" fn() -> c_int,
}

fn load(names: &[&str]) -> Result<&'static Library, String> {
    // SAFETY: these are NVIDIA's libraries, whose initialisers set up only their own state.
    let library = names.iter().find_map(|&name| unsafe { Library::new(name) }.ok());
    library
        .map(|library| &*Box::leak(Box::new(library)))
        .ok_or(format!("none of {names:?} is on the library path"))
}

impl Cublas {
    pub fn open() -> Result<Cublas, String> {
        let blas = load(&["libcublas.so.13", "libcublas.so.12"])?;
        let driver = load(&["libcuda.so.1"])?;
        let text = |error: libloading::Error| error.to_string();
        let mut handle = null_mut();
        // SAFETY: the types are those in cublas_api.h and cuda.h.
        unsafe {
            match blas
                .get::<unsafe extern "C" fn(*mut *mut c_void) -> c_int>("cublasCreate_v2")
                .map_err(text)?(&mut handle)
            {
                0 => Ok(Cublas {
                    handle,
                    gemm: *blas.get("cublasGemmEx").map_err(text)?,
                    synchronize: *driver.get("cuCtxSynchronize").map_err(text)?,
                }),
                status => Err(format!("cublasCreate failed with status {status}")),
            }
        }
    }

    /// `C = A B`, finished when it returns.
    ///
    /// # Safety
    /// The three are device addresses of matrices of this shape.
    pub unsafe fn gemm<T: Typed>(&self, shape: Shape, a: *const T, b: *const T, c: *mut T) {
        const AS_IT_IS: c_int = 0;
        const DEFAULT_ALGORITHM: c_int = -1;
        let Shape { m, n, k, lda, ldb, ldc } = shape;
        let [m, n, k, lda, ldb, ldc] =
            [m, n, k, lda, ldb, ldc].map(|length| c_int::try_from(length).unwrap());
        let ([kind, compute], one, zero) = (T::TYPES, T::Sum::one(), T::Sum::zero());
        // cuBLAS is column-major, so it is given the transposed product.
        // SAFETY: the caller gives device matrices of this shape, and the two scalars outlive the call, which waits.
        #[rustfmt::skip]
        let statuses = unsafe {[
            (self.gemm)(
                self.handle, AS_IT_IS, AS_IT_IS, n, m, k,
                (&raw const one).cast(), b.cast(), kind, ldb, a.cast(), kind, lda,
                (&raw const zero).cast(), c.cast(), kind, ldc, compute, DEFAULT_ALGORITHM,
            ),
            (self.synchronize)(),
        ]};
        assert_eq!(statuses, [0, 0], "cuBLAS failed");
    }
}
