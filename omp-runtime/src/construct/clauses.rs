//! What a directive's clauses say.

use crate::{
    Error, ErrorKind,
    device::Device,
    diagnostics::{Info, Label, log, profile},
    invalid, lock,
    plugin::{Fault, Grid, Queue, Request, Work},
    settings,
};
use omp_abi::Site;
use omp_device::{
    cpu,
    kernel::Kernel,
    ownership::{Access, Part},
};
use std::{
    collections::HashMap,
    ops::{Bound, RangeBounds},
    sync::{LazyLock, Mutex},
};

/// Whether a region waits for its kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// It does.
    Wait,
    /// `nowait`
    Nowait,
}

/// A `target` or `target_data` construct that has been entered.
#[derive(Clone, Copy)]
pub struct Region {
    pub(crate) device: Device,
    pub(crate) site: Site,
    pub(crate) timing: Timing,
}

impl Region {
    /// `device` is `None` where an `if` clause is false.
    pub fn enter(site: Site, device: Option<Result<Device, Error>>, timing: Timing) -> Result<Region, Error> {
        profile::check()?;
        if cpu::current(|_| ()).is_some() {
            return Err(invalid!("the region at {site} is inside a kernel: regions do not nest"));
        }
        let device = device.unwrap_or_else(Device::try_host).map_err(|error| {
            Error::new(error.kind(), format_args!("the region at {site} has no device: {error}"))
        })?;
        Ok(Region { device, site, timing })
    }
}

/// How a variable came to be mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clause {
    /// By being used.
    Implicit,
    /// `map(to: ..)`
    To,
    /// `map(from: ..)`
    From,
    /// `map(tofrom: ..)`
    ToFrom,
    /// `map(alloc: ..)`
    Alloc,
}

/// One variable of a construct.
#[derive(Debug)]
pub struct Item {
    /// As written, with its section.
    pub name: &'static str,
    /// In its clause, or at its first use.
    pub site: Site,
    /// Its direction.
    pub clause: Clause,
    /// The `always` modifier.
    pub always: bool,
    /// The `present` modifier.
    pub present: bool,
}

impl Item {
    /// Stands for a variable that no directive names. Each name and line is stored once.
    pub(crate) fn interned(name: &str, site: Site, clause: Clause) -> &'static Item {
        static ITEMS: LazyLock<Mutex<HashMap<(&str, Site), &Item>>> = LazyLock::new(Mutex::default);
        let mut items = lock(&ITEMS);
        items.get(&(name, site)).copied().unwrap_or_else(|| {
            let item = Item { name: name.to_owned().leak(), site, clause, always: false, present: false };
            items.entry((item.name, site)).or_insert(Box::leak(Box::new(item)))
        })
    }
    pub(crate) fn label(&self) -> Label {
        Label { name: self.name, site: self.site }
    }

    /// Why it is uploaded, if no clause said that it should be.
    pub(crate) fn upload_reason(&self) -> Option<&'static str> {
        match self.clause {
            Clause::To | Clause::ToFrom => None,
            Clause::Implicit => Some("the region uses it"),
            Clause::From => Some("it is `from`, but the region may read it or leave some of it unwritten"),
            Clause::Alloc => Some("it is `alloc`, but the device lacks values that the region may read"),
        }
    }

    pub(crate) fn download_reason(&self) -> Option<&'static str> {
        (self.clause == Clause::Implicit).then_some("the region writes it")
    }

    #[inline]
    pub(crate) fn log(&self, access: Access, bytes: usize) {
        if !Info::Arguments.is_on() {
            return;
        }
        let direction = match (self.clause, access) {
            (Clause::To, _) | (Clause::Implicit, Access::Read) => "to",
            (Clause::ToFrom, _) | (Clause::Implicit, Access::Write) => "tofrom",
            (Clause::From, _) => "from",
            (Clause::Alloc, _) => "alloc",
        };
        self.log_as(direction, bytes);
    }

    pub(crate) fn log_as(&self, role: &str, bytes: usize) {
        let mark = if self.clause == Clause::Implicit { " (implicit)" } else { "" };
        log::info!(Info::Arguments, "  {role}({}), {bytes} bytes{mark}", self.name);
    }

    pub(crate) fn absent(&self, device: Device) -> Error {
        let message = format_args!(
            "{} is marked `present`, but {device} does not have its current values: keep it there with \
             `Mapped` or `target_data`, and call `update_to` after the host writes it",
            self.label()
        );
        Error::new(ErrorKind::NotPresent, message)
    }

    /// Checks an array section against its variable's length.
    pub(crate) fn section(&self, section: &impl RangeBounds<usize>, len: usize) -> Result<Part, Error> {
        let start = match section.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match section.end_bound() {
            Bound::Included(end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => len,
        };
        if start <= end && end <= len {
            return Ok(Part { start, end });
        }
        Err(invalid!("the section {} is {start}..{end}, but it must lie within 0..{len}", self.label()))
    }
}

/// The clauses that size a grid.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// `num_teams`
    pub num_teams: Option<i64>,
    /// `thread_limit`
    pub thread_limit: Option<i64>,
    /// `num_threads`
    pub num_threads: Option<i64>,
    /// The threads in `launch_bounds`.
    pub bound: Option<i64>,
}

impl Limits {
    pub(super) fn request(
        &self,
        work: Work,
        bytes: usize,
        device: Device,
        site: Site,
    ) -> Result<Request, Error> {
        let properties = device.properties();
        let exact = |clause: &str, value: i64, most: u32| match u32::try_from(value) {
            Ok(value @ 1..) if value <= most => Ok(value),
            _ => Err(invalid!("{clause} at {site} is {value}, but on {device} it must be from 1 to {most}")),
        };
        let most = properties.max_threads;
        let upper_bound = |clause, value: i64| exact(clause, value.min(most.into()), most);
        let teams =
            self.num_teams.map(|teams| exact("`num_teams`", teams, properties.max_teams)).transpose()?;
        let threads = [
            self.num_threads.map(|threads| exact("`num_threads`", threads, most)).transpose()?,
            self.thread_limit.map(|limit| upper_bound("`thread_limit`", limit)).transpose()?,
            self.bound.map(|bound| upper_bound("`launch_bounds`", bound)).transpose()?,
        ];
        Ok(Request { work, teams, threads: threads.into_iter().flatten().min(), bytes })
    }

    /// The grid that the device picks, within the environment's upper bounds where no clause overrides them.
    pub(super) fn plan(
        &self,
        queue: &mut dyn Queue,
        kernel: &Kernel,
        request: Request,
    ) -> Result<Grid, Fault> {
        let mut grid = queue.plan(kernel, request)?;
        let Ok(settings) = settings::get() else { return Ok(grid) };
        if let (Some(most), None) = (settings.max_threads, self.thread_limit.or(self.bound))
            && grid.threads > most.get()
        {
            grid = queue.plan(kernel, Request { threads: Some(most.get()), ..request })?;
        }
        if let (Some(most), None) = (settings.max_teams, self.num_teams) {
            grid.teams = grid.teams.min(most.get());
        }
        Ok(grid)
    }
}
