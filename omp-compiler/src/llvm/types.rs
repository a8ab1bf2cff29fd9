//! Types, and the constants made from them.

use super::{
    Context, Value,
    numbers::TypeClass,
    sys::{Ref, llvm},
    take_message,
};
use std::fmt;

/// Address spaces, which NVPTX and AMDGPU number alike.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Generic = 0,
    Global = 1,
    Shared = 3,
    Constant = 4,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Type(pub(super) Ref);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TypeKind {
    Void,
    Float,
    Double,
    Int(u32),
    Pointer,
    Vector(Type, u32),
    Other,
}

impl Context {
    pub fn void(&self) -> Type {
        Type(llvm!(VoidTypeInContext(self.0)))
    }

    pub fn int(&self, bits: u32) -> Type {
        Type(llvm!(IntTypeInContext(self.0, bits)))
    }

    pub fn float(&self) -> Type {
        Type(llvm!(FloatTypeInContext(self.0)))
    }

    pub fn double(&self) -> Type {
        Type(llvm!(DoubleTypeInContext(self.0)))
    }

    pub fn pointer(&self, space: Space) -> Type {
        Type(llvm!(PointerTypeInContext(self.0, space as u32)))
    }

    pub fn structure(&self, fields: &[Type]) -> Type {
        Type(llvm!(StructTypeInContext(self.0, fields.as_ptr().cast(), fields.len() as u32, 0)))
    }

    pub fn constant_structure(&self, fields: &[Value]) -> Value {
        Value(llvm!(ConstStructInContext(self.0, fields.as_ptr().cast(), fields.len() as u32, 0)))
    }
}

impl Type {
    pub fn kind(self) -> TypeKind {
        match TypeClass::new(llvm!(GetTypeKind(self.0))) {
            Some(TypeClass::Void) => TypeKind::Void,
            Some(TypeClass::Float) => TypeKind::Float,
            Some(TypeClass::Double) => TypeKind::Double,
            Some(TypeClass::Int) => TypeKind::Int(llvm!(GetIntTypeWidth(self.0))),
            Some(TypeClass::Pointer) => TypeKind::Pointer,
            Some(TypeClass::Vector) => {
                TypeKind::Vector(Type(llvm!(GetElementType(self.0))), llvm!(GetVectorSize(self.0)))
            }
            None => TypeKind::Other,
        }
    }

    /// A vector's element, or the type itself.
    pub fn scalar(self) -> Type {
        if let TypeKind::Vector(element, _) = self.kind() { element } else { self }
    }

    pub fn array(self, len: u64) -> Type {
        Type(llvm!(ArrayType2(self.0, len)))
    }

    pub fn vector(self, len: u32) -> Type {
        Type(llvm!(VectorType(self.0, len)))
    }

    /// The type of functions that return `self`.
    pub fn function(self, parameters: &[Type]) -> Type {
        Type(llvm!(FunctionType(self.0, parameters.as_ptr().cast(), parameters.len() as u32, 0)))
    }

    /// An integer of this type.
    pub fn constant(self, value: u64) -> Value {
        Value(llvm!(ConstInt(self.0, value, 0)))
    }

    pub fn zero(self) -> Value {
        Value(llvm!(ConstNull(self.0)))
    }

    pub fn poison(self) -> Value {
        Value(llvm!(GetPoison(self.0)))
    }

    pub fn undefined(self) -> Value {
        Value(llvm!(GetUndef(self.0)))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&take_message(llvm!(PrintTypeToString(self.0))))
    }
}
