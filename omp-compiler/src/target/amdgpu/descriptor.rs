//! The kernel descriptor in one of AMD's code objects.

use object::{Object, ObjectSection, ObjectSymbol};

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
