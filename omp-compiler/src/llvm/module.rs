//! Contexts and modules.

use super::{
    Block, Builder, Linkage, Machine, Space, Type, Value, c_string, list,
    numbers::NUMBERS,
    sys::{Ref, llvm},
    take_buffer, take_message,
};
use std::{
    ffi::{CStr, c_char},
    fmt,
    ptr::null_mut,
};

/// Owns types and constants. Each thread works in its own.
pub struct Context(pub(super) Ref);

impl Context {
    pub fn new() -> Context {
        Context(llvm!(ContextCreate()))
    }

    pub fn empty(&self) -> Module<'_> {
        Module { raw: llvm!(ModuleCreateWithNameInContext(c"omp".as_ptr(), self.0)), context: self }
    }

    /// Reads text or bitcode.
    pub fn parse(&self, ir: &[u8]) -> Result<Module<'_>, String> {
        let (mut raw, mut message) = (null_mut(), null_mut());
        match llvm!(ParseIRInContext(self.0, buffer(ir), &mut raw, &mut message)) {
            0 => Ok(Module { raw, context: self }),
            _ => Err(take_message(message)),
        }
    }

    /// Reads bitcode, but leaves each function's body until it is linked. LLVM exits if it is damaged.
    pub fn parse_lazily(&self, bitcode: &[u8]) -> Module<'_> {
        let mut raw = null_mut();
        assert_eq!(llvm!(GetBitcodeModuleInContext2(self.0, buffer(bitcode), &mut raw)), 0);
        Module { raw, context: self }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        llvm!(ContextDispose(self.0));
    }
}

fn buffer(bytes: &[u8]) -> Ref {
    llvm!(CreateMemoryBufferWithMemoryRangeCopy(bytes.as_ptr().cast(), bytes.len(), c"omp".as_ptr()))
}

/// Functions and variables.
pub struct Module<'c> {
    pub(super) raw: Ref,
    pub context: &'c Context,
}

impl<'c> Module<'c> {
    pub fn functions(&self) -> Vec<Value> {
        list(llvm!(GetFirstFunction(self.raw)), |f| llvm!(GetNextFunction(f)), Value)
    }

    /// The functions that have bodies.
    pub fn definitions(&self) -> Vec<Value> {
        self.functions().into_iter().filter(|f| !f.is_declaration()).collect()
    }

    pub fn variables(&self) -> Vec<Value> {
        list(llvm!(GetFirstGlobal(self.raw)), |v| llvm!(GetNextGlobal(v)), Value)
    }

    pub fn aliases(&self) -> Vec<Value> {
        list(llvm!(GetFirstGlobalAlias(self.raw)), |a| llvm!(GetNextGlobalAlias(a)), Value)
    }

    /// Functions, then variables.
    pub fn globals(&self) -> Vec<Value> {
        [self.functions(), self.variables()].concat()
    }

    /// Every instruction of every function.
    pub fn instructions(&self) -> Vec<Value> {
        self.functions().into_iter().map(Value::instructions).collect::<Vec<_>>().concat()
    }

    pub fn function(&self, name: &str) -> Option<Value> {
        Value::new(llvm!(GetNamedFunctionWithLength(self.raw, name.as_ptr().cast(), name.len())))
    }

    pub fn variable(&self, name: &str) -> Option<Value> {
        Value::new(llvm!(GetNamedGlobalWithLength(self.raw, name.as_ptr().cast(), name.len())))
    }

    /// The direct calls to the function of this name.
    pub fn calls_to(&self, name: &str) -> Vec<Value> {
        self.function(name).map(Value::calls).unwrap_or_default()
    }

    /// Those of them that are in `caller`.
    pub fn calls_from(&self, caller: Value, name: &str) -> Vec<Value> {
        self.calls_to(name).into_iter().filter(|call| call.function() == caller).collect()
    }

    /// Erases the calls to a function whose result is not used.
    pub fn erase_calls(&self, name: &str) {
        self.calls_to(name).into_iter().for_each(Value::erase);
    }

    /// Replaces the calls to a function with an integer constant.
    pub fn fold_calls(&self, name: &str, result: u64) {
        self.calls_to(name).into_iter().for_each(|call| call.replace(call.ty().constant(result)));
    }

    /// The function of this name, which is declared if it is new.
    pub fn declare(&self, name: &str, ty: Type) -> Value {
        self.function(name)
            .unwrap_or_else(|| Value(llvm!(AddFunction(self.raw, c_string(name).as_ptr(), ty.0))))
    }

    /// Declares a variable.
    pub fn add_variable(&self, name: &str, ty: Type, space: Space) -> Value {
        Value(llvm!(AddGlobalInAddressSpace(self.raw, ty.0, c_string(name).as_ptr(), space as u32)))
    }

    /// Defines a constant that only this module can see.
    pub fn add_constant(&self, name: &str, value: Value, space: Space) -> Value {
        let variable = self.add_variable(name, value.ty(), space);
        variable.make_constant(value);
        variable.set_linkage(Linkage::Internal);
        variable
    }

    /// Defines a constant that holds `bytes`.
    pub fn add_bytes(&self, bytes: &[u8]) -> Value {
        let value =
            Value(llvm!(ConstStringInContext2(self.context.0, bytes.as_ptr().cast(), bytes.len(), 1)));
        let variable = self.add_constant("text", value, Space::Generic);
        llvm!(SetUnnamedAddress(variable.0, NUMBERS.unnamed_address));
        variable
    }

    pub fn size_of(&self, ty: Type) -> u64 {
        llvm!(ABISizeOfType(llvm!(GetModuleDataLayout(self.raw)), ty.0))
    }

    pub fn offset_of(&self, structure: Type, field: usize) -> u64 {
        llvm!(OffsetOfElement(llvm!(GetModuleDataLayout(self.raw)), structure.0, field as u32))
    }

    /// Gives the module `machine`'s triple and data layout, and drops its assembly.
    pub fn retarget(&self, machine: &Machine) {
        llvm!(SetTarget(self.raw, machine.triple.as_ptr()));
        let layout = llvm!(CreateTargetDataLayout(machine.raw));
        llvm!(SetModuleDataLayout(self.raw, layout));
        llvm!(DisposeTargetData(layout));
        llvm!(SetModuleInlineAsm2(self.raw, c"".as_ptr(), 0));
    }

    /// Moves in `other`'s external definitions, and those of the rest that something here needs.
    pub fn link(&self, other: Module<'c>) {
        let other = std::mem::ManuallyDrop::new(other);
        assert_eq!(llvm!(LinkModules2(self.raw, other.raw)), 0, "LLVM exits on a link error");
    }

    /// IR text as a module that can be linked into this one. The data layout decides default alignments.
    pub fn parse_alike(&self, ir: &str) -> Module<'c> {
        // SAFETY: both strings end in a NUL.
        let [triple, layout] = [llvm!(GetTarget(self.raw)), llvm!(GetDataLayoutStr(self.raw))]
            .map(|text| unsafe { CStr::from_ptr(text) });
        let ir = format!("target triple = {triple:?}\ntarget datalayout = {layout:?}\n{ir}");
        self.context.parse(ir.as_bytes()).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Runs a pipeline of LLVM's own passes, written as for `opt -passes`.
    pub fn run(&self, machine: &Machine, pipeline: &str) {
        run_passes(pipeline, |passes, options| llvm!(RunPasses(self.raw, passes, machine.raw, options)));
    }

    /// Runs a pipeline as if for no particular target.
    pub fn run_neutral(&self, pipeline: &str) {
        run_passes(pipeline, |passes, options| llvm!(RunPasses(self.raw, passes, null_mut(), options)));
    }

    /// Runs passes on one function, as if for a target that has the C library.
    pub fn run_as_host(&self, function: Value, pipeline: &str) {
        // SAFETY: the string ends in a NUL.
        let triple = unsafe { CStr::from_ptr(llvm!(GetTarget(self.raw))) }.to_owned();
        llvm!(SetTarget(self.raw, c"x86_64-unknown-linux-gnu".as_ptr()));
        run_passes(pipeline, |passes, options| {
            llvm!(RunPassesOnFunction(function.0, passes, null_mut(), options))
        });
        llvm!(SetTarget(self.raw, triple.as_ptr()));
    }

    /// Moves what comes before `instruction` in its block to a new one, which then jumps there. Returns that.
    pub fn split_before(&self, instruction: Value) -> Block {
        let rest = instruction.block();
        let head = Block(llvm!(InsertBasicBlockInContext(self.context.0, rest.0, c"".as_ptr())));
        for from in rest.predecessors() {
            let edges = from.successors().into_iter().enumerate().filter(|&(_, to)| to == rest);
            edges.for_each(|(index, _)| from.set_successor(index, head));
        }
        let builder = Builder::at_end(self, head);
        rest.instructions()
            .into_iter()
            .take_while(|&it| it != instruction)
            .for_each(|it| builder.move_here(it));
        builder.jump(rest);
        head
    }

    pub fn verify(&self) -> Result<(), String> {
        const RETURN_STATUS: u32 = 2;
        let mut message = null_mut();
        let broken = llvm!(VerifyModule(self.raw, RETURN_STATUS, &mut message)) != 0;
        let message = take_message(message);
        if broken { Err(message) } else { Ok(()) }
    }

    pub fn bitcode(&self) -> Vec<u8> {
        take_buffer(llvm!(WriteBitcodeToMemoryBuffer(self.raw)))
    }
}

fn run_passes(pipeline: &str, run: impl FnOnce(*const c_char, Ref) -> Ref) {
    let options = llvm!(CreatePassBuilderOptions());
    let error = run(c_string(pipeline).as_ptr(), options);
    llvm!(DisposePassBuilderOptions(options));
    if !error.is_null() {
        // SAFETY: the message ends in a NUL.
        panic!("{:?}", unsafe { CStr::from_ptr(llvm!(GetErrorMessage(error))) });
    }
}

impl Clone for Module<'_> {
    fn clone(&self) -> Self {
        Module { raw: llvm!(CloneModule(self.raw)), context: self.context }
    }
}

impl fmt::Display for Module<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&take_message(llvm!(PrintModuleToString(self.raw))))
    }
}

impl Drop for Module<'_> {
    fn drop(&mut self) {
        llvm!(DisposeModule(self.raw));
    }
}
