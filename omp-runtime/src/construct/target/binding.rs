//! Pointer-free data in a launch: where it is on the device, and the copies that it needs.

use super::{Clause, Item, Launch, LaunchError};
use crate::{
    device::{Allocation, Cause, Device, Failure, Stream},
    diagnostics::log,
    map::HostSlice,
    mapped::Residency,
    mapping::{self, EntryKind, EntryRef, Label, Mapping},
    plugin::Address,
};
use omp_abi::Site;
use omp_device::ownership::Access;
use std::{alloc::Layout, ops::Range, slice};

/// Device memory that lasts for one launch.
pub(super) struct Temporary {
    pub(super) memory: Allocation,
    device: Device,
    label: Label,
    host_address: usize,
    bytes: usize,
}

impl Temporary {
    pub(super) fn new(
        device: Device,
        label: Label,
        host: usize,
        layout: Layout,
    ) -> Result<Temporary, Failure> {
        let (memory, bytes) = (Allocation::new(device, layout, label)?, layout.size());
        mapping::log_new(device, label, bytes, host, memory.address);
        Ok(Temporary { memory, device, label, host_address: host, bytes })
    }

    pub(super) fn mapping(&self) -> Mapping {
        let Temporary { label: Label { name, site }, host_address, bytes, .. } = *self;
        Mapping { host_address, device_address: Some(self.memory.address), bytes, references: 1, name, site }
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        mapping::log_removed(self.device, self.label, self.bytes);
    }
}

pub(super) enum Place {
    /// In the entry of the `Mapped` that it was borrowed from.
    Mapped(EntryRef),
    /// In an entry that was found by its address.
    Found(EntryRef),
    Temporary(Temporary),
}

/// What the kernel does with the data.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Read,
    Write,
    /// Writes all of it, and reads none.
    Overwrite,
}

pub(super) struct Binding {
    pub(super) item: &'static Item,
    pub(super) addresses: Range<usize>,
    pub(super) role: Role,
    pub(super) place: Place,
    /// Whether it is a whole variable, whose old values need no dropping.
    pub(super) is_overwritable: bool,
    /// Whether it is the runtime's own, and not the user's.
    pub(super) is_bookkeeping: bool,
}

impl Binding {
    fn new(item: &'static Item, block: HostSlice, access: Access, place: Place) -> Binding {
        let role = if access == Access::Read { Role::Read } else { Role::Write };
        Binding {
            item,
            addresses: block.addresses(),
            role,
            place,
            is_overwritable: false,
            is_bookkeeping: false,
        }
    }

    pub(super) fn access(&self) -> Access {
        if self.role == Role::Read { Access::Read } else { Access::Write }
    }

    pub(super) fn entry_ref(&self) -> Option<&EntryRef> {
        match &self.place {
            Place::Mapped(reference) | Place::Found(reference) => Some(reference),
            Place::Temporary(_) => None,
        }
    }

    fn translate(&self, host: usize) -> Address {
        match &self.place {
            Place::Mapped(reference) | Place::Found(reference) => reference.translate(host),
            Place::Temporary(temporary) => temporary.memory.address + (host - self.addresses.start),
        }
    }

    pub(super) fn mapping(&self) -> Option<Mapping> {
        if let Place::Temporary(temporary) = &self.place { Some(temporary.mapping()) } else { None }
    }

    /// Whether a kernel may go on using it after the borrow ends.
    pub(super) fn can_outlive(&self) -> bool {
        matches!(&self.place, Place::Mapped(reference) if reference.entry.kind == EntryKind::Owned)
            && !self.item.always
    }

    pub(super) fn needs_upload(&self, device: Device) -> bool {
        self.role != Role::Overwrite
            && self.entry_ref().is_none_or(|reference| {
                !reference.was_current && !reference.entry.is_valid(device, &self.addresses)
            })
    }

    fn cause(&self, at: Site, implicit: Option<&'static str>) -> Cause {
        let bookkeeping = if self.is_bookkeeping { self.addresses.len() } else { 0 };
        Cause { label: self.item.label(), at, implicit, bookkeeping }
    }

    /// Gives the device the values that the kernel may read.
    #[inline]
    pub(super) fn upload(&self, stream: &mut Stream, at: Site) -> Result<(), Failure> {
        let start = self.addresses.start;
        match self.entry_ref() {
            _ if self.role == Role::Overwrite => Ok(()),
            // SAFETY: the host's bytes are borrowed, and the temporary is as large.
            None => unsafe {
                stream.upload(
                    self.translate(start),
                    start as *const u8,
                    self.addresses.len(),
                    self.cause(at, self.item.upload_reason()),
                )
            },
            Some(reference) => {
                if self.item.always && self.item.clause != Clause::From {
                    reference.refresh(&self.addresses, at)?;
                }
                if reference.was_current {
                    Ok(())
                } else {
                    reference.make_current(slice::from_ref(&self.addresses), (at, self.item.upload_reason()))
                }
            }
        }
    }

    /// Queues the copy back of a temporary.
    pub(super) fn download(&self, stream: &mut Stream, at: Site) -> Result<(), Failure> {
        if self.role == Role::Read || self.entry_ref().is_some() {
            return Ok(());
        }
        let (start, cause) = (self.addresses.start, self.cause(at, self.item.download_reason()));
        // SAFETY: the host's bytes are borrowed with `&mut` until the launch has waited.
        unsafe { stream.download(start as *mut u8, self.translate(start), self.addresses.len(), cause) }
    }
}

impl Launch<'_> {
    /// # Safety
    /// As for `place`. The block has bytes and no pointers.
    #[inline]
    pub(super) unsafe fn place_flat(
        &mut self,
        item: &'static Item,
        block: HostSlice,
        residency: Option<&Residency>,
        access: Access,
    ) -> Result<Address, LaunchError> {
        let is_overwritable = !block.shape.needs_drop;
        // Logs show the counts, so they take the long way.
        if !log::is_any_on()
            && let Some(entry) = residency.and_then(|residency| residency.flat(&block.addresses()))
            // SAFETY: the caller keeps the block, and so the entry's owner, borrowed until the launch ends.
            && let Some(reference) = unsafe { entry.borrow_current(self.region.device) }
        {
            let address = reference.translate(block.address);
            self.bindings.push(Binding {
                is_overwritable,
                ..Binding::new(item, block, access, Place::Mapped(reference))
            });
            return Ok(address);
        }
        let count = self.bindings.len();
        // SAFETY: the caller keeps this flat block borrowed until the launch ends, and `residency` is its own.
        let address = match unsafe { self.find(item, block, residency, access) }? {
            Some(address) => address,
            None => self.place_temporary(item, block, access)?,
        };
        if let Some(binding) = self.bindings.get_mut(count) {
            binding.is_overwritable = is_overwritable;
        }
        Ok(address)
    }

    pub(super) fn place_temporary(
        &mut self,
        item: &'static Item,
        block: HostSlice,
        access: Access,
    ) -> Result<Address, LaunchError> {
        let temporary = Temporary::new(self.region.device, item.label(), block.address, block.layout())?;
        let address = temporary.memory.address;
        self.bindings.push(Binding::new(item, block, access, Place::Temporary(temporary)));
        Ok(address)
    }

    /// Where `block` is, if it needs no new temporary. If it does, the host is current.
    ///
    /// # Safety
    /// As for `place_flat`.
    pub(super) unsafe fn find(
        &mut self,
        item: &'static Item,
        block: HostSlice,
        residency: Option<&Residency>,
        access: Access,
    ) -> Result<Option<Address>, LaunchError> {
        let (device, addresses) = (self.region.device, block.addresses());
        if let Some(Residency::Foreign) = residency {
            return self.admit_foreign(item, block.address).map(Some);
        }
        let entry = residency.filter(|_| !device.is_host()).and_then(|residency| residency.entry(block));
        if let Some(entry) = entry {
            // Rows of one array come one after another, and make one binding.
            if let Some(last) = self.bindings.last_mut()
                && let Place::Mapped(reference) = &last.place
                && std::ptr::eq(last.item, item)
                && std::sync::Arc::ptr_eq(&reference.entry, &entry)
                && (last.addresses.end, last.access()) == (addresses.start, access)
            {
                last.addresses.end = addresses.end;
                return Ok(Some(reference.translate(block.address)));
            }
            return Ok(Some(self.bind(Binding::new(
                item,
                block,
                access,
                Place::Mapped(entry.acquire(device, Some(item.name))?),
            ))));
        }
        if let Some(residency @ Residency::Flat(_)) =
            residency.filter(|residency| !residency.is_ready(access))
        {
            // SAFETY: the caller has borrowed these addresses as `access` says, and `residency` is theirs.
            unsafe {
                residency.use_on_host(
                    slice::from_ref(&addresses),
                    access,
                    (self.site, Some("a region uses it")),
                )
            }?;
        }
        if device.is_host() {
            return Ok(Some(block.address));
        }
        // A plain `&mut` could be written again before the entry heard of it, so only reads look further.
        if access == Access::Write {
            return Ok(None);
        }
        if let Some(reference) = device.find_plain(block) {
            return Ok(Some(self.bind(Binding::new(item, block, access, Place::Found(reference?)))));
        }
        // A graph may make any number of bindings, and variables come first.
        const SEARCHED: usize = 16;
        let contains = |other: &&Binding| {
            other.role == Role::Read
                && other.addresses.start <= addresses.start
                && addresses.end <= other.addresses.end
        };
        let alias =
            self.bindings.iter().take(SEARCHED).filter(|other| other.entry_ref().is_none()).find(contains);
        let alias = alias.map(|other| other.translate(block.address));
        Ok(alias.filter(|address| address.is_multiple_of(block.shape.layout.align())))
    }

    fn bind(&mut self, binding: Binding) -> Address {
        let address = binding.translate(binding.addresses.start);
        self.bindings.push(binding);
        address
    }
}
