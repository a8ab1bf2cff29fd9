//! AMD's code objects: shared libraries, which the toolchain's own `rust-lld` links.

use crate::diagnostic::{Context, Diagnostic};
use object::{Object, ObjectSection, ObjectSymbol};
use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

pub struct Linker {
    pub lld: PathBuf,
    /// For its files.
    pub folder: PathBuf,
}

impl Linker {
    pub fn link(&self, object: &[u8]) -> Result<Vec<u8>, Diagnostic> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let input = self.folder.join(format!("amdgpu{}.o", COUNT.fetch_add(1, Ordering::Relaxed)));
        fs::write(&input, object).context(format_args!("cannot write {}", input.display()))?;
        let linked = run(&self.lld, &input);
        fs::remove_file(&input).context(format_args!("cannot remove {}", input.display()))?;
        linked
    }
}

fn run(lld: &Path, input: &Path) -> Result<Vec<u8>, Diagnostic> {
    let mut command = Command::new(lld);
    command.args(["-flavor", "gnu", "-shared", "--no-undefined", "-o", "-"]).arg(input);
    let output = command
        .output()
        .context(format_args!("cannot run {}, which links code for AMD GPUs", lld.display()))?;
    if !output.status.success() {
        return Err(Diagnostic::error("cannot link this kernel for an AMD GPU")
            .note(String::from_utf8_lossy(&output.stderr).trim_end()));
    }
    Ok(output.stdout)
}

/// What a code object tells the GPU of a kernel.
pub struct Descriptor {
    /// Not counting what the launch asks for.
    pub team_bytes: u32,
    /// With any hidden arguments, which follow the kernel's own.
    pub argument_bytes: u32,
    pub lanes: u32,
}

impl Descriptor {
    /// The layout is that of the kernel descriptor in LLVM's guide to the AMDGPU back end.
    pub fn read(code: &[u8], symbol: &str) -> Option<Descriptor> {
        const WAVE_32: u32 = 1 << 10;
        let file = object::File::parse(code).ok()?;
        let symbol = file.symbol_by_name(&format!("{symbol}.kd"))?;
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let word = |offset| {
            Some(u32::from_le_bytes(section.data_range(symbol.address() + offset, 4).ok()??.try_into().ok()?))
        };
        Some(Descriptor {
            team_bytes: word(0)?,
            argument_bytes: word(8)?,
            lanes: if word(56)? & WAVE_32 == 0 { 64 } else { 32 },
        })
    }
}
