//! Data with pointers in a launch.
//!
//! Every slice that holds pointers, and every small buffer, goes into one pack, where the pointers are given
//! device addresses before it is sent in one copy. Pointers never come back: after the kernel they are compared
//! with what was sent, and only the bytes around them are copied.

use super::{
    Item, Launch,
    binding::{Temporary, Use},
    returned::CopiedRange,
};
use crate::{
    Error, ErrorKind,
    device::{Failure, Stream},
    diagnostics::{Cause, Direction, Info, Label, log},
    layout::{HostSlice, InnerMapped, Link, Node, PointerKind, walk},
    mapped::Residency,
    plugin::Address,
};
use omp_abi::{Site, shape::Pointer};
use omp_device::ownership::Access;
use std::{
    alloc::Layout,
    cell::Cell,
    mem::{self, MaybeUninit},
    ptr,
};

/// Larger buffers are worth a copy of their own, which spares the host one.
const MAX_PACKED_BUFFER: usize = 64 << 10;

/// The most host memory that a thread keeps from one graph for its next.
const MAX_SPARE_BYTES: usize = 32 << 20;

/// A pointer as a kernel has it: where its container lies in its slice, which of the container's it is, and its address
/// and length.
type Given = (usize, *const Pointer, Address, usize);

/// A graph's host memory.
#[derive(Default)]
struct GraphMemory {
    /// Parents come before their children.
    nodes: Vec<Node>,
    /// One for each node.
    locations: Vec<Location>,
    /// What the kernel is given of the pointers in the nodes that it may write.
    given: Vec<Given>,
    /// Has room for the pack.
    staging: Vec<MaybeUninit<u8>>,
}

thread_local! {
    /// Empty vectors from the last graph. In fresh ones, page faults take longer than the walk.
    static SPARE: Cell<GraphMemory> = Cell::default();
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
    memory: GraphMemory,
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
        used: Use,
        argument: Option<usize>,
    ) -> Result<Address, Failure> {
        let Use { item, slice: root, residency, access, .. } = used;
        let device = self.region.device;
        let memory = SPARE.try_with(Cell::take).unwrap_or_default();
        let mut graph = Graph { item, memory, pack: None, layout: Layout::new::<()>(), data_bytes: 0 };
        let Graph { memory: GraphMemory { nodes, locations, staging, .. }, layout, data_bytes, .. } =
            &mut graph;
        // SAFETY: the caller has borrowed the root.
        unsafe { walk((root, residency.and_then(Residency::erased)), access, InnerMapped::Include, nodes) };
        for node in nodes.iter() {
            let (slice, is_root) = (node.slice(), locations.is_empty());
            // SAFETY: the node is borrowed with the root.
            locations.push(match unsafe { (node.original, self.place_node(item, node, access)?) } {
                (Some(original), _) => locations[original],
                (_, Some(address)) => Location::Outside(address),
                _ if let Some(argument) = argument.filter(|_| is_root) => Location::Argument(argument),
                _ => {
                    *data_bytes += if slice.is_deep() { 0 } else { slice.bytes() };
                    let (grown, offset) = layout.extend(slice.layout()).expect("parts of the host's memory");
                    *layout = grown;
                    Location::Packed(offset)
                }
            });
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

    /// Where the kernel finds a node, unless that is to be in the pack. `root_access` is the variable's.
    ///
    /// # Safety
    /// The node's slice is borrowed until the launch ends, but for any gaps.
    unsafe fn place_node(
        &mut self,
        item: &'static Item,
        node: &Node,
        root_access: Access,
    ) -> Result<Option<Address>, Failure> {
        let (slice, access, residency) = (node.slice(), node.access, node.residency());
        let used =
            Use { item, name: node.name_or(item.name), slice, access, residency, is_lent: node.is_lent };
        // SAFETY: the caller has borrowed the node, and the walk has found its residency.
        let use_on_host = |used| unsafe { self.use_on_host(used, "a region uses it") };
        if slice.bytes() == 0 || node.original.is_some() {
            return Ok(Some(slice.address));
        }
        if slice.is_deep() {
            let is_host = self.region.device.is_host();
            // A kernel on the host may dereference the `Mapped` itself, on many threads.
            if is_host && (node.link.is_root() || node.link.pointer.residency.is_some()) {
                use_on_host(used)?;
            }
            return Ok(is_host.then_some(slice.address));
        }
        // `Arc::get_mut` goes by the counts, which the host can change through `&`. So they are sent again.
        if node.link.pointer.kind == PointerKind::Counted && root_access == Access::Write {
            let counts = ptr::slice_from_raw_parts(slice.address as *const u8, slice.shape.header);
            use_on_host(Use { slice: HostSlice::buffer(counts), access: Access::Write, ..used })?;
        }

        if !node.name.is_empty() {
            log::info!(Info::Arguments, "    it captures {}, {} bytes", node.name, slice.bytes());
        }
        // SAFETY: the caller has borrowed the slice but for any gaps, and the walk has found its residency.
        unsafe {
            if let Some(strides) = node.link.strides().filter(|_| node.has_gaps) {
                return self.place_with_gaps(used, strides).map(Some);
            }
            match self.find(used)? {
                None if slice.bytes() > MAX_PACKED_BUFFER => self.place_temporary(used).map(Some),
                found => Ok(found),
            }
        }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let GraphMemory { nodes, locations, given, staging } = &mut self.memory;
        let records =
            nodes.capacity() * size_of::<(Node, Location)>() + given.capacity() * size_of::<Given>();
        if records + staging.capacity() <= MAX_SPARE_BYTES {
            nodes.clear();
            locations.clear();
            given.clear();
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
            _ => self.memory.nodes[n].slice().address,
        }
    }

    /// The host's address for an offset of the pack.
    fn staged(&self, offset: usize) -> usize {
        self.memory.staging.as_ptr().expose_provenance().next_multiple_of(self.layout.align()) + offset
    }

    /// Calls `visit` with each pointer in `node`, how far into the node its container lies, and where the kernel finds
    /// its target.
    ///
    /// # Safety
    /// The node is borrowed, and its pointers on the host are still those that the walk found.
    unsafe fn for_each_link(&self, node: &Node, mut visit: impl FnMut(Link, usize, Address)) {
        let children = node.children.clone().map(|n| (&self.memory.nodes[n], self.address(n)));
        let mut distances = children.flat_map(|(child, address)| {
            std::iter::repeat_n(address.wrapping_sub(child.slice().address), child.pointers)
        });
        // SAFETY: the caller keeps the node borrowed.
        unsafe {
            node.slice().for_each_link(&mut |link| {
                let distance = distances.next().expect("the walk has found this pointer");
                visit(link, link.base - node.slice().address, link.target.address.wrapping_add(distance));
            })
        }
    }

    /// The nodes, each with the host's address for its copy, if the pack or the argument has one.
    fn copies(&self) -> impl Iterator<Item = (&Node, Option<usize>)> {
        let copy = |location: &Location| match *location {
            Location::Outside(_) => None,
            Location::Packed(offset) => Some(self.staged(offset)),
            Location::Argument(copy) => Some(copy),
        };
        let all = self.memory.nodes.iter().zip(self.memory.locations.iter().map(copy));
        all.filter(|(node, _)| node.original.is_none())
    }

    fn written(&self) -> impl Iterator<Item = (&Node, Option<usize>)> {
        self.copies().filter(|(node, _)| node.access == Access::Write)
    }

    /// Fills the staging, gives every copied pointer its device address, and notes those that the kernel could change.
    ///
    /// # Safety
    /// Every node is still borrowed, and a root that is in the argument may be written there.
    unsafe fn attach(&mut self) {
        let mut given = mem::take(&mut self.memory.given);
        let affected = self.copies().filter(|(node, copy)| copy.is_some() || node.access == Access::Write);
        for (node, copy) in affected {
            let slice = node.slice();
            // SAFETY: the node is borrowed, and its copy has room for it. Each container lies in the node.
            unsafe {
                if let Some(copy) = copy {
                    ptr::copy_nonoverlapping(slice.address as *const u8, copy as *mut u8, slice.bytes());
                }
                self.for_each_link(node, |link, offset, target| {
                    copy.inspect(|copy| link.attach(copy + offset, target));
                    if node.access == Access::Write {
                        given.push((offset, link.pointer, target, link.target.count));
                    }
                });
            }
        }
        self.memory.given = given;
    }

    /// The nodes in its pack.
    pub(super) fn packed(&self) -> impl Iterator<Item = CopiedRange<'_>> {
        self.memory.nodes.iter().enumerate().filter_map(|(n, node)| {
            let is_packed = matches!(self.memory.locations[n], Location::Packed(_));
            let (device, host) = (self.address(n), node.slice().addresses());
            let residency = node.residency();
            (is_packed && !host.is_empty()).then_some(CopiedRange { device, host, entry: None, residency })
        })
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
        unsafe { stream.copy(Direction::To, pack.memory.address, self.staged(0), self.layout.size(), cause) }
    }

    /// Queues the pack's copy back, if the kernel could write any of it.
    pub(super) fn download(&self, stream: &mut Stream, at: Site) -> Result<(), Failure> {
        let is_written = self.written().any(|(_, copy)| copy.is_some());
        let (Some(pack), true) = (&self.pack, is_written) else { return Ok(()) };
        let cause = self.cause(at, self.item.download_reason());
        // SAFETY: both have the pack's layout, and the staging lasts until the launch has waited.
        unsafe {
            stream.copy(Direction::From, self.staged(0), pack.memory.address, self.layout.size(), cause)
        }
    }

    /// Checks that the kernel, which is over, left every pointer and length as it was.
    pub(super) fn verify(&self, kernel: impl std::fmt::Display) -> Result<(), Error> {
        let mut given = self.memory.given.iter().copied();
        let has_changed = |&(node, copy): &(&Node, Option<usize>)| {
            let result = HostSlice { address: copy.unwrap_or(node.slice().address), ..node.slice() };
            let count = self.memory.nodes[node.children.clone()].iter().map(|child| child.pointers).sum();
            let (mut before, mut is_same) = (given.by_ref().take(count), true);
            let mut compare = |Link { base, pointer, target }| {
                is_same &=
                    before.next() == Some((base - result.address, pointer, target.address, target.count));
            };
            // SAFETY: the kernel left valid values, and the node's parent is unchanged.
            unsafe { result.for_each_link(&mut compare) };
            !is_same || before.next().is_some()
        };
        // On the host a changed pointer may have freed its target, so the first change ends the search.
        let changed = self.written().filter(|(node, _)| node.slice().is_deep()).find(has_changed);
        let Some((node, _)) = changed else { return Ok(()) };
        let label = Label { name: node.name_or(self.item.name), site: self.item.site };
        let message = format_args!(
            "{kernel} changed a pointer or a length in {label}: a kernel may change only the elements that they lead to"
        );
        Err(Error::new(ErrorKind::Panic, message))
    }

    /// Copies what the kernel wrote in the pack to the host, but for the pointers. `verify` has passed.
    pub(super) fn deliver(&self) {
        for (node, copy) in self.written() {
            let (slice, Some(copy)) = (node.slice(), copy) else { continue };
            // SAFETY: the node is borrowed with `&mut`. With the host's own pointers put back, the kernel's bytes are a
            // valid value on the host.
            unsafe {
                self.for_each_link(node, |link, offset, target| link.detach(copy + offset, target));
                ptr::copy_nonoverlapping(copy as *const u8, slice.address as *mut u8, slice.bytes());
            }
        }
    }
}
