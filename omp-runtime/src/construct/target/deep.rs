//! Data with pointers in a launch.
//!
//! Every block that holds pointers, and every small buffer, goes into one pack, where the pointers are given
//! device addresses before it is sent in one copy. Pointers never come back: after the kernel they are compared
//! with what was sent, and only the bytes around them are copied.

use super::{
    Item, Launch, LaunchError,
    binding::{Temporary, Use},
    returned::{Copied, Holder},
};
use crate::{
    Error, ErrorKind,
    device::{Cause, Failure, Stream},
    diagnostics::log::{self, Info},
    layout::{HostSlice, Link, Node, Reach, Run, runs, walk},
    mapped::Residency,
    mapping::{Label, Mapping},
    plugin::Address,
};
use omp_abi::Site;
use omp_device::ownership::Access;
use std::{
    alloc::Layout,
    cell::Cell,
    mem::{self, MaybeUninit},
    ptr,
};

/// Larger buffers are worth a copy of their own, which spares the host one.
const MAX_PACKED_LEAF: usize = 64 << 10;

/// The most host memory that a thread keeps from one graph for its next.
const MAX_SPARE_BYTES: usize = 32 << 20;

/// A graph's host memory.
#[derive(Default)]
struct Memory {
    /// Parents come before their children.
    nodes: Vec<Node>,
    /// One for each node.
    locations: Vec<Location>,
    /// Has room for the pack.
    staging: Vec<MaybeUninit<u8>>,
}

thread_local! {
    /// Empty vectors from the last graph. In fresh ones, page faults take longer than the walk.
    static SPARE: Cell<Memory> = Cell::default();
}

#[derive(Clone, Copy)]
enum Location {
    /// At this address, by a binding, or on the host device as it is.
    Outside(Address),
    /// At this offset of the pack.
    Packed(usize),
    /// In the kernel's argument, whose bytes are here for now.
    Argument(usize),
}

/// One variable and all that it points to.
pub(super) struct Graph {
    item: &'static Item,
    memory: Memory,
    pub(super) pack: Option<Temporary>,
    layout: Layout,
    /// How much of the pack is pointer-free data.
    data_bytes: usize,
}

impl Launch<'_> {
    /// Given an `argument`, the root itself goes there.
    ///
    /// # Safety
    /// As for `place`; and `argument` holds a copy of the root.
    pub(super) unsafe fn place_graph(
        &mut self,
        item: &'static Item,
        root: HostSlice,
        residency: Option<&Residency>,
        access: Access,
        argument: Option<usize>,
    ) -> Result<Address, LaunchError> {
        let device = self.region.device;
        let memory = SPARE.try_with(Cell::take).unwrap_or_default();
        let mut graph = Graph { item, memory, pack: None, layout: Layout::new::<()>(), data_bytes: 0 };
        let Graph { memory: Memory { nodes, locations, staging }, layout, data_bytes, .. } = &mut graph;
        // SAFETY: the caller has borrowed the root.
        unsafe { walk((root, residency.and_then(Residency::erased)), access, Reach::All, nodes) };
        locations.extend(nodes.iter().map(|node| Location::Outside(node.block().address)));
        let mut pack = |block: HostSlice| {
            let (grown, offset) = layout.extend(block.layout()).expect("parts of the host's memory");
            *layout = grown;
            offset
        };

        for Run { indices, first, block } in runs(nodes) {
            let name = if first.name.is_empty() { item.name } else { first.name };
            if !first.name.is_empty() {
                log::info!(Info::Arguments, "    it captures {name}, {} bytes", block.bytes());
            }
            let (access, residency) = (first.access, first.residency());
            let used = Use { item, name, block, access, residency, is_lent: first.is_lent };
            // SAFETY: the block is borrowed with the root, but for any gaps, and the walk has found its residency.
            let found = unsafe {
                match first.link.strides().filter(|_| first.has_gaps) {
                    Some(strides) => Some(self.place_with_gaps(used, strides)?),
                    None => self.find(used)?,
                }
            };
            let (location, start): (fn(_) -> _, _) = match found {
                Some(address) => (Location::Outside, address),
                None if block.bytes() > MAX_PACKED_LEAF => (Location::Outside, self.place_temporary(used)?),
                None => {
                    *data_bytes += block.bytes();
                    (Location::Packed, pack(block))
                }
            };
            indices.for_each(|n| locations[n] = location(start + (nodes[n].block().address - block.address)));
        }
        for (n, node) in nodes.iter().enumerate() {
            let block = node.block();
            if let Some(twin) = node.twin {
                locations[n] = locations[twin];
            } else if !block.is_deep() || block.bytes() == 0 {
                continue;
            } else if !device.is_host() {
                locations[n] = argument
                    .filter(|_| n == 0)
                    .map_or_else(|| Location::Packed(pack(block)), Location::Argument);
            } else if let Some(residency) =
                node.residency().filter(|_| n == 0 || node.link.pointer.residency.is_some())
            {
                // A kernel on the host may dereference the `Mapped` itself, on many threads.
                // SAFETY: the block is borrowed with the root, and the walk has found its residency.
                unsafe {
                    residency.use_on_host(&[block], node.access, (self.site, Some("a region uses it")))
                }?;
            }
        }

        if item.present && *data_bytes != 0 {
            return Err(item.absent(device).into());
        }
        if layout.size() != 0 {
            staging.reserve_exact(layout.size() + layout.align());
            graph.pack = Some(Temporary::new(device, item.label(), root.address, *layout)?);
        }
        // SAFETY: every node is borrowed with the root, and the argument holds a copy of it.
        unsafe { graph.attach() };
        let address = graph.address(0);
        self.graphs.push(graph);
        Ok(address)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let Memory { nodes, locations, staging } = &mut self.memory;
        if nodes.capacity() * size_of::<(Node, Location)>() + staging.capacity() <= MAX_SPARE_BYTES {
            nodes.clear();
            locations.clear();
            _ = SPARE.try_with(|slot| slot.set(mem::take(&mut self.memory)));
        }
    }
}

impl Graph {
    /// Where the kernel finds node `n`.
    fn address(&self, n: usize) -> Address {
        match (self.memory.locations[n], &self.pack) {
            (Location::Packed(offset), Some(pack)) => pack.memory.address + offset,
            (Location::Outside(address), _) => address,
            _ => self.memory.nodes[n].block().address,
        }
    }

    /// The host's address for an offset of the pack.
    fn staged(&self, offset: usize) -> usize {
        self.memory.staging.as_ptr().expose_provenance().next_multiple_of(self.layout.align()) + offset
    }

    /// The pointers in `node`, each with the address that the kernel is given for it.
    fn links(&self, node: &Node) -> impl Iterator<Item = (Link, Address)> {
        node.children.clone().map(|child| (self.memory.nodes[child].link, self.address(child)))
    }

    /// The nodes, each with the host's address for its copy, if the pack or the argument has one.
    fn copies(&self) -> impl Iterator<Item = (&Node, Option<usize>)> {
        let copy = |location: &Location| match *location {
            Location::Outside(_) => None,
            Location::Packed(offset) => Some(self.staged(offset)),
            Location::Argument(copy) => Some(copy),
        };
        let all = self.memory.nodes.iter().zip(self.memory.locations.iter().map(copy));
        all.filter(|(node, _)| node.twin.is_none())
    }

    fn written(&self) -> impl Iterator<Item = (&Node, Option<usize>)> {
        self.copies().filter(|(node, _)| node.access == Access::Write)
    }

    /// Fills the staging, and gives every copied pointer its device address.
    ///
    /// # Safety
    /// Every node is still borrowed, and a root that is in the argument may be written there.
    unsafe fn attach(&mut self) {
        for (node, copy) in self.copies() {
            let (block, Some(copy)) = (node.block(), copy) else { continue };
            // SAFETY: the node is borrowed, and its copy has room for it. Each holder lies in the node.
            unsafe {
                ptr::copy_nonoverlapping(block.address as *const u8, copy as *mut u8, block.bytes());
                self.links(node)
                    .for_each(|(link, target)| link.attach(copy + (link.holder - block.address), target));
            }
        }
    }

    /// The nodes in its pack.
    pub(super) fn packed(&self) -> impl Iterator<Item = Copied<'_>> {
        let nodes = self.memory.nodes.iter().enumerate();
        let packed = nodes.filter(|&(n, node)| {
            matches!(self.memory.locations[n], Location::Packed(_)) && node.block().bytes() != 0
        });
        packed.map(|(n, node)| Copied {
            device: self.address(n),
            host: node.block().addresses(),
            by: Holder::Pack(node),
        })
    }

    pub(super) fn mapping(&self) -> Option<Mapping> {
        self.pack.as_ref().map(Temporary::mapping)
    }

    /// Whether the kernel may go on after the borrow ends, as far as the pack goes.
    pub(super) fn can_outlive(&self) -> bool {
        self.data_bytes == 0 && self.written().next().is_none()
    }

    fn cause(&self, at: Site, implicit: Option<&'static str>) -> Cause {
        Cause { label: self.item.label(), at, implicit, bookkeeping: self.layout.size() - self.data_bytes }
    }

    pub(super) fn upload(&self, stream: &mut Stream, at: Site) -> Result<(), Failure> {
        let Some(pack) = &self.pack else { return Ok(()) };
        let cause = self.cause(at, self.item.upload_reason());
        // SAFETY: both have the pack's layout.
        unsafe { stream.upload(pack.memory.address, self.staged(0) as *const u8, self.layout.size(), cause) }
    }

    /// Queues the pack's copy back, if the kernel could write any of it.
    pub(super) fn download(&self, stream: &mut Stream, at: Site) -> Result<(), Failure> {
        let (Some(pack), Some(_)) = (&self.pack, self.written().find_map(|(_, copy)| copy)) else {
            return Ok(());
        };
        let cause = self.cause(at, self.item.download_reason());
        // SAFETY: both have the pack's layout, and the staging lasts until the launch has waited.
        unsafe { stream.download(self.staged(0) as *mut u8, pack.memory.address, self.layout.size(), cause) }
    }

    /// Checks that the kernel, which is over, left every pointer and length as it was.
    pub(super) fn verify(&self, kernel: impl std::fmt::Display) -> Result<(), Error> {
        let describe = |link: Link, block: usize, target: Address| {
            let offset = link.holder - block + link.pointer.offset;
            (offset, link.pointer.kind, link.pointer.target, target, link.target.count)
        };
        let has_changed = |&(node, copy): &(&Node, Option<usize>)| {
            let (block, mut is_same) = (node.block(), true);
            let result = HostSlice { address: copy.unwrap_or(block.address), ..block };
            let mut before = self.links(node).map(|(link, target)| describe(link, block.address, target));
            let mut compare =
                |link| is_same &= before.next() == Some(describe(link, result.address, link.target.address));
            // SAFETY: the kernel left valid values, and the node's parent is unchanged.
            unsafe { result.for_each_link(&mut compare) };
            !is_same || before.next().is_some()
        };
        // On the host a changed pointer may have freed its target, so the first change ends the search.
        let Some((node, _)) = self.written().filter(|(node, _)| node.block().is_deep()).find(has_changed)
        else {
            return Ok(());
        };
        let label = if node.name.is_empty() {
            self.item.label()
        } else {
            Label { name: node.name, site: self.item.site }
        };
        Err(Error::new(
            ErrorKind::Panic,
            format_args!(
                "{kernel} changed a pointer or a length in {label}: a kernel may change only the elements that they lead to"
            ),
        ))
    }

    /// Copies what the kernel wrote in the pack to the host, but for the pointers. `verify` has passed.
    pub(super) fn deliver(&self) {
        for (node, copy) in self.written() {
            let (block, Some(copy)) = (node.block(), copy) else { continue };
            // SAFETY: the node is borrowed with `&mut`. With the host's own pointers put back, the kernel's bytes are a
            // valid value on the host.
            unsafe {
                self.links(node)
                    .for_each(|(link, target)| link.detach(copy + (link.holder - block.address), target));
                ptr::copy_nonoverlapping(copy as *const u8, block.address as *mut u8, block.bytes());
            }
        }
    }
}
