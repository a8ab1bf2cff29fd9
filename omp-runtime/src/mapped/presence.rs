//! Finds data in a device's table by its host address.

use super::Buf;
use crate::{
    device::{Device, Failure},
    layout::{HostSlice, InnerMapped, demand, walk},
    mapping::EntryRef,
};
use omp_device::ownership::Access;

impl Device {
    /// Whether a region on this device could read `data` without copying its elements: OpenMP's
    /// `omp_target_is_present`. On the host device everything is present.
    pub fn is_present<T>(self, data: &(impl Buf<T> + ?Sized)) -> bool {
        let (root, mut nodes) = (HostSlice::of::<{ demand::MAPS }, T>(data.view().raw().0), Vec::new());
        // SAFETY: `data` is borrowed until this returns.
        unsafe { walk((root, None), Access::Read, InnerMapped::Include, &mut nodes) };
        let mut buffers = nodes.iter().filter(|node| node.is_buffer()).map(|node| node.slice().addresses());
        let is_current = |it| self.table().containing(&it).iter().any(|entry| entry.is_valid(self, &it));
        self.is_host() || buffers.all(is_current)
    }

    /// Finds `buffer`, which the caller has borrowed with a plain `&`, in the table.
    pub(crate) fn find_plain(self, buffer: HostSlice) -> Option<Result<EntryRef, Failure>> {
        let addresses = buffer.addresses();
        let entries = self.table().containing(&addresses);
        let mut references = entries.iter().filter_map(|entry| entry.acquire_plain(self, &addresses));
        // A slice that was cast from bytes may need more alignment than their copy happens to have.
        let is_aligned =
            |reference: &EntryRef| reference.translate(buffer.address).is_multiple_of(buffer.shape.align);
        references.find(|reference| reference.as_ref().map_or(true, is_aligned))
    }
}
