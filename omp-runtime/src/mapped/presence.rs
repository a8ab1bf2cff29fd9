//! Finds data in a device's table by its host address.

use super::{Buf, Leaves};
use crate::{
    device::{Device, Failure},
    map::{HostSlice, Map},
    mapping::EntryRef,
};

impl Device {
    /// Whether a region on this device could read `data` without copying its elements: OpenMP's
    /// `omp_target_is_present`. On the host device everything is present.
    pub fn is_present<T: Map<M>, M>(self, data: &(impl Buf<T> + ?Sized)) -> bool {
        // SAFETY: `data` is borrowed until this returns.
        let mut leaves = unsafe { Leaves::All.under(HostSlice::of(data.view().raw().0)) }
            .map(|(leaf, _)| leaf.addresses());
        self.is_host()
            || leaves
                .all(|leaf| self.table().containing(&leaf).iter().any(|entry| entry.is_valid(self, &leaf)))
    }

    /// Finds `leaf`, which the caller has borrowed with a plain `&`, in the table.
    pub(crate) fn find_plain(self, leaf: HostSlice) -> Option<Result<EntryRef, Failure>> {
        let addresses = leaf.addresses();
        let entries = self.table().containing(&addresses);
        let mut references = entries.iter().filter_map(|entry| entry.acquire_plain(self, &addresses));
        // A slice that was cast from bytes may need more alignment than their copy happens to have.
        let is_aligned = |reference: &EntryRef| {
            reference.translate(leaf.address).is_multiple_of(leaf.shape.layout.align())
        };
        references.find(|reference| reference.as_ref().map_or(true, is_aligned))
    }
}
