//! Rust's types, as rustc writes them into debug information.

use crate::llvm::Node;

/// A type, and where it lies in the element that is being described.
#[derive(Clone)]
pub struct Type {
    node: Node,
    pub offset: usize,
}

pub enum Kind {
    /// A number, or an enum without fields.
    Scalar,
    /// A reference, `Box`, raw pointer or function pointer, of one word.
    ThinPointer,
    /// A pointer with a length beside it.
    WidePointer,
    /// A pointer with a vtable beside it.
    Dyn,
    Array,
    /// A struct, tuple or closure.
    Struct,
    Enum,
    Union,
    /// One that rustc has not written before, and that could hide a pointer.
    Unknown,
}

/// One variant of an enum.
pub struct Variant {
    /// `None` if any value that no other variant has means this one.
    pub tag: Option<u128>,
    /// A struct of its name and fields.
    pub fields: Type,
}

fn bytes(node: &Node, key: &str) -> usize {
    node.number::<usize>(key).unwrap_or(0) / 8
}

impl Type {
    /// The type for the generic parameter `name` of a type or function.
    pub fn argument_of(node: &Node, name: &str) -> Option<Type> {
        let parameter = node.list("templateParams").into_iter().find(|it| it.name() == name)?;
        Some(Type { node: parameter.node("type")?, offset: 0 })
    }

    pub fn argument(&self, name: &str) -> Option<Type> {
        Type::argument_of(&self.node, name)
    }

    /// Tells it from the other types of its module.
    pub fn id(&self) -> usize {
        self.node.id()
    }

    /// A pointer's has its target's whole path. Any other has no path before it, but its generic arguments do.
    pub fn name(&self) -> String {
        self.node.name()
    }

    /// Where it is defined, and its name without generic arguments: `alloc::vec::Vec`.
    pub fn path(&self) -> String {
        let scopes = std::iter::successors(Some(self.node.clone()), |node| node.node("scope"));
        let mut names = Vec::from_iter(scopes.map(|scope| scope.name()));
        names.iter_mut().for_each(|name| name.truncate(name.find('<').unwrap_or(name.len())));
        names.reverse();
        names.join("::")
    }

    pub fn size(&self) -> usize {
        bytes(&self.node, "size")
    }

    /// Numbers have none recorded, and are aligned to their size.
    pub fn align(&self) -> usize {
        self.node.number::<usize>("align").map_or(self.size().max(1), |bits| bits / 8)
    }

    pub fn kind(&self) -> Kind {
        match self.node.field("tag") {
            Some("DW_TAG_pointer_type") => Kind::ThinPointer,
            Some("DW_TAG_array_type") => Kind::Array,
            Some("DW_TAG_union_type") => Kind::Union,
            Some("DW_TAG_structure_type") if self.variant_part().is_some() => Kind::Enum,
            // Of the structs with named fields, only the language's own pointers are in no module.
            Some("DW_TAG_structure_type") if self.node.field("scope").is_some() => Kind::Struct,
            Some("DW_TAG_structure_type") if self.at("data_ptr").is_some() => Kind::WidePointer,
            Some("DW_TAG_structure_type") if self.at("vtable").is_some() => Kind::Dyn,
            Some("DW_TAG_structure_type") => Kind::Struct,
            Some("DW_TAG_enumeration_type") => Kind::Scalar,
            None if self.node.field("encoding").is_some() => Kind::Scalar,
            _ => Kind::Unknown,
        }
    }

    /// What a thin pointer leads to, or an array's element.
    pub fn inner(&self) -> Option<Type> {
        Some(Type { node: self.node.node("baseType")?, offset: 0 })
    }

    fn member(&self, member: &Node) -> Option<Type> {
        Some(Type { node: member.node("baseType")?, offset: self.offset + bytes(member, "offset") })
    }

    /// The fields of a struct or union, by name.
    pub fn fields(&self) -> Vec<(String, Type)> {
        let members = self.node.list("elements");
        members.iter().filter_map(|member| Some((member.name(), self.member(member)?))).collect()
    }

    /// The field at the end of a path such as `buf.inner.cap`.
    pub fn at(&self, path: &str) -> Option<Type> {
        path.split('.').try_fold(self.clone(), |outer, name| {
            outer.member(outer.node.list("elements").iter().find(|member| member.name() == name)?)
        })
    }

    /// The one pointer in a struct, under any wrappers such as `NonNull`.
    pub fn only_pointer(&self) -> Option<Type> {
        match self.kind() {
            Kind::ThinPointer | Kind::WidePointer => Some(self.clone()),
            Kind::Struct => {
                let mut found = self.fields().into_iter().filter_map(|(_, field)| field.only_pointer());
                found.next().filter(|_| found.next().is_none())
            }
            _ => None,
        }
    }

    fn variant_part(&self) -> Option<Node> {
        self.node.list("elements").into_iter().find(|it| it.field("tag") == Some("DW_TAG_variant_part"))
    }

    /// An enum's tag. It has none if only one variant can exist.
    pub fn tag(&self) -> Option<Type> {
        self.member(&self.variant_part()?.node("discriminator")?)
    }

    /// The variants of an enum that can exist. rustc lists the others too, with tags that may be a niche's valid
    /// values.
    pub fn variants(&self) -> Vec<Variant> {
        let mask = u128::MAX >> (128 - 8 * self.tag().map_or(16, |tag| tag.size()));
        let members = self.variant_part().map(|part| part.list("elements")).unwrap_or_default();
        let variants = members.iter().filter_map(|member| {
            let tag = member.number::<i128>("extraData").map(|tag| tag as u128 & mask);
            Some(Variant { tag, fields: self.member(member)? })
        });
        variants.filter(|variant| variant.fields.is_inhabited()).collect()
    }

    fn is_inhabited(&self) -> bool {
        match self.kind() {
            Kind::Scalar => self.name() != "!",
            Kind::Struct => self.fields().iter().all(|(_, field)| field.is_inhabited()),
            Kind::Enum => !self.variants().is_empty(),
            Kind::Array => {
                let is_empty = self.node.list("elements").iter().all(|it| it.number("count") == Some(0));
                is_empty || self.inner().is_some_and(|element| element.is_inhabited())
            }
            _ => true,
        }
    }
}
