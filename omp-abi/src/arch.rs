//! The architectures that kernels can be compiled for.

/// A processor to compile kernels for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Arch {
    /// Such as `sm_90a`.
    pub name: &'static str,
    /// What its code is written in.
    pub isa: Isa,
}

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isa {
    /// NVIDIA's.
    Ptx {
        /// Times ten.
        version: u32,
    },
    /// AMD's.
    Amdgcn {
        /// In a wave.
        lanes: u32,
    },
    /// The program's own, for the simulator.
    Host,
}

impl Arch {
    /// What kernels are built for without `OMP_ARCH`.
    pub const DEFAULT: Arch = Arch::ALL[0];
    /// All that `OMP_ARCH` can name.
    pub const ALL: [Arch; 16] = [
        Arch { name: "sm_70", isa: Isa::Ptx { version: 80 } },
        Arch { name: "sm_72", isa: Isa::Ptx { version: 80 } },
        Arch { name: "sm_75", isa: Isa::Ptx { version: 80 } },
        Arch { name: "sm_80", isa: Isa::Ptx { version: 80 } },
        Arch { name: "sm_86", isa: Isa::Ptx { version: 80 } },
        Arch { name: "sm_87", isa: Isa::Ptx { version: 80 } },
        Arch { name: "sm_89", isa: Isa::Ptx { version: 80 } },
        Arch { name: "sm_90", isa: Isa::Ptx { version: 80 } },
        Arch { name: "sm_90a", isa: Isa::Ptx { version: 80 } },
        Arch { name: "sm_100", isa: Isa::Ptx { version: 86 } },
        Arch { name: "sm_100a", isa: Isa::Ptx { version: 86 } },
        Arch { name: "sm_120", isa: Isa::Ptx { version: 87 } },
        Arch { name: "gfx90a", isa: Isa::Amdgcn { lanes: 64 } },
        Arch { name: "gfx942", isa: Isa::Amdgcn { lanes: 64 } },
        Arch { name: "gfx1100", isa: Isa::Amdgcn { lanes: 32 } },
        Arch { name: crate::sim::ARCH, isa: Isa::Host },
    ];

    /// Whether its teams can form clusters.
    pub fn has_clusters(self) -> bool {
        let number = self.name.strip_prefix("sm_").map(|rest| rest.trim_end_matches('a').parse());
        matches!(number, Some(Ok(90_u32..)))
    }
}
