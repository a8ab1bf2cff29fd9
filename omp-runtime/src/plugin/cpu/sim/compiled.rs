//! Runs the code that the passes have made for the architecture `sim`, with a header and a report as on a GPU.

use super::{Sim, Style, checker};
use crate::plugin::{
    Fault, KernelLaunch,
    cpu::{
        CpuLaunch, EntryPoint, intrinsics,
        memory::{POISON, RawBuffer},
    },
    gpu::{Flags, grid::Planner, images},
    lock,
};
use libloading::Library;
use omp_abi::{
    Header, MAX_THREADS, Output, Report,
    image::{self, Variant},
    sim,
};
use omp_device::kernel::Kernel;
use std::{alloc::Layout, collections::BTreeMap, error::Error, fs, io::Write, sync::Mutex};

/// A kernel that is loaded for the rest of the process.
pub(super) struct Compiled {
    image: &'static image::Kernel<'static>,
    entry: EntryPoint,
    /// The address of its one team's memory. Launches take turns with it.
    team_memory: Mutex<Option<usize>>,
}

impl Compiled {
    /// `None` if the kernel is to run as host code: in any other style, or because it holds PTX.
    pub(super) fn planner(sim: &Sim, kernel: &Kernel) -> Result<Option<Planner>, Fault> {
        if sim.style != Style::Compiled {
            return Ok(None);
        }
        let images = || image::embedded().iter().filter(|image| image.arch == sim::ARCH);
        if images().next().is_none() {
            return Err(Fault::Refused("OMP_SIM_STYLE is `compiled`, so build with OMP_ARCH=sim".into()));
        }
        let plain = images().find(|image| (image.id, image.variant) == (kernel.id, Variant::Plain));
        let Some(image) = plain else {
            return Ok(None);
        };
        images::check(image, kernel, &sim.properties).map_err(Fault::Refused)?;
        Ok(Some(Planner::new(images::variants(image), image.max_threads.unwrap_or(MAX_THREADS))))
    }

    /// The code for a launch, if it is not to run as host code.
    pub(super) fn find(sim: &Sim, launch: KernelLaunch) -> Result<Option<&'static Self>, Fault> {
        static LOADED: Mutex<BTreeMap<(u128, Variant), &Compiled>> = Mutex::new(BTreeMap::new());
        let Some(planner) = Compiled::planner(sim, launch.kernel)? else { return Ok(None) };
        let image = planner.image_for(&sim.properties, launch.work, launch.grid);
        let mut loaded = lock(&LOADED);
        if let Some(known) = loaded.get(&(image.id, image.variant)) {
            return Ok(Some(known));
        }
        let compiled = Compiled::load(image)
            .map_err(|error| Fault::Refused(format!("its code does not load: {error:?}")))?;
        Ok(Some(loaded.entry((image.id, image.variant)).or_insert(Box::leak(Box::new(compiled)))))
    }

    fn load(image: &'static image::Kernel<'static>) -> Result<Compiled, Box<dyn Error>> {
        // The code calls the C library for `fma` and the like, and a Rust program need not have that part loaded.
        #[cfg(target_os = "linux")]
        // SAFETY: the name ends in a NUL, and the library is the system's own.
        unsafe {
            libc::dlopen(c"libm.so.6".as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL)
        };
        // The system's loader reads only files.
        let path =
            std::env::temp_dir().join(format!("omp-{}-{:p}.so", std::process::id(), image.code.as_ptr()));
        fs::File::create_new(&path)?.write_all(image.code)?;
        // SAFETY: our compiler made the library, with no initialisers, and with these symbols of the types that omp-abi
        // gives. It is never closed.
        unsafe {
            let library = Library::new(&path);
            fs::remove_file(&path)?;
            let library = Box::leak(Box::new(library?));
            library.get::<*mut sim::Handler>(sim::HANDLER)?.write(intrinsics::handle);
            let team_memory = library.get::<*mut u8>(sim::TEAM_MEMORY).ok().map(|start| *start as usize);
            let entry = EntryPoint::Compiled(*library.get(sim::ENTRY)?);
            Ok(Compiled { image, entry, team_memory: Mutex::new(team_memory) })
        }
    }

    /// # Safety
    /// Nothing else uses the launch's argument.
    pub(super) unsafe fn run(&self, sim: &Sim, mut launch: CpuLaunch) -> Result<(), Fault> {
        let filled = |layout, byte| RawBuffer::filled(layout, byte).ok_or(Fault::OutOfMemory { free: 0 });
        let report = filled(Layout::new::<Report>(), 0)?;
        let flags = filled(Layout::new::<Flags>(), 0)?;
        let output = self.image.prints.then(|| filled(Layout::new::<Output>(), 0)).transpose()?;
        let scratch_bytes = self.image.team_scratch_bytes as usize * launch.grid.teams as usize;
        let scratch =
            filled(Layout::from_size_align(scratch_bytes, 256).expect("a product of two `u32`s"), POISON)?;
        let report = report.start().cast::<Report>();
        // SAFETY: all zeros is an empty report and an empty output, and the buffers outlive the launch. The caller
        // lends the argument, which starts with a header.
        unsafe {
            output.as_ref().inspect(|output| Report::attach_output(report, output.start().cast()));
            launch.argument.write(Header { report, flags: flags.start().cast(), scratch: scratch.start() });
        }
        launch.entry = self.entry;
        let team_memory = lock(&self.team_memory);
        checker::run(sim, &launch, || {
            // SAFETY: the variable has that size, no team is running, and the lock keeps other launches out.
            team_memory.inspect(|&start| unsafe {
                (start as *mut u8).write_bytes(POISON, self.image.team_bytes as usize)
            });
        });
        // SAFETY: every thread has ended.
        if let Some(panic) = unsafe { &mut *report }.take() {
            launch.fail(Fault::Panic(panic));
        }
        launch.finish()
    }
}
