//! Lists a value and all that it points to. It keeps a queue, so no value is too deep for the stack.

use super::{HostSlice, Link, PointerKind};
use omp_device::ownership::Access;
use std::{
    collections::HashMap,
    ops::Range,
    ptr::{self, NonNull},
};

/// The target of one pointer; or of several in a row whose pointer-free targets adjoin, such as the rows of one array.
pub(crate) struct Node {
    /// The first pointer, with all their elements for its target.
    pub(crate) link: Link,
    /// How many pointers it is for.
    pub(crate) pointers: usize,
    /// What the way to it allows.
    pub(crate) access: Access,
    /// That of the last `Mapped` on the way.
    pub(crate) residency: Option<NonNull<()>>,
    /// Whether the way from that `Mapped` goes through a reference, so that the bytes are not its own.
    pub(crate) is_lent: bool,
    /// Whether it is a strided view's span, of which only some elements are the view's.
    pub(crate) has_gaps: bool,
    /// The last variable on the way that a closure has captured; else empty.
    pub(crate) name: &'static str,
    /// The nodes for its own pointers.
    pub(crate) children: Range<usize>,
    /// An earlier node for the same shared target. A copy of that serves both, which also ends cycles.
    pub(crate) original: Option<usize>,
}

impl Node {
    /// With no flags set, and no children yet.
    fn new(link: Link, access: Access, residency: Option<NonNull<()>>) -> Node {
        let (is_lent, has_gaps, name) = Default::default();
        Node { link, pointers: 1, access, residency, is_lent, has_gaps, name, children: 0..0, original: None }
    }

    /// The variable that a closure has captured on the way to it, or else `variable`.
    pub(crate) fn name_or(&self, variable: &'static str) -> &'static str {
        if self.name.is_empty() { variable } else { self.name }
    }

    pub(crate) fn slice(&self) -> HostSlice {
        self.link.target
    }

    /// Whether it is pointer-free data that no other node stands for.
    pub(crate) fn is_buffer(&self) -> bool {
        !self.slice().is_deep() && self.slice().bytes() != 0 && self.original.is_none()
    }

    /// Takes in the target of the next pointer, if that starts in its own or where its own ends.
    #[inline]
    fn absorb(&mut self, next: &Node) -> bool {
        let (slice, other) = (self.slice(), next.slice());
        let offset = other.address.wrapping_sub(slice.address);
        // What owns its bytes can free them alone, so it stays apart.
        let is_reference = |node: &Node| node.link.is_reference() && !node.has_gaps;
        let can_join = offset <= slice.bytes()
            && ptr::eq(other.shape, slice.shape)
            && self.is_buffer()
            && (offset == slice.bytes() || offset.is_multiple_of(slice.shape.size))
            && (self.access, self.residency, self.is_lent) == (next.access, next.residency, next.is_lent)
            && ptr::eq(self.name, next.name)
            && is_reference(self)
            && is_reference(next);
        if can_join {
            let before = if offset == slice.bytes() { slice.count } else { offset / slice.shape.size };
            self.link.target.count = slice.count.max(before + other.count);
            self.pointers += 1;
        }
        can_join
    }
}

/// What a walk does with data that an inner `Mapped` tracks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum InnerMapped {
    Include,
    Skip,
}

/// Fills `nodes`, parents before their children. The first is `root`, whose residency is given.
///
/// # Safety
/// The caller has borrowed `root`. Slices that hold pointers are never stale, so all that this reads is current.
pub(crate) unsafe fn walk(
    (root, residency): (HostSlice, Option<NonNull<()>>),
    access: Access,
    inner: InnerMapped,
    nodes: &mut Vec<Node>,
) {
    nodes.push(Node::new(Link::root(root), access, residency));
    let (mut shared, mut next) = (HashMap::new(), 0);
    while let Some(&Node { link: parent, access, residency, is_lent, name, original, .. }) = nodes.get(next) {
        let first = nodes.len();
        let mut add = |link: Link| {
            // SAFETY: the link is of a valid value on the host.
            let (kind, own, strides) = unsafe { (link.kind(), link.residency(), link.strides()) };
            if own.is_some() && inner == InnerMapped::Skip {
                return;
            }
            let (target, index, is_shared) = (link.target, nodes.len(), kind == PointerKind::Shared);
            let mut node = Node {
                is_lent: own.is_none() && (is_lent || kind != PointerKind::Owning),
                has_gaps: strides.is_some_and(|strides| strides.has_gaps(target)),
                name: if link.pointer.name.is_empty() { name } else { &link.pointer.name },
                ..Node::new(link, if is_shared { Access::Read } else { access }, own.or(residency))
            };
            if nodes[first..].last_mut().is_some_and(|last| last.absorb(&node)) {
                return;
            }
            if is_shared && target.bytes() != 0 {
                let key = (target.address, target.count, ptr::from_ref(target.shape));
                node.original =
                    Some(*shared.entry(key).or_insert(index)).filter(|&original| original != index);
            }
            nodes.push(node);
        };
        if original.is_none() {
            // SAFETY: the slice is reachable from `root`, and so is borrowed with it.
            unsafe { parent.target.for_each_link(&mut add) };
        }
        nodes[next].children = first..nodes.len();
        next += 1;
    }
}
