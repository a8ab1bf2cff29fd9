//! Launches a kernel that was compiled elsewhere, with our mapping and diagnostics.

use super::{current_gpu, parameters};
use crate::{
    Device, Error,
    construct::{Clause, Item, Region, Timing, target::Launch},
    diagnostics::KernelName,
    invalid,
    mapped::{Buf, BufMut},
    plugin::{
        Grid,
        cuda::foreign,
        gpu::driver::{Function, KernelCall},
    },
};
use bytemuck::Pod;
use omp_abi::Site;
use std::ffi::CString;

/// A kernel in a PTX module from rust-cuda, nvcc or any other compiler, loaded on one GPU.
///
/// ```no_run
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # use omp::cuda::PtxKernel;
/// // #[kernel] pub unsafe fn add(a: &[f32], scale: f32, c: *mut f32)
/// let add = PtxKernel::load(&std::fs::read_to_string("add.ptx")?, "add")?;
/// let (a, mut c) = (vec![1.0_f32; 256], vec![0.0_f32; 256]);
/// // SAFETY: the kernel writes one element of `c` for each thread.
/// unsafe { add.call().slice(&a).value(2.0_f32).pointer_mut(&mut c).launch([2, 1, 1], [128, 1, 1], 0)? };
/// # Ok(())
/// # }
/// ```
pub struct PtxKernel {
    device: Device,
    function: Function,
    name: &'static str,
    /// The size of each parameter.
    parameters: Vec<usize>,
}

impl PtxKernel {
    /// Compiles the kernel called `name` for the default device. It stays loaded as long as the process.
    pub fn load(ptx: &str, name: &str) -> Result<PtxKernel, Error> {
        let (name, entries) = (name.trim(), parameters::entries(ptx));
        let Some((_, parameters)) = entries.iter().find(|(entry, _)| entry == name) else {
            let names = Vec::from_iter(entries.iter().map(|(entry, _)| entry));
            return Err(invalid!("the PTX has no kernel `{name}`: its kernels are {names:?}"));
        };
        let parameters = parameters
            .clone()
            .ok_or_else(|| invalid!("kernel `{name}` has a parameter that is not plain data"))?;
        let text = |text: &str| {
            CString::new(text).map_err(|_| invalid!("the PTX of kernel `{name}` holds a NUL byte"))
        };
        let (device, cuda) = current_gpu(format_args!("the PTX kernel `{name}`"))?;
        let function = cuda.compile(&text(ptx.trim_end_matches('\0'))?, &text(name)?);
        let function =
            function.map_err(|fault| device.failure(format_args!("loading kernel `{name}`"), fault))?;
        Ok(PtxKernel { device, function, name: name.to_owned().leak(), parameters })
    }

    /// Starts a call, with no arguments yet.
    #[track_caller]
    pub fn call(&self) -> Call<'_> {
        let site = Site::caller();
        let launch = Launch::new(Region { device: self.device, site, timing: Timing::Wait }, site);
        Call { kernel: self, launch, site, arguments: Vec::new() }
    }
}

/// The arguments of one launch of a [`PtxKernel`]. Each buffer is mapped as in a region: it may be a slice, a `Vec`
/// or a `Mapped`. As in rust-cuda, a slice is two parameters, its address and its length.
#[must_use = "nothing runs until `launch`"]
pub struct Call<'a> {
    kernel: &'a PtxKernel,
    launch: Launch<'a>,
    site: Site,
    arguments: Vec<Vec<u8>>,
}

impl<'a> Call<'a> {
    /// What logs and errors call the next argument.
    #[track_caller]
    fn item(&self, clause: Clause) -> &'static Item {
        Item::interned(&format!("parameter {}", self.arguments.len()), Site::caller(), clause)
    }

    /// A parameter that is passed by value.
    pub fn value(mut self, value: impl Pod) -> Self {
        self.arguments.push(bytemuck::bytes_of(&value).to_vec());
        self
    }

    /// A `*const T`.
    #[track_caller]
    pub fn pointer<T: Pod>(mut self, data: &'a (impl Buf<T> + ?Sized)) -> Self {
        let address = self.launch.pods(self.item(Clause::To), data.view());
        self.value(address)
    }

    /// A `*mut T`. What the kernel leaves unwritten keeps its value.
    #[track_caller]
    pub fn pointer_mut<T: Pod>(mut self, data: &'a mut (impl BufMut<T> + ?Sized)) -> Self {
        let address = self.launch.pods(self.item(Clause::ToFrom), data.view_mut());
        self.value(address)
    }

    /// A `&[T]`.
    #[track_caller]
    pub fn slice<T: Pod>(self, data: &'a (impl Buf<T> + ?Sized)) -> Self {
        self.pointer(data).value(data.view().len())
    }

    /// A `&mut [T]`.
    #[track_caller]
    pub fn slice_mut<T: Pod>(self, data: &'a mut (impl BufMut<T> + ?Sized)) -> Self {
        let len = data.view().len();
        self.pointer_mut(data).value(len)
    }

    /// Runs `teams` of `threads` each, with so many bytes of dynamic team memory, and waits. It refuses arguments
    /// whose number or sizes are not the kernel's.
    ///
    /// # Safety
    /// The kernel must be sound to run on that grid with these arguments, and write only those given as mutable.
    pub unsafe fn launch(mut self, teams: [u32; 3], threads: [u32; 3], team_bytes: u32) -> Result<(), Error> {
        let PtxKernel { function, name, parameters, .. } = self.kernel;
        let name = KernelName::foreign(name, self.site);
        let sizes = Vec::from_iter(self.arguments.iter().map(Vec::len));
        if sizes != *parameters {
            let (wanted, given) = (parameters.len(), sizes.len());
            return Err(invalid!(
                "{name} has {wanted} parameters, of {parameters:?} bytes, but was given {given}, of {sizes:?}: a slice is an address and a length"
            ));
        }
        let [count, size] = [teams, threads].map(|sides| sides.into_iter().fold(1, u32::saturating_mul));
        let call = KernelCall { function: *function, blocks: teams, threads, dynamic_team_bytes: team_bytes };
        let mut pointers = Vec::from_iter(self.arguments.iter_mut().map(|bytes| bytes.as_mut_ptr().cast()));
        // SAFETY: the arguments have the parameters' sizes, and the caller ensures that the kernel is sound
        // to run with them on this grid.
        self.launch.run_foreign((name, Grid { teams: count, threads: size }), |queue| unsafe {
            foreign::launch(queue, call, &mut pointers)
        })
    }
}
