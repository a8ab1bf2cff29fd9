//! The table as users see it, in logs and beside a failure.

use crate::{
    Error, ErrorKind,
    device::{Device, Failure},
    diagnostics::{Info, Label, log},
    plugin::{Address, Fault},
};
use omp_abi::Site;
use std::fmt::{self, Write};

/// One row of a device's mapping table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mapping {
    /// Where the data is on the host.
    pub host_address: usize,
    /// Where it is on the device; `None` until a region first needs it there.
    pub device_address: Option<usize>,
    /// Its size.
    pub bytes: usize,
    /// One for its owner, and one for each construct that is using it.
    pub references: u32,
    /// The variable and its section, such as `c[0..m * n]`.
    pub name: &'static str,
    /// Where it was mapped.
    pub site: Site,
}

/// Logs that `label` has been given memory on `device`.
#[inline]
pub(crate) fn log_new(device: Device, label: Label, bytes: usize, host: usize, address: Address) {
    log::info!(
        Info::Entries,
        "new entry on {device}: {bytes} bytes for {label}, host {host:#x}, device {address:#x}"
    );
}

/// Logs that it has given the memory back.
#[inline]
pub(crate) fn log_removed(device: Device, label: Label, bytes: usize) {
    log::info!(Info::Entries, "removed entry on {device}: {bytes} bytes for {label}");
}

/// Logs the table of `device`, and a kernel's `temporaries`, as they are at `moment`.
pub(crate) fn log_rows(device: Device, temporaries: Vec<Mapping>, moment: fmt::Arguments<'_>) {
    let table = render(device.mappings().into_iter().chain(temporaries).collect());
    eprint!("omp info: the table of {device} as {moment}:\n{table}");
}

/// The table as text. Of a long one, the largest rows.
fn render(mut rows: Vec<Mapping>) -> String {
    const MAX_ROWS: usize = 100;
    rows.sort_by_key(|row| std::cmp::Reverse(row.bytes));
    let omitted = rows.drain(rows.len().min(MAX_ROWS)..).count();
    rows.sort_by_key(|row| row.host_address);
    let mut text = String::from("Host                Device              Bytes       Refs  Declaration\n");
    for Mapping { host_address, device_address, bytes, references, name, site } in rows {
        let device = device_address.map_or("(not allocated)".into(), |address| format!("{address:#018x}"));
        _ = writeln!(
            text,
            "{host_address:#018x}  {device:<18}  {bytes:<10}  {references:<4}  {name} at {site}"
        );
    }
    if omitted != 0 {
        _ = writeln!(text, "and {omitted} smaller entries");
    }
    text
}

impl Failure {
    /// Prints the failure and the device's table, with the failed region's own `temporaries`.
    pub(crate) fn report(self, temporaries: Vec<Mapping>) -> Error {
        let Failure::Device(details) = &self else { return self.describe(&[]) };
        let mut rows = details.0.mappings();
        rows.extend(temporaries);
        let error = self.describe(&rows);
        eprint!("omp error: {error}\n{}", render(rows));
        error
    }

    /// `rows` are what holds the device's memory.
    pub(crate) fn describe(self, rows: &[Mapping]) -> Error {
        let (device, subject, fault) = match self {
            Failure::Device(details) => *details,
            Failure::User(error) => return *error,
        };
        let (kind, largest_users) = match fault {
            Fault::OutOfMemory { .. } | Fault::OutOfMemoryForStacks { .. } => {
                (ErrorKind::OutOfMemory, largest_users(rows))
            }
            Fault::Panic(_) => (ErrorKind::Panic, String::new()),
            Fault::Refused(_) => (ErrorKind::Refused, String::new()),
            Fault::Lost(_) => (ErrorKind::DeviceLost, String::new()),
        };
        Error::new(kind, format_args!("{subject} failed on {device}: {fault}{largest_users}"))
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        failure.report(Vec::new())
    }
}

/// The variables that hold the most memory.
fn largest_users(rows: &[Mapping]) -> String {
    const NAMED: usize = 3;
    let mut rows: Vec<_> = rows.iter().filter(|row| row.device_address.is_some()).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.bytes));
    let mut text = String::new();
    for row in rows.iter().take(NAMED) {
        _ = write!(text, ", {} holds {}", Label { name: row.name, site: row.site }, row.bytes);
    }
    if let Some(rest @ [_, ..]) = rows.get(NAMED..) {
        let bytes: usize = rest.iter().map(|row| row.bytes).sum();
        _ = write!(text, ", and {} more hold {bytes}", rest.len());
    }
    text
}
