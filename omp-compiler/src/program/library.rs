//! The rlibs that a program depends on, and the IR in them.

use crate::{
    diagnostic::{Context, Diagnostic},
    symbol,
};
use memmap2::Mmap;
use object::{
    Object, ObjectSection,
    read::archive::{ArchiveFile, ArchiveOffset},
};
use omp_abi::LIBRARY_PREFIX;
use std::{
    collections::HashMap,
    error::Error,
    fs::{self, File},
    path::{Path, PathBuf},
    sync::OnceLock,
};

/// The sysroot's crates that need no operating system. The rest supply only their instances of others' generics:
/// what a kernel reaches of std's own is reported by its name.
const PORTABLE: &[&str] = &["core", "alloc"];

/// Crates whose kernels and mapped types are all generic, and so are instantiated downstream. Every program links them,
/// and would be slower to build if their IR were searched, or had full debug information.
pub const UNMARKED: &[&str] = &["omp_device", "omp_runtime"];

pub struct Library {
    name: String,
    rlib: PathBuf,
    needs_system: bool,
    /// The whole crate's unoptimised IR, if it uses omp-offload.
    ir: Option<PathBuf>,
    /// Where in the archive each symbol is defined.
    index: OnceLock<HashMap<Vec<u8>, u64>>,
}

/// One module of IR.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unit {
    library: usize,
    /// The object file's offset in the archive, unless the library has IR of its own.
    member: Option<u64>,
}

#[derive(Default)]
pub struct Libraries(pub Vec<Library>);

impl Libraries {
    pub fn new(rlibs: &[PathBuf]) -> Libraries {
        Libraries(rlibs.iter().filter_map(|rlib| Library::new(rlib)).collect())
    }

    /// The IR of those that may have kernels or map types.
    pub fn marked_ir(&self) -> impl Iterator<Item = &Path> {
        let marked = self.0.iter().filter(|library| !UNMARKED.contains(&&*library.name));
        marked.filter_map(|library| library.ir.as_deref())
    }

    /// The module that defines `symbol`.
    pub fn find(&self, symbol: &str) -> Result<Option<Unit>, Diagnostic> {
        // Indexing an archive takes time, so those that the symbol names are tried first.
        let hint = if symbol.starts_with(LIBRARY_PREFIX) { "omp_device" } else { symbol };
        let (likely, rest): (Vec<_>, _) =
            self.0.iter().enumerate().partition(|(_, it)| hint.contains(&it.name));
        let path = symbol::demangle(symbol);
        let is_portable = path != symbol && !symbol::crate_of(&path).starts_with("std");
        for (number, library) in
            likely.into_iter().chain(rest).filter(|(_, it)| is_portable || !it.needs_system)
        {
            if let Some(&offset) = library.index()?.get(symbol.as_bytes()) {
                return Ok(Some(Unit { library: number, member: library.ir.is_none().then_some(offset) }));
            }
        }
        Ok(None)
    }

    /// `None` for an object that has none, such as one compiled from C.
    pub fn bitcode(&self, unit: Unit) -> Result<Option<Vec<u8>>, Diagnostic> {
        let Library { rlib, ir, .. } = &self.0[unit.library];
        match (unit.member, ir) {
            (Some(offset), _) => {
                member_bitcode(rlib, offset).context(format_args!("cannot read {}", rlib.display()))
            }
            (None, ir) => ir.as_deref().map(read).transpose(),
        }
    }

    /// Changes whenever omp-device, or something that it depends on, is rebuilt.
    pub fn device_stamp(&self) -> Vec<(&Path, Option<std::time::SystemTime>)> {
        let copies = self.0.iter().filter(|library| library.name == "omp_device");
        copies
            .map(|library| (&*library.rlib, fs::metadata(&library.rlib).and_then(|m| m.modified()).ok()))
            .collect()
    }
}

/// Where the device pass leaves the IR of the crate whose files are called `stem`.
pub fn device_ir(folder: &Path, stem: &str) -> PathBuf {
    folder.join(format!("{stem}.omp")).join(format!("{stem}.bc"))
}

pub fn read(path: &Path) -> Result<Vec<u8>, Diagnostic> {
    fs::read(path).context(format_args!("cannot read {}", path.display()))
}

impl Library {
    fn new(rlib: &Path) -> Option<Library> {
        let folder = rlib.parent()?;
        let stem = rlib.file_stem()?.to_str()?.strip_prefix("lib")?;
        let name = stem.split('-').next()?.to_owned();
        let in_sysroot = folder.ancestors().nth(2).is_some_and(|folder| folder.ends_with("rustlib"));
        // The dependencies of a procedural macro, and dylibs, are listed too.
        rlib.exists().then_some(())?;
        let needs_system = in_sysroot && !PORTABLE.contains(&name.as_str());
        let ir = Some(device_ir(folder, stem)).filter(|ir| ir.exists());
        Some(Library { name, rlib: rlib.into(), needs_system, ir, index: OnceLock::new() })
    }

    fn index(&self) -> Result<&HashMap<Vec<u8>, u64>, Diagnostic> {
        if let Some(index) = self.index.get() {
            return Ok(index);
        }
        let index = read_index(&self.rlib).context(format_args!("cannot read {}", self.rlib.display()))?;
        Ok(self.index.get_or_init(|| index))
    }
}

fn map(rlib: &Path) -> std::io::Result<Mmap> {
    // SAFETY: cargo has finished a crate's libraries before it links the crate. rustc maps them too.
    unsafe { Mmap::map(&File::open(rlib)?) }
}

fn read_index(rlib: &Path) -> Result<HashMap<Vec<u8>, u64>, Box<dyn Error>> {
    let file = map(rlib)?;
    let symbols = ArchiveFile::parse(&*file)?.symbols()?.into_iter().flatten();
    symbols.map(|symbol| Ok(symbol.map(|symbol| (symbol.name().to_vec(), symbol.offset().0))?)).collect()
}

fn member_bitcode(rlib: &Path, offset: u64) -> Result<Option<Vec<u8>>, Box<dyn Error>> {
    let file = map(rlib)?;
    let member = ArchiveFile::parse(&*file)?.member(ArchiveOffset(offset))?.data(&*file)?;
    // Under LTO the members are bitcode themselves.
    if member.starts_with(b"BC\xC0\xDE") {
        return Ok(Some(member.to_vec()));
    }
    let object = object::File::parse(member)?;
    Ok(object.section_by_name(".llvmbc").map(|section| section.data()).transpose()?.map(<[u8]>::to_vec))
}
