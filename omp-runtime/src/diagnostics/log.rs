//! Warnings, and the log that `LIBOMPTARGET_INFO` turns on.

use crate::{lock, settings};
use std::{
    collections::BTreeSet,
    sync::{LazyLock, Mutex},
};

static MASK: LazyLock<u32> = LazyLock::new(|| settings::get().map_or(0, |settings| settings.info));

/// The bits, which are LLVM's.
#[derive(Clone, Copy)]
pub(crate) enum Info {
    /// Each construct's variables.
    Arguments = 0x01,
    /// Hits on existing entries.
    Hits = 0x02,
    /// The table after each construct.
    Table = 0x04,
    /// Entries made and removed.
    Entries = 0x08,
    /// Devices' limits, and launches.
    Launches = 0x10,
    /// Copies.
    Copies = 0x20,
}

impl Info {
    #[inline]
    pub(crate) fn is_on(self) -> bool {
        *MASK & self as u32 != 0
    }
}

#[inline]
pub(crate) fn is_any_on() -> bool {
    *MASK != 0
}

/// Prints each different warning once.
pub(crate) fn warn(warning: String) {
    static WARNED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if lock(&WARNED).insert(warning.clone()) {
        eprintln!("omp warning: {warning}");
    }
}

/// Writes one line to standard error, if its bit is on.
macro_rules! info {
    ($bit:expr, $($format:tt)*) => {
        if $bit.is_on() {
            eprintln!("omp info: {}", format_args!($($format)*));
        }
    };
}
pub(crate) use info;
