//! Compiled kernels from earlier builds, so that an edit costs only the kernels that it changes.

use crate::program::Partition;
use std::{
    fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher},
    io,
    path::{Path, PathBuf},
};

/// The one file that a kernel has in the cache, and what must be true of the kernel for the file to be valid.
pub struct Entry {
    path: PathBuf,
    fingerprint: [u8; 8],
}

impl Entry {
    /// `surroundings` is all that decides the kernel's code, apart from the program.
    pub fn new(folder: &Path, partition: &Partition<'_>, symbol: &str, surroundings: impl Hash) -> Entry {
        let mut fingerprint = DefaultHasher::new();
        surroundings.hash(&mut fingerprint);
        partition.hash_kernel(symbol, &mut fingerprint);
        let name = format!("{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(symbol));
        Entry { path: folder.join(name), fingerprint: fingerprint.finish().to_le_bytes() }
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        Some(fs::read(&self.path).ok()?.strip_prefix(&self.fingerprint)?.to_vec())
    }

    pub fn write(&self, records: &[u8]) -> io::Result<()> {
        // Other programs of the same build may be reading it.
        let draft = self.path.with_extension(std::process::id().to_string());
        fs::write(&draft, [&self.fingerprint, records].concat())?;
        fs::rename(draft, &self.path)
    }
}
