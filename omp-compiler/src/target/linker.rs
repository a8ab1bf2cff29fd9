//! Links a kernel as a shared library, with the toolchain's own `rust-lld`. That is how HIP and the simulator load
//! code.

use crate::diagnostic::{Context, Diagnostic};
use std::{
    fs,
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

pub struct Linker {
    pub lld: PathBuf,
    /// For its files.
    pub folder: PathBuf,
}

impl Linker {
    pub fn link(&self, object: &[u8], flags: &[&str]) -> Result<Vec<u8>, Diagnostic> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let input = self.folder.join(format!("kernel{}.o", COUNT.fetch_add(1, Ordering::Relaxed)));
        fs::write(&input, object).context(format_args!("cannot write {}", input.display()))?;
        let output = Command::new(&self.lld)
            .args(["-flavor", "gnu", "-shared", "-o", "-"])
            .args(flags)
            .arg(&input)
            .output();
        fs::remove_file(&input).context(format_args!("cannot remove {}", input.display()))?;
        let output = output.context(format_args!("cannot run the linker {}", self.lld.display()))?;
        if !output.status.success() {
            return Err(Diagnostic::error("cannot link this kernel")
                .note(String::from_utf8_lossy(&output.stderr).trim_end()));
        }
        Ok(output.stdout)
    }
}
