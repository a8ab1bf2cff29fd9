//! What logs and errors call variables, copies and kernels.

use omp_abi::Site;
use omp_device::kernel::Kernel;
use std::fmt;

/// A variable's name, with its section, and where it was declared or mapped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Label {
    pub(crate) name: &'static str,
    pub(crate) site: Site,
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` ({})", self.name, self.site)
    }
}

/// Why a copy is made.
#[derive(Clone, Copy)]
pub(crate) struct Cause {
    pub(crate) label: Label,
    /// The line that caused it.
    pub(crate) at: Site,
    /// What needs it, if no clause or call asked for it by name.
    pub(crate) implicit: Option<&'static str>,
    /// How many of its bytes are pointers, partial results and the like, and not the user's data.
    pub(crate) bookkeeping: usize,
}

impl Cause {
    pub(crate) fn new(label: Label, at: Site, implicit: Option<&'static str>) -> Cause {
        Cause { label, at, implicit, bookkeeping: 0 }
    }
}

/// Displays as `gemm<Complex<f64>> (src/gemm.rs:53:5)`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct KernelName {
    type_name: &'static str,
    pub(crate) site: Site,
}

impl KernelName {
    pub(crate) fn of(kernel: &Kernel) -> KernelName {
        KernelName { type_name: kernel.type_name, site: kernel.site }
    }

    /// For work that was compiled elsewhere.
    pub(crate) fn foreign(name: &'static str, site: Site) -> KernelName {
        KernelName { type_name: name, site }
    }

    /// The function that holds the kernel, with its generic arguments and without modules.
    pub(crate) fn function(&self) -> String {
        let mut name = String::new();
        let mut pieces = self.type_name.split("::").filter(|piece| *piece != "{{closure}}").peekable();
        while let Some(piece) = pieces.next() {
            name.push_str(piece);
            if pieces.peek().is_none() {
                break;
            }
            // What stands before `::` is a module or an outer function, unless it looks like a type.
            let start = name.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len();
            if start == name.len() || name[start..].starts_with(char::is_uppercase) {
                name.push_str("::");
            } else {
                name.truncate(start);
            }
        }
        name
    }
}

impl fmt::Display for KernelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kernel {} ({})", self.function(), self.site)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modules_and_closures_are_dropped() {
        for (type_name, function) in [
            ("app::gemm::gemm<num_complex::Complex<f64>>::{{closure}}", "gemm<Complex<f64>>"),
            ("app::Grid<f32>::step::{{closure}}::{{closure}}", "Grid<f32>::step"),
            ("<app::Grid as app::ops::Step>::step::{{closure}}", "<Grid as Step>::step"),
        ] {
            assert_eq!(KernelName { type_name, site: Site::caller() }.function(), function);
        }
    }
}
