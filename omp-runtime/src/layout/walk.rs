//! Lists a value and all that it points to. It keeps a queue, so no value is too deep for the stack.

use super::{HostSlice, Link, PointerKind};
use omp_device::ownership::Access;
use std::{
    collections::HashMap,
    ops::Range,
    ptr::{self, NonNull},
};

/// The target of one pointer.
pub(crate) struct Node {
    pub(crate) link: Link,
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
    pub(crate) twin: Option<usize>,
}

impl Node {
    pub(crate) fn block(&self) -> HostSlice {
        self.link.target
    }
}

/// How far a walk goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    All,
    /// It leaves out what an inner `Mapped` looks after.
    Own,
}

/// Fills `nodes`, parents before their children. The first is `root`, whose residency is given.
///
/// # Safety
/// The caller has borrowed `root`. Blocks that hold pointers are never stale, so all that this reads is current.
pub(crate) unsafe fn walk(
    (root, residency): (HostSlice, Option<NonNull<()>>),
    access: Access,
    reach: Reach,
    nodes: &mut Vec<Node>,
) {
    let link = Link::root(root);
    nodes.push(Node {
        link,
        access,
        residency,
        is_lent: false,
        has_gaps: false,
        name: "",
        children: 0..0,
        twin: None,
    });
    let (mut shared, mut next) = (HashMap::new(), 0);
    while let Some(&Node { link: parent, access, residency, is_lent, name, twin, .. }) = nodes.get(next) {
        let first = nodes.len();
        let mut add = |link: Link| {
            // SAFETY: the link is of a valid value on the host.
            let (kind, own, strides) = unsafe { (link.kind(), link.residency(), link.strides()) };
            if own.is_some() && reach == Reach::Own {
                return;
            }
            let (target, index) = (link.target, nodes.len());
            let key = (target.address, target.count, ptr::from_ref(target.shape));
            let is_shared = kind == PointerKind::Shared;
            let twin = (is_shared && target.bytes() != 0).then(|| *shared.entry(key).or_insert(index));
            nodes.push(Node {
                link,
                access: if is_shared { Access::Read } else { access },
                residency: own.or(residency),
                is_lent: own.is_none() && (is_lent || kind != PointerKind::Owning),
                has_gaps: strides.is_some_and(|strides| strides.has_gaps(target)),
                name: if link.pointer.name.is_empty() { name } else { &link.pointer.name },
                children: 0..0,
                twin: twin.filter(|&twin| twin != index),
            });
        };
        if twin.is_none() {
            // SAFETY: the block is reachable from `root`, and so is borrowed with it.
            unsafe { parent.target.for_each_link(&mut add) };
        }
        nodes[next].children = first..nodes.len();
        next += 1;
    }
}

/// Neighbouring nodes without pointers that can be treated as one, such as the rows of one array.
pub(crate) struct Run<'a> {
    pub(crate) indices: Range<usize>,
    /// All share what this says, apart from its link.
    pub(crate) first: &'a Node,
    /// All their elements. It has bytes.
    pub(crate) block: HostSlice,
}

/// The pointer-free data among `nodes`.
pub(crate) fn runs(nodes: &[Node]) -> impl Iterator<Item = Run<'_>> {
    let is_data = |node: &Node| !node.block().is_deep() && node.twin.is_none();
    // What owns its bytes can free them alone, so it stays apart.
    let can_join = |node: &Node| {
        matches!(node.link.pointer.kind, PointerKind::Shared | PointerKind::Unique) && !node.has_gaps
    };
    let mut next = 0;
    std::iter::from_fn(move || {
        let start =
            next + nodes[next..].iter().position(|node| is_data(node) && node.block().bytes() != 0)?;
        let (first, mut block) = (&nodes[start], nodes[start].block());
        next = start + 1;
        while let Some(node) = nodes.get(next)
            && node.block().address == block.addresses().end
            && ptr::eq(node.block().shape, block.shape)
            && (node.access, node.residency, node.is_lent, node.name)
                == (first.access, first.residency, first.is_lent, first.name)
            && is_data(node)
            && can_join(node)
            && can_join(first)
        {
            block.count += node.block().count;
            next += 1;
        }
        Some(Run { indices: start..next, first, block })
    })
}
