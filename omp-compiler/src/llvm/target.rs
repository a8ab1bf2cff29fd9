//! Loading LLVM, and its code generators.

use super::{
    Module, c_string,
    sys::{self, Ref, llvm},
    take_buffer, take_message,
};
use std::{
    ffi::{CStr, CString},
    path::Path,
    ptr::{null, null_mut},
    sync::Once,
};

/// LLVM's process-wide options.
const OPTIONS: &[&CStr] = &[
    c"omp-driver",
    // rustc's debug information is valid, so the check that reading it would run is wasted time.
    c"-disable-auto-upgrade-debug-info",
    // A tile's loops must unroll fully for its accumulators to become registers.
    c"-unroll-threshold-aggressive=2000",
    // A loop's footprint is one local with hundreds of uses. It folds only if LLVM sees that its address stays private.
    c"-capture-tracking-max-uses-to-explore=4000",
];

/// Opens the shared library at `path`. It must come before any other use of this module.
pub fn load(path: &Path) -> Result<(), libloading::Error> {
    static SET_UP: Once = Once::new();
    sys::load(path)?;
    SET_UP.call_once(|| {
        let options: Vec<_> = OPTIONS.iter().map(|option| option.as_ptr()).collect();
        llvm!(ParseCommandLineOptions(options.len() as i32, options.as_ptr(), null()));
    });
    Ok(())
}

/// The major version of the LLVM that is loaded.
pub fn version() -> u32 {
    let mut major = 0;
    llvm!(GetVersion(&mut major, null_mut(), null_mut()));
    major
}

/// What a code generator writes.
#[derive(Clone, Copy)]
pub enum Output {
    Assembly,
    Object,
}

/// A code generator for one processor.
pub struct Machine {
    pub(super) raw: Ref,
    pub(super) triple: CString,
}

impl Machine {
    pub fn new(triple: &str, cpu: &str, features: &str) -> Result<Machine, String> {
        const AGGRESSIVE: u32 = 3;
        const POSITION_INDEPENDENT: u32 = 2;
        const DEFAULT: u32 = 0;
        let triple = c_string(triple);
        let cpu = c_string(cpu);
        let features = c_string(features);
        let (mut target, mut message) = (null_mut(), null_mut());
        if llvm!(GetTargetFromTriple(triple.as_ptr(), &mut target, &mut message)) != 0 {
            return Err(take_message(message));
        }

        let raw = llvm!(CreateTargetMachine(
            target,
            triple.as_ptr(),
            cpu.as_ptr(),
            features.as_ptr(),
            AGGRESSIVE,
            POSITION_INDEPENDENT,
            DEFAULT
        ));
        Ok(Machine { raw, triple })
    }

    pub fn emit(&self, module: &Module<'_>, output: Output) -> Result<Vec<u8>, String> {
        let (mut message, mut buffer) = (null_mut(), null_mut());
        match llvm!(TargetMachineEmitToMemoryBuffer(
            self.raw,
            module.raw,
            output as u32,
            &mut message,
            &mut buffer
        )) {
            0 => Ok(take_buffer(buffer)),
            _ => Err(take_message(message)),
        }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        llvm!(DisposeTargetMachine(self.raw));
    }
}
