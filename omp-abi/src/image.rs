//! The device code that the compiler embeds in a binary.

use crate::{
    Mode, section,
    wire::{Wire, conversions, records},
};
use std::{ffi::CStr, sync::LazyLock};

/// One kernel, compiled for one architecture, as a module of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel<'a> {
    /// The same for every architecture, and equal to the host's id of the kernel.
    pub id: u128,
    /// The function that holds its directive, such as `app::gemm<f32>`.
    pub name: &'a str,
    /// Its directive's `file:line:column`.
    pub place: &'a str,
    /// The entry point's name in `code`.
    pub symbol: &'a CStr,
    /// Such as `sm_70`, `sm_90a`, `gfx942` or `sim`.
    pub arch: &'a str,
    /// Which of its forms for that architecture this is.
    pub variant: Variant,
    /// How its threads enter it.
    pub mode: Mode,
    /// What the threads besides the first do.
    pub workers: Workers,
    /// The size of its one argument.
    pub argument_bytes: u32,
    /// The alignment of its one argument.
    pub argument_align: u32,
    /// The most threads a team that registers were allocated for, if it was given a bound.
    pub max_threads: Option<u32>,
    /// All the team memory that it uses.
    pub team_bytes: u32,
    /// The part of `team_bytes` that the launch must ask for.
    pub dynamic_team_bytes: u32,
    /// Device memory that each team needs for the main thread's large locals.
    pub team_scratch_bytes: u32,
    /// The stack that each thread needs, where the driver cannot work it out; else 0.
    pub stack_bytes: u32,
    /// How many iterations of its loop a thread keeps in flight, if it is given that many.
    pub batch: u32,
    /// Whether its report needs an [`Output`](crate::Output).
    pub prints: bool,
    /// PTX text and a NUL; or a shared library, for an AMD GPU or the simulator.
    pub code: &'a [u8],
}

/// A form of a kernel's code. Every kernel has the plain one, and the launch chooses among those that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Variant {
    /// A team is a thread block.
    Plain,
    /// Several teams share a thread block, along its second dimension. A team's size is a power of two, from
    /// [`Variant::FEWEST_PACKED_THREADS`] up to [`Variant::MOST_PACKED_THREADS`].
    Packed,
    /// A thread takes a block of so many rows and columns of the loop's iterations, and runs their inner loops as one.
    /// A team has [`JAMMED_THREADS`](Variant::JAMMED_THREADS), and the loop is at least as large as all their blocks.
    Jammed([u8; 2]),
}

impl Variant {
    /// The most threads in a block of packed teams.
    pub const PACKED_THREADS: u32 = 128;
    /// The size of the smallest packed team.
    pub const FEWEST_PACKED_THREADS: u32 = 4;
    /// The size of the largest, which is a warp.
    pub const MOST_PACKED_THREADS: u32 = 32;
    /// The size of a jammed kernel's teams.
    pub const JAMMED_THREADS: u32 = 256;
}

/// What a kernel has the threads of a team do, besides the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workers {
    /// They run the same code: it is an SPMD kernel, or a generic one with little between its regions.
    RunAlong,
    /// They wait for the main thread's regions, in a state machine.
    Wait,
    /// Nothing: it is a generic kernel with no regions.
    Unused,
}

/// The linker section that holds the kernels, one [`Kernel::encode`] after another.
pub const SECTION: &str = "omp_images";

impl<'a> Kernel<'a> {
    /// Its code, if that is for an NVIDIA GPU.
    pub fn ptx(&self) -> Option<&'a CStr> {
        self.arch.starts_with("sm_").then(|| CStr::from_bytes_with_nul(self.code).ok())?
    }

    /// Appends the kernel's record to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.put(out);
    }
}

records! {
    Kernel<'a> {
        id variant mode workers argument_bytes argument_align max_threads team_bytes dynamic_team_bytes
        team_scratch_bytes stack_bytes batch prints name place symbol arch code
    }
}

conversions! {
    Variant as [u8; 4]: |it| match *it {
        Variant::Plain => [0; 4],
        Variant::Packed => [1, 0, 0, 0],
        Variant::Jammed([rows, columns]) => [2, rows, columns, 0],
    }, |[kind, rows, columns, _]| {
        [Variant::Plain, Variant::Packed, Variant::Jammed([rows, columns])].get(usize::from(kind)).copied()
    };
    Mode as bool: |it| (*it == Mode::Generic), |is_generic| Some(if is_generic { Mode::Generic } else { Mode::Spmd });
    Workers as u32: |it| (*it as u32),
        |number| [Workers::RunAlong, Workers::Wait, Workers::Unused].get(number as usize).copied();
    Option<u32> as u32: |it| it.unwrap_or(0), |number| Some((number != 0).then_some(number));
}

/// The kernels in a run of records, or `None` if it is damaged.
pub fn decode(mut bytes: &[u8]) -> Option<Vec<Kernel<'_>>> {
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| Kernel::take(&mut bytes))).collect()
}

/// Every kernel embedded in this binary. Empty if it was built without the rustc wrapper.
pub fn embedded() -> &'static [Kernel<'static>] {
    static KERNELS: LazyLock<Vec<Kernel<'static>>> = LazyLock::new(|| {
        decode(section!("omp_images", __start_omp_images, __stop_omp_images))
            .expect("the device code in this binary is damaged")
    });
    &KERNELS
}

#[cfg(test)]
mod tests {
    use super::*;

    const KERNEL: Kernel<'_> = Kernel {
        id: u128::MAX - 7,
        name: "app::gemm<f32>",
        place: "a.rs:1:2",
        symbol: c"gemm",
        arch: "sm_90a",
        variant: Variant::Jammed([8, 4]),
        mode: Mode::Generic,
        workers: Workers::Wait,
        argument_bytes: 72,
        argument_align: 8,
        max_threads: Some(256),
        team_bytes: 50_000,
        dynamic_team_bytes: 49_152,
        team_scratch_bytes: 3,
        stack_bytes: 4,
        batch: 2,
        prints: true,
        code: b".entry gemm\0",
    };

    #[test]
    fn records_round_trip() {
        let kernels = [KERNEL, Kernel { mode: Mode::Spmd, max_threads: None, ..KERNEL }];
        let mut bytes = Vec::new();
        kernels.iter().for_each(|kernel| kernel.encode(&mut bytes));
        assert_eq!(decode(&bytes).unwrap(), kernels);
    }

    #[test]
    fn a_record_cut_short_is_refused() {
        let mut bytes = Vec::new();
        KERNEL.encode(&mut bytes);
        assert!((1..bytes.len()).all(|len| decode(&bytes[..len]).is_none()));
    }

    #[test]
    fn a_binary_without_kernels_has_none() {
        assert!(embedded().is_empty());
    }
}
