//! Finds the pointers in a type.

use super::{
    refusal::{Cause, Refusal, Step},
    types::{Kind, Type},
};
use omp_abi::shape::{Array, Axis, Enum, Part, Pointer, PointerKind, Shape, Variant};
use std::collections::HashMap;

const WORD: usize = size_of::<usize>();

/// Describes the types of one module.
pub struct Describer<'a> {
    shapes: &'a mut Vec<Shape>,
    /// The index for each type and size of header. A type that holds itself finds its own here.
    known: HashMap<(usize, usize), usize>,
}

/// A value that omp-offload knows by name must have the fields that it expects.
fn expected<T>(found: Option<T>, owner: &Type) -> Result<T, Refusal> {
    found.ok_or_else(|| Refusal::new(Cause::Changed, owner))
}

/// The offset of a field that is one word.
fn word(owner: &Type, path: &str) -> Result<usize, Refusal> {
    expected(owner.at(path).filter(|field| field.size() == WORD).map(|field| field.offset), owner)
}

impl<'a> Describer<'a> {
    pub fn new(shapes: &'a mut Vec<Shape>) -> Self {
        Describer { shapes, known: HashMap::new() }
    }

    /// The index of a type's shape. A refusal leaves no half-made shapes behind.
    pub fn root(&mut self, ty: &Type, forbids_pointers: bool) -> Result<usize, Refusal> {
        let count = self.shapes.len();
        let index = self.shape(ty, 0).inspect_err(|_| {
            self.shapes.truncate(count);
            self.known.retain(|_, index| *index < count);
        })?;
        match forbids_pointers && !self.shapes[index].parts.is_empty() {
            true => Err(Refusal::new(Cause::HasPointers, ty)),
            false => Ok(index),
        }
    }

    fn shape(&mut self, element: &Type, header: usize) -> Result<usize, Refusal> {
        let index = *self.known.entry((element.id(), header)).or_insert(self.shapes.len());
        if index == self.shapes.len() {
            let align = element.align().max(header.min(WORD));
            self.shapes.push(Shape { size: element.size(), align, header, parts: Vec::new() });
            let mut element = element.clone();
            element.offset = 0;
            self.shapes[index].parts = self.parts(&element)?;
        }
        Ok(index)
    }

    fn parts(&mut self, ty: &Type) -> Result<Vec<Part>, Refusal> {
        let refuse = |cause| Err(Refusal::new(cause, ty));
        match ty.kind() {
            Kind::Scalar => Ok(Vec::new()),
            // A function item is written as a pointer of no size.
            Kind::ThinPointer | Kind::Array if ty.size() == 0 => Ok(Vec::new()),
            Kind::ThinPointer | Kind::WidePointer => {
                let kind = match ty.name() {
                    name if name.starts_with("&mut ") => PointerKind::Unique,
                    name if name.starts_with('&') => PointerKind::Shared,
                    name if name.starts_with("alloc::boxed::Box<") => PointerKind::Owning,
                    name if name.starts_with('*') => return refuse(Cause::RawPointer),
                    _ => return refuse(Cause::FunctionPointer),
                };
                Ok(vec![Part::Pointer(self.pointer(ty, kind)?)])
            }
            Kind::Dyn => refuse(Cause::Dyn),
            Kind::Unknown => refuse(Cause::Changed),
            Kind::Array => {
                let element = expected(ty.inner(), ty)?;
                let parts = self.parts(&element).map_err(|refusal| refusal.under(Step::Elements))?;
                let (count, stride) = (ty.size() / element.size(), element.size());
                let array = Array { offset: ty.offset, count, stride, parts };
                Ok(Vec::from_iter((!array.parts.is_empty()).then_some(Part::Array(array))))
            }
            Kind::Union if self.fields(ty)?.is_empty() => Ok(Vec::new()),
            Kind::Union => refuse(Cause::Union),
            Kind::Struct | Kind::Enum => self.nominal(ty),
        }
    }

    /// A struct or enum: one that is known by name, or else the sum of its fields.
    fn nominal(&mut self, ty: &Type) -> Result<Vec<Part>, Refusal> {
        let path = ty.path();
        if let Some(cause) = Cause::of(&path) {
            return Err(Refusal::new(cause, ty));
        }
        let pointer = match (path.split("::").next(), path.rsplit("::").next()) {
            (Some("alloc"), Some("Vec")) => self.vector(ty)?,
            (Some("alloc"), Some("Arc")) => self.arc(ty)?,
            (Some("omp_runtime"), Some("Mapped")) => self.mapped(ty)?,
            (Some("omp_runtime"), Some("HostOnly")) => self.host_only(ty),
            (Some("ndarray"), Some("ArrayBase")) => return self.ndarray(ty),
            (Some("ndarray"), Some("Lanes" | "LanesMut")) => self.lanes(ty)?,
            // Its other types, such as `Windows`, hold a view that covers less than they reach.
            (Some("ndarray"), Some(name)) if name != "Zip" && !self.sum(ty)?.iter().all(is_owned) => {
                return Err(Refusal::new(Cause::Ndarray, ty));
            }
            _ => return self.sum(ty),
        };
        Ok(vec![Part::Pointer(pointer)])
    }

    fn sum(&mut self, ty: &Type) -> Result<Vec<Part>, Refusal> {
        match ty.kind() {
            Kind::Enum => self.variants(ty),
            _ => self.fields(ty).map_err(|refusal| refusal.within(ty, &ty.path())),
        }
    }

    fn fields(&mut self, ty: &Type) -> Result<Vec<Part>, Refusal> {
        let is_closure = ty.name().starts_with("{closure_env");
        let mut all = Vec::new();
        for (name, field) in ty.fields() {
            // A closure that borrows `a.b` has a field `_ref__a__b`.
            let captured = name.trim_start_matches("_ref__").replace("__", ".");
            let step =
                || if is_closure { Step::Capture(captured.clone()) } else { Step::Field(name.clone()) };
            let mut parts = self.parts(&field).map_err(|refusal| refusal.under(step()))?;
            if is_closure {
                name_pointers(&mut parts, &captured);
            }
            all.extend(parts);
        }
        Ok(all)
    }

    fn variants(&mut self, ty: &Type) -> Result<Vec<Part>, Refusal> {
        let (mut variants, mut otherwise) = (Vec::new(), Vec::new());
        for variant in ty.variants() {
            let step = Step::Variant(variant.fields.name());
            let parts = self.fields(&variant.fields).map_err(|refusal| refusal.under(step))?;
            match variant.tag {
                Some(tag) => variants.push(Variant { tag, parts }),
                None => otherwise.extend(parts),
            }
        }
        if otherwise.is_empty() {
            variants.retain(|variant| !variant.parts.is_empty());
        }
        Ok(match ty.tag().filter(|_| !variants.is_empty()) {
            Some(tag) => vec![Part::Enum(Enum { offset: tag.offset, size: tag.size(), variants, otherwise })],
            None => otherwise,
        })
    }

    /// A pointer of the language's own, to a value, a slice or a `str`.
    fn pointer(&mut self, ty: &Type, kind: PointerKind) -> Result<Pointer, Refusal> {
        let Some(address) = ty.at("data_ptr") else {
            return Ok(Pointer::new(ty.offset, kind, self.shape(&expected(ty.inner(), ty)?, 0)?));
        };
        let name = ty.name();
        let starts = ["&mut ", "&", "*const ", "alloc::boxed::Box<"];
        if !starts.iter().find_map(|start| name.strip_prefix(start)).is_some_and(is_slice) {
            return Err(Refusal::new(Cause::Unsized, ty));
        }
        let target = self.elements(&expected(address.inner(), ty)?, 0)?;
        Ok(Pointer { length: Some(word(ty, "length")?), ..Pointer::new(address.offset, kind, target) })
    }

    fn elements(&mut self, element: &Type, header: usize) -> Result<usize, Refusal> {
        self.shape(element, header).map_err(|refusal| refusal.under(Step::Elements))
    }

    fn vector(&mut self, ty: &Type) -> Result<Pointer, Refusal> {
        let address = expected(ty.only_pointer().filter(|_| ty.size() == 3 * WORD), ty)?;
        let target = self.elements(&expected(ty.argument("T"), ty)?, 0)?;
        Ok(Pointer {
            length: Some(word(ty, "len")?),
            capacity: Some(word(ty, "buf.inner.cap")?),
            ..Pointer::new(address.offset, PointerKind::Owning, target)
        })
    }

    fn arc(&mut self, ty: &Type) -> Result<Pointer, Refusal> {
        let name = ty.name();
        if name.starts_with("Arc<dyn ") || name.starts_with("Arc<(dyn ") {
            return Err(Refusal::new(Cause::Dyn, ty));
        }
        let pointer = expected(ty.only_pointer(), ty)?;
        let length = pointer.at("length").map(|length| length.offset);
        if length.is_some() && !name.strip_prefix("Arc<").is_some_and(is_slice) {
            return Err(Refusal::new(Cause::Unsized, ty));
        }
        let address = pointer.at("data_ptr").unwrap_or(pointer);
        let inner = expected(address.inner(), ty)?;
        let has_counts = (word(&inner, "strong")?, word(&inner, "weak")?) == (0, WORD);
        let data = expected(inner.at("data").filter(|_| has_counts), ty)?;
        let target = self.shape(&data, data.offset)?;
        Ok(Pointer { length, ..Pointer::new(address.offset, PointerKind::Counted, target) })
    }

    fn mapped(&mut self, ty: &Type) -> Result<Pointer, Refusal> {
        let kind = match expected(ty.at("owner"), ty)? {
            owner if owner.size() != 0 => PointerKind::Owning,
            owner if owner.name().starts_with("Shared") => PointerKind::Shared,
            _ => PointerKind::Unique,
        };
        let pointer = self.pointer(&expected(ty.at("data").and_then(|it| it.only_pointer()), ty)?, kind)?;
        Ok(Pointer { residency: Some(word(ty, "residency")?), ..pointer })
    }

    /// Its pointer leads to no bytes, so it keeps its value, and a kernel that changes it is noticed.
    fn host_only(&mut self, ty: &Type) -> Pointer {
        self.shapes.push(Shape { align: 1, ..Shape::default() });
        Pointer::new(ty.offset, PointerKind::Owning, self.shapes.len() - 1)
    }

    /// An owned array maps as its whole buffer, and a view as the span from its lowest element to its highest.
    fn ndarray(&mut self, ty: &Type) -> Result<Vec<Part>, Refusal> {
        let storage = expected(ty.at("data"), ty)?;
        let parts = ty.at("parts").unwrap_or_else(|| ty.clone());
        let first = expected(parts.at("ptr").and_then(|it| it.only_pointer()), ty)?;
        let element = expected(first.inner(), ty)?;
        let target = self.elements(&element, 0)?;
        let (lengths, strides) =
            (expected(parts.at("dim.index"), ty)?, expected(parts.at("strides.index"), ty)?);
        let kind = match storage.name() {
            name if name.starts_with("OwnedRepr<") => {
                let buffer = Pointer {
                    length: Some(word(&storage, "len")?),
                    capacity: Some(word(&storage, "capacity")?),
                    interior: Some(first.offset),
                    ..Pointer::new(word(&storage, "ptr")?, PointerKind::Owning, target)
                };
                let axes = [self.parts(&lengths)?, self.parts(&strides)?];
                return Ok(axes.into_iter().flatten().chain([Part::Pointer(buffer)]).collect());
            }
            name if name.starts_with("ViewRepr<&mut ") => PointerKind::Unique,
            name if name.starts_with("ViewRepr<&") => PointerKind::Shared,
            _ => return Err(Refusal::new(Cause::Ndarray, ty)),
        };
        // The gaps between a view's elements are copied too, and pointers there could lead anywhere.
        if !matches!(lengths.kind(), Kind::Array) || !self.parts(&element)?.is_empty() {
            return Err(Refusal::new(Cause::Ndarray, ty));
        }
        let axis = |at| Axis { length: lengths.offset + at, stride: strides.offset + at };
        let axes = (0..lengths.size()).step_by(WORD).map(axis).collect();
        Ok(vec![Part::Pointer(Pointer { axes, ..Pointer::new(first.offset, kind, target) })])
    }

    /// An array's rows or columns: a view of their first elements, and one more axis.
    fn lanes(&mut self, ty: &Type) -> Result<Pointer, Refusal> {
        let Some(Part::Pointer(mut view)) = self.ndarray(&expected(ty.at("base"), ty)?)?.pop() else {
            return expected(None, ty);
        };
        view.axes.push(Axis { length: word(ty, "inner_len")?, stride: word(ty, "inner_stride")? });
        Ok(view)
    }
}

/// Whether all the pointers in a part own their targets.
fn is_owned(part: &Part) -> bool {
    match part {
        Part::Pointer(pointer) => pointer.kind == PointerKind::Owning,
        Part::Array(array) => array.parts.iter().all(is_owned),
        Part::Enum(choice) => {
            choice.variants.iter().flat_map(|it| &it.parts).chain(&choice.otherwise).all(is_owned)
        }
    }
}

/// Whether the name that `text` starts with is that of a slice or `str`.
fn is_slice(text: &str) -> bool {
    text.starts_with('[') || text.split([',', '>']).next() == Some("str")
}

/// Gives a captured variable's name to those of its pointers that no inner closure has named.
fn name_pointers(parts: &mut [Part], name: &str) {
    for part in parts {
        match part {
            Part::Pointer(pointer) if pointer.name.is_empty() => pointer.name = name.into(),
            Part::Pointer(_) => {}
            Part::Array(array) => name_pointers(&mut array.parts, name),
            Part::Enum(choice) => {
                choice.variants.iter_mut().for_each(|variant| name_pointers(&mut variant.parts, name));
                name_pointers(&mut choice.otherwise, name);
            }
        }
    }
}
