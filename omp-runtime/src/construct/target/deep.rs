//! Data with pointers in a launch.
//!
//! Every block that holds pointers, and every small buffer, goes into one pack, where the pointers are given
//! device addresses before it is sent in one copy. Pointers never come back: after the kernel they are compared
//! with what was sent, and only the bytes around them are copied.

use super::{Item, Launch, LaunchError, binding::Temporary};
use crate::{
    Error, ErrorKind,
    device::{Cause, Device, Failure, Stream},
    map::{HostSlice, Link, PointerKind},
    mapped::Residency,
    mapping::Mapping,
    plugin::Address,
};
use omp_abi::Site;
use omp_device::ownership::Access;
use std::{
    alloc::Layout,
    cell::Cell,
    mem::{self, MaybeUninit},
    ops::Range,
    ptr,
    ptr::NonNull,
};

/// Larger buffers are worth a copy of their own, which spares the host one.
const MAX_PACKED_LEAF: usize = 64 << 10;

/// The most host memory that a thread keeps from one graph for its next.
const MAX_SPARE_BYTES: usize = 32 << 20;

thread_local! {
    /// Empty vectors for nodes and staging. In fresh ones, page faults take longer than the walk.
    static SPARE: Cell<(Vec<Node>, Vec<MaybeUninit<u8>>)> = Cell::default();
}

#[derive(Clone, Copy)]
enum Location {
    /// At this address, by a binding, or on the host device as it is.
    Outside(Address),
    /// At this offset of the pack.
    Packed(usize),
    /// In the kernel's argument, whose bytes are here for now.
    Argument(*mut u8),
}

struct Node {
    /// The pointer that leads to it. The root's is made up.
    link: Link,
    access: Access,
    /// Its link's, or else its parent's.
    residency: Option<NonNull<Residency>>,
    location: Location,
    children: Range<usize>,
}

impl Node {
    fn new(link: Link, access: Access, residency: Option<NonNull<Residency>>) -> Node {
        let access = if link.kind == PointerKind::Shared { Access::Read } else { access };
        Node {
            access,
            residency: link.residency().or(residency),
            location: Location::Outside(link.target.address),
            children: 0..0,
            link,
        }
    }

    fn block(&self) -> HostSlice {
        self.link.target
    }
}

/// Host memory in the pack's layout.
struct Staging {
    memory: Vec<MaybeUninit<u8>>,
    layout: Layout,
}

impl Staging {
    fn new(mut memory: Vec<MaybeUninit<u8>>, layout: Layout) -> Staging {
        memory.reserve_exact(layout.size() + layout.align());
        Staging { memory, layout }
    }

    fn at(&self, offset: usize) -> *mut u8 {
        let start = self.memory.as_ptr().cast::<u8>().cast_mut();
        start.wrapping_add(start.align_offset(self.layout.align()) + offset)
    }
}

/// One variable and all that it points to.
pub(super) struct Graph {
    item: &'static Item,
    /// Parents come before their children.
    nodes: Vec<Node>,
    pub(super) pack: Option<Temporary>,
    staging: Staging,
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
        block: HostSlice,
        residency: Option<NonNull<Residency>>,
        access: Access,
        argument: Option<*mut u8>,
    ) -> Result<Address, LaunchError> {
        let device = self.region.device;
        let root = Link {
            slot: 0..0,
            target: block,
            kind: PointerKind::Unique,
            tracker: residency.map(NonNull::cast),
            retarget: |_, _| {},
        };
        let (mut nodes, spare) = SPARE.try_with(Cell::take).unwrap_or_default();
        nodes.push(Node::new(root, access, None));
        let (mut layout, mut data_bytes, mut next) = (Layout::new::<()>(), 0, 0);
        while let Some(&Node { link: Link { target: block, tracker, .. }, access, residency, .. }) =
            nodes.get(next)
        {
            let mut pack = || {
                let (grown, offset) = layout.extend(block.layout()).expect("parts of the host's memory");
                layout = grown;
                Location::Packed(offset)
            };
            // SAFETY: whoever lent the root keeps its residencies alive.
            let found = residency.map(|residency| unsafe { residency.as_ref() });
            nodes[next].location = if block.bytes() == 0 {
                Location::Outside(block.address)
            } else if block.is_deep() {
                if let (true, Some(residency)) = (device.is_host() && tracker.is_some(), found) {
                    // SAFETY: the block is borrowed with the root.
                    unsafe {
                        residency.use_on_host(
                            &[block.addresses()],
                            access,
                            (self.site, Some("a region uses it")),
                        )
                    }?;
                }
                let first = nodes.len();
                // SAFETY: the block is borrowed with the root, and blocks with pointers are never stale.
                unsafe { block.links() }.for_each(|link| nodes.push(Node::new(link, access, residency)));
                nodes[next].children = first..nodes.len();
                match argument.filter(|_| next == 0) {
                    _ if device.is_host() => Location::Outside(block.address),
                    Some(bytes) => Location::Argument(bytes),
                    None => pack(),
                }
            // SAFETY: the block is borrowed with the root.
            } else if let Some(address) = unsafe { self.find(item, block, found, access) }? {
                Location::Outside(address)
            } else if block.bytes() > MAX_PACKED_LEAF {
                Location::Outside(self.place_temporary(item, block, access)?)
            } else {
                data_bytes += block.bytes();
                pack()
            };
            next += 1;
        }
        let mut graph = Graph { item, nodes, pack: None, staging: Staging::new(spare, layout), data_bytes };
        graph.check_allowed(device)?;
        if layout.size() != 0 {
            graph.pack = Some(Temporary::new(device, item.label(), block.address, layout)?);
        }
        // SAFETY: every node is borrowed with the root, and the argument holds a copy of it.
        unsafe { graph.attach() };
        let address = graph.address(&graph.nodes[0]);
        self.graphs.push(graph);
        Ok(address)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if self.nodes.capacity() * size_of::<Node>() + self.staging.memory.capacity() <= MAX_SPARE_BYTES {
            self.nodes.clear();
            let spare = (mem::take(&mut self.nodes), mem::take(&mut self.staging.memory));
            _ = SPARE.try_with(|slot| slot.set(spare));
        }
    }
}

impl Graph {
    fn address(&self, node: &Node) -> Address {
        match (node.location, &self.pack) {
            (Location::Packed(offset), Some(pack)) => pack.memory.address + offset,
            (Location::Outside(address), _) => address,
            _ => node.block().address,
        }
    }

    fn children(&self, node: &Node) -> &[Node] {
        &self.nodes[node.children.clone()]
    }

    fn written(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.access == Access::Write)
    }

    fn check_allowed(&self, device: Device) -> Result<(), Error> {
        if self.item.present && self.data_bytes != 0 {
            return Err(self.item.absent(device));
        }
        let could_free = || {
            self.written()
                .flat_map(|node| self.children(node))
                .any(|child| child.link.kind == PointerKind::Owning)
        };
        if device.plugin().can_kernels_free_its_memory() && could_free() {
            return Err(Error::invalid(format_args!(
                "{device} cannot let a kernel write {}, which owns memory: only a build with omp-offload's rustc \
                 wrapper proves that the kernel never frees or grows it",
                self.item.label()
            )));
        }
        Ok(())
    }

    /// Fills the staging, and gives every copied pointer its device address.
    ///
    /// # Safety
    /// Every node is still borrowed, and a root that is in the argument has been copied there.
    unsafe fn attach(&mut self) {
        for node in &self.nodes {
            let copy = match node.location {
                Location::Outside(_) => continue,
                Location::Argument(bytes) => bytes,
                Location::Packed(offset) => {
                    let copy = self.staging.at(offset);
                    // SAFETY: the node is borrowed, and the staging has room for it.
                    unsafe {
                        ptr::copy_nonoverlapping(
                            node.block().address as *const u8,
                            copy,
                            node.block().bytes(),
                        )
                    };
                    copy
                }
            };
            for child @ Node { link, .. } in self.children(node) {
                // SAFETY: the slot lies in the node, so its copy is a copy of the holder.
                unsafe {
                    (link.retarget)(copy.add(link.slot.start - node.block().address), self.address(child))
                };
            }
        }
    }

    pub(super) fn mapping(&self) -> Option<Mapping> {
        self.pack.as_ref().map(Temporary::mapping)
    }

    /// Whether the kernel may go on after the borrow ends, as far as the pack goes.
    pub(super) fn can_outlive(&self) -> bool {
        self.data_bytes == 0 && self.written().next().is_none()
    }

    fn cause(&self, at: Site, implicit: Option<&'static str>) -> Cause {
        Cause {
            label: self.item.label(),
            at,
            implicit,
            bookkeeping: self.staging.layout.size() - self.data_bytes,
        }
    }

    pub(super) fn upload(&self, stream: &mut Stream, at: Site) -> Result<(), Failure> {
        let Some(pack) = &self.pack else { return Ok(()) };
        let cause = self.cause(at, self.item.upload_reason());
        // SAFETY: both have the pack's layout.
        unsafe { stream.upload(pack.memory.address, self.staging.at(0), self.staging.layout.size(), cause) }
    }

    /// Queues the pack's copy back, if the kernel could write any of it.
    pub(super) fn download(&self, stream: &mut Stream, at: Site) -> Result<(), Failure> {
        let (Some(pack), Some(_)) = (&self.pack, self.written().next()) else { return Ok(()) };
        let cause = self.cause(at, self.item.download_reason());
        // SAFETY: both have the pack's layout, and the staging lasts until the launch has waited.
        unsafe { stream.download(self.staging.at(0), pack.memory.address, self.staging.layout.size(), cause) }
    }

    /// Where the kernel's version of a node is now.
    fn result(&self, node: &Node) -> usize {
        if let Location::Packed(offset) = node.location {
            self.staging.at(offset).addr()
        } else {
            node.block().address
        }
    }

    /// Checks that the kernel, which is over, left every pointer and length as it was.
    pub(super) fn verify(&self, kernel: impl std::fmt::Display) -> Result<(), Error> {
        let describe = |link: &Link, holder: HostSlice, target: Address| {
            (link.slot.start - holder.address, link.slot.len(), link.kind, target, link.target.count)
        };
        // On the host a changed pointer may have freed its target, so the first change ends the search.
        let is_intact = self.written().filter(|node| node.block().is_deep()).all(|node| {
            let result = HostSlice { address: self.result(node), ..node.block() };
            // SAFETY: the kernel left valid values, and the node's parent is unchanged.
            let now = unsafe { result.links() }.map(|link| describe(&link, result, link.target.address));
            now.eq(self
                .children(node)
                .iter()
                .map(|child| describe(&child.link, node.block(), self.address(child))))
        });
        if is_intact {
            return Ok(());
        }
        let label = self.item.label();
        Err(Error::new(
            ErrorKind::Panic,
            format_args!(
                "{kernel} changed a pointer or a length in {label}: a kernel may change only the elements that they lead to"
            ),
        ))
    }

    /// Copies what the kernel wrote in the pack to the host, but for the pointers. `verify` has passed.
    pub(super) fn deliver(&self) {
        for node in self.written().filter(|node| matches!(node.location, Location::Packed(_))) {
            let (host, result) = (node.block().address, self.result(node));
            // SAFETY: the node is borrowed with `&mut`. With the host's own holders put back in their slots, the
            // kernel's bytes are a valid value on the host.
            unsafe {
                for Node { link: Link { slot, .. }, .. } in self.children(node) {
                    ptr::copy_nonoverlapping(
                        slot.start as *const u8,
                        (result + (slot.start - host)) as *mut u8,
                        slot.len(),
                    );
                }
                ptr::copy_nonoverlapping(result as *const u8, host as *mut u8, node.block().bytes());
            }
        }
    }
}
