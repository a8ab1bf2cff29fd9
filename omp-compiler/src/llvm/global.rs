//! Functions and variables, and the attributes of functions and calls.

use super::{
    Block, Convention, Kind, Linkage, Memory, Opcode, Type, Value, c_string, list, numbers::NUMBERS,
    sys::llvm,
};
use std::ptr::null_mut;

/// What an attribute belongs to.
#[derive(Clone, Copy)]
pub enum Position {
    Function,
    Parameter(u32),
}

impl Position {
    fn index(self) -> u32 {
        match self {
            Position::Function => u32::MAX,
            Position::Parameter(index) => index + 1,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Attribute<'a> {
    Flag(&'a str),
    Number(&'a str, u64),
    Typed(&'a str, Type),
    Text(&'a str, &'a str),
}

fn attribute_kind(name: &str) -> u32 {
    llvm!(GetEnumAttributeKindForName(name.as_ptr().cast(), name.len()))
}

impl Value {
    pub fn is_declaration(self) -> bool {
        llvm!(IsDeclaration(self.0)) != 0
    }

    pub fn is_local(self) -> bool {
        matches!(Linkage::new(llvm!(GetLinkage(self.0))), Some(Linkage::Internal | Linkage::Private))
    }

    pub fn is_external(self) -> bool {
        llvm!(GetLinkage(self.0)) == Linkage::External.number()
    }

    pub fn set_linkage(self, linkage: Linkage) {
        llvm!(SetVisibility(self.0, NUMBERS.default_visibility));
        llvm!(SetLinkage(self.0, linkage.number()));
    }

    /// Puts a function or variable in the named section, or the default one, outside any COMDAT group.
    pub fn set_section(self, name: &str) {
        llvm!(SetSection(self.0, c_string(name).as_ptr()));
        llvm!(SetComdat(self.0, null_mut()));
    }

    /// A function's signature, or the type of what a variable holds.
    pub fn value_type(self) -> Type {
        Type(llvm!(GlobalGetValueType(self.0)))
    }

    pub fn initializer(self) -> Option<Value> {
        Value::new(llvm!(GetInitializer(self.0)))
    }

    pub fn set_initializer(self, value: Value) {
        llvm!(SetInitializer(self.0, value.0));
    }

    pub fn make_constant(self, value: Value) {
        self.set_initializer(value);
        llvm!(SetGlobalConstant(self.0, 1));
    }

    pub fn is_constant_variable(self) -> bool {
        self.kind() == Kind::Variable && llvm!(IsGlobalConstant(self.0)) != 0
    }

    pub fn is_thread_local(self) -> bool {
        llvm!(IsThreadLocal(self.0)) != 0
    }

    /// Of a variable, an `alloca`, a load or a store.
    pub fn alignment(self) -> u64 {
        llvm!(GetAlignment(self.0)).max(1).into()
    }

    pub fn set_alignment(self, bytes: u64) {
        llvm!(SetAlignment(self.0, bytes as u32));
    }

    /// Erases a function, variable or instruction that nothing uses.
    pub fn erase(self) {
        match self.kind() {
            Kind::Function => llvm!(DeleteFunction(self.0)),
            Kind::Variable => llvm!(DeleteGlobal(self.0)),
            _ => llvm!(InstructionEraseFromParent(self.0)),
        }
    }

    /// Hands the uses to `with`, and erases `self`.
    pub fn replace(self, with: Value) {
        self.replace_uses(with);
        self.erase();
    }

    pub fn parameter(self, index: u32) -> Value {
        Value(llvm!(GetParam(self.0, index)))
    }

    pub fn blocks(self) -> Vec<Block> {
        list(llvm!(GetFirstBasicBlock(self.0)), |b| llvm!(GetNextBasicBlock(b)), Block)
    }

    pub fn append_block(self) -> Block {
        Block(llvm!(AppendBasicBlockInContext(self.context(), self.0, c"".as_ptr())))
    }

    pub fn instructions(self) -> Vec<Value> {
        self.blocks().into_iter().map(Block::instructions).collect::<Vec<_>>().concat()
    }

    /// Where a function starts.
    pub fn first_instruction(self) -> Value {
        Value(llvm!(GetFirstInstruction(llvm!(GetFirstBasicBlock(self.0)))))
    }

    /// A function's first instruction that is not an `alloca`.
    pub fn after_locals(self) -> Value {
        let entry = self.first_instruction().block().instructions();
        entry.into_iter().find(|it| !it.is(Opcode::Alloca)).expect("a terminator")
    }

    /// The direct calls to a function.
    pub fn calls(self) -> Vec<Value> {
        let mut calls = self.users();
        calls.retain(|user| user.callee() == Some(self));
        calls.dedup();
        calls.reverse();
        calls
    }

    pub fn set_convention(self, convention: Convention) {
        llvm!(SetFunctionCallConv(self.0, convention.number()));
    }

    /// Of a function.
    pub fn remove_parameter_attribute(self, index: u32, name: &str) {
        llvm!(RemoveEnumAttributeAtIndex(self.0, Position::Parameter(index).index(), attribute_kind(name)));
    }

    pub fn remove_personality(self) {
        llvm!(SetPersonalityFn(self.0, null_mut()));
    }

    /// On a function or a call.
    pub fn add_attribute(self, position: Position, attribute: Attribute<'_>) {
        let context = self.context();
        let attribute = match attribute {
            Attribute::Flag(name) => llvm!(CreateEnumAttribute(context, attribute_kind(name), 0)),
            Attribute::Number(name, value) => {
                llvm!(CreateEnumAttribute(context, attribute_kind(name), value))
            }
            Attribute::Typed(name, ty) => llvm!(CreateTypeAttribute(context, attribute_kind(name), ty.0)),
            Attribute::Text(key, value) => {
                let (key_len, value_len) = (key.len() as u32, value.len() as u32);
                llvm!(CreateStringAttribute(
                    context,
                    key.as_ptr().cast(),
                    key_len,
                    value.as_ptr().cast(),
                    value_len
                ))
            }
        };
        if self.is(Opcode::Call) {
            llvm!(AddCallSiteAttribute(self.0, position.index(), attribute));
        } else {
            llvm!(AddAttributeAtIndex(self.0, position.index(), attribute));
        }
    }

    /// On a function or a call as a whole.
    pub fn add_flag(self, name: &str) {
        self.add_attribute(Position::Function, Attribute::Flag(name));
    }

    pub fn add_flags(self, names: &[&str]) {
        names.iter().for_each(|name| self.add_flag(name));
    }

    /// Gives a function an attribute that LLVM keeps as text.
    pub fn add_text_attribute(self, key: &str, value: impl ToString) {
        self.add_attribute(Position::Function, Attribute::Text(key, &value.to_string()));
    }

    /// Has a function inlined at every call, even if it was `#[inline(never)]`.
    pub fn force_inline(self) {
        self.remove_attribute("noinline");
        self.add_flag("alwaysinline");
    }

    /// Says all that a function or a call may read and write.
    pub fn limit_memory(self, memory: Memory) {
        self.add_attribute(Position::Function, Attribute::Number("memory", NUMBERS.memory[memory as usize]));
    }

    /// Whether a function or a call is known to touch no memory.
    pub fn touches_no_memory(self) -> bool {
        self.attribute(Position::Function, "memory") == Some(NUMBERS.memory[Memory::None as usize])
    }

    /// Whether a function is known to keep no copy of the pointer in this parameter.
    pub fn does_not_capture(self, parameter: u32) -> bool {
        self.attribute(Position::Parameter(parameter), "captures") == Some(NUMBERS.captures_none)
    }

    /// The number in an attribute of a function or a call, or 0 for a flag that is present.
    pub fn attribute(self, position: Position, name: &str) -> Option<u64> {
        let attribute = if self.is(Opcode::Call) {
            llvm!(GetCallSiteEnumAttribute(self.0, position.index(), attribute_kind(name)))
        } else {
            llvm!(GetEnumAttributeAtIndex(self.0, position.index(), attribute_kind(name)))
        };
        (!attribute.is_null()).then(|| llvm!(GetEnumAttributeValue(attribute)))
    }

    pub fn has_flag(self, name: &str) -> bool {
        self.attribute(Position::Function, name).is_some()
    }

    /// Whether a function has an attribute that LLVM keeps as text.
    pub fn has_text_attribute(self, key: &str) -> bool {
        let index = Position::Function.index();
        !llvm!(GetStringAttributeAtIndex(self.0, index, key.as_ptr().cast(), key.len() as u32)).is_null()
    }

    /// From a function or a call as a whole. Only functions lose attributes that LLVM keeps as text.
    pub fn remove_attribute(self, name: &str) {
        let index = Position::Function.index();
        match attribute_kind(name) {
            0 => llvm!(RemoveStringAttributeAtIndex(self.0, index, name.as_ptr().cast(), name.len() as u32)),
            kind if self.is(Opcode::Call) => llvm!(RemoveCallSiteEnumAttribute(self.0, index, kind)),
            kind => llvm!(RemoveEnumAttributeAtIndex(self.0, index, kind)),
        }
    }
}
