//! The numbers that LLVM's C API uses for opcodes, kinds and the like, learnt from the LLVM that is loaded.
//!
//! A new release may renumber an enumeration, as LLVM 23 did the kinds of values. IR's text is far more stable. So each
//! variant here is declared with a sample of IR, and its number is whatever LLVM says of that sample.

use super::{
    Context,
    sys::{Ref, llvm},
};
use std::{ffi::c_char, sync::LazyLock};

/// A function to ask LLVM about. The parts are pieces of IR.
#[derive(Clone, Copy, Default)]
struct Sample<'a> {
    prefix: &'a str,
    parameter: &'a str,
    suffix: &'a str,
    instruction: &'a str,
    metadata: &'a str,
}

impl Sample<'_> {
    /// Gives `read` the function and its first instruction.
    fn ask<T>(self, read: impl FnOnce(Ref, Ref) -> T) -> T {
        let Sample { prefix, parameter, suffix, instruction, metadata } = self;
        let ir = format!(
            "@variable = global i8 0
             define {prefix} void @f(ptr {parameter} %p, i32 %i, float %x, i1 %c) {suffix} {{
               entry: {instruction}
               unreachable
               next: %later = freeze i32 %i
               unreachable
             }}
             {metadata}"
        );
        let context = Context::new();
        let module = context.parse(ir.as_bytes()).unwrap_or_else(|error| panic!("this LLVM refuses {error}"));
        let function = llvm!(GetFirstFunction(module.raw));
        read(function, llvm!(GetFirstInstruction(llvm!(GetFirstBasicBlock(function)))))
    }
}

fn of_instruction<T>(instruction: &str, read: impl FnOnce(Ref) -> T) -> T {
    Sample { instruction, ..Sample::default() }.ask(|_, instruction| read(instruction))
}

fn of_prefix(prefix: &str, read: impl FnOnce(Ref) -> u32) -> u32 {
    Sample { prefix, ..Sample::default() }.ask(|function, _| read(function))
}

/// Declares an enum. Each variant lists its samples, and the closure finds a sample's number.
macro_rules! numbered {
    ($(#[$doc:meta])* $name:ident by $read:expr; $($(#[$note:meta])* $variant:ident = $($sample:literal)|+,)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$note])* $variant),* }

        #[allow(dead_code, reason = "some numbers are only read, and some only written")]
        impl $name {
            /// The variants by number, and the numbers by variant.
            fn tables() -> &'static (Vec<Option<$name>>, Vec<u32>) {
                static TABLES: LazyLock<(Vec<Option<$name>>, Vec<u32>)> =
                    LazyLock::new(|| learn(&[$(($name::$variant, &[$($sample),+])),*], $read));
                &TABLES
            }

            pub(super) fn new(number: u32) -> Option<$name> {
                let variants = &Self::tables().0;
                if (number as usize) < variants.len() { variants[number as usize] } else { None }
            }

            pub(super) fn number(self) -> u32 {
                Self::tables().1[self as usize]
            }
        }
    };
}

fn learn<T: Copy + PartialEq>(
    variants: &[(T, &[&str])],
    read: fn(&str) -> u32,
) -> (Vec<Option<T>>, Vec<u32>) {
    let mut by_number = Vec::new();
    for &(variant, samples) in variants {
        for sample in samples {
            let number = read(sample) as usize;
            by_number.resize(by_number.len().max(number + 1), None);
            assert!(*by_number[number].get_or_insert(variant) == variant, "`{sample}` shares its number");
        }
    }
    let number =
        |variant| by_number.iter().position(|&it| it == Some(variant)).expect("it has a sample") as u32;
    let numbers = variants.iter().map(|&(variant, _)| number(variant)).collect();
    (by_number, numbers)
}

numbered! {
    /// What a value is. Each sample has one as its last operand.
    Kind by |sample| of_instruction(sample, |it| {
        llvm!(GetValueKind(llvm!(GetOperand(it, llvm!(GetNumOperands(it)) as u32 - 1))))
    });
    Argument = "freeze i32 %i",
    Function = "freeze ptr @f",
    Variable = "freeze ptr @variable",
    Expression = "freeze i64 ptrtoint (ptr @variable to i64)",
    Struct = "freeze { ptr } { ptr @variable }",
    /// An array of plain numbers.
    Data = r#"freeze [1 x i8] c"a""#,
    /// Zeros, or bytes with no defined value.
    Blank = "freeze i32 undef" | "freeze i32 poison" | "freeze ptr null" | "freeze [2 x i8] zeroinitializer",
    Int = "freeze i32 1",
    Asm = r#"call void asm "", ""()"#,
    Instruction = "freeze i32 %later",
    Other = "freeze float 1.0",
}

numbered! {
    /// The operations that some pass looks for or builds.
    Opcode by |sample| of_instruction(sample, |it| llvm!(GetInstructionOpcode(it)));
    // Before LLVM 23, a jump has this opcode too.
    Branch = "br i1 %c, label %next, label %next",
    Unreachable = "unreachable",
    Add = "add i32 %i, %i",
    Sub = "sub i32 %i, %i",
    Mul = "mul i32 %i, %i",
    UDiv = "udiv i32 %i, %i",
    SDiv = "sdiv i32 %i, %i",
    URem = "urem i32 %i, %i",
    SRem = "srem i32 %i, %i",
    FDiv = "fdiv float %x, %x",
    FRem = "frem float %x, %x",
    Shl = "shl i32 %i, %i",
    And = "and i32 %i, %i",
    Or = "or i32 %i, %i",
    Xor = "xor i32 %i, %i",
    Alloca = "alloca i8",
    Load = "load i8, ptr %p",
    Store = "store i32 %i, ptr %p",
    Gep = "getelementptr i8, ptr %p, i32 %i",
    Trunc = "trunc i32 %i to i8",
    ZExt = "zext i32 %i to i64",
    SExt = "sext i32 %i to i64",
    FpToUi = "fptoui float %x to i32",
    FpToSi = "fptosi float %x to i32",
    UiToFp = "uitofp i32 %i to float",
    SiToFp = "sitofp i32 %i to float",
    PtrToInt = "ptrtoint ptr %p to i64",
    IntToPtr = "inttoptr i32 %i to ptr",
    BitCast = "bitcast i32 %i to float",
    AddrSpaceCast = "addrspacecast ptr %p to ptr addrspace(1)",
    ICmp = "icmp eq i32 %i, %i",
    FCmp = "fcmp oeq float %x, %x",
    Phi = "phi i32 [%i, %next]",
    Select = "select i1 %c, i32 %i, i32 %i",
    Freeze = "freeze i32 %i",
    Call = "call void %p()",
    CallBr = r#"callbr void asm "", ""() to label %next []"#,
    Fence = "fence acquire",
    CmpXchg = "cmpxchg ptr %p, i32 %i, i32 %i monotonic monotonic",
    AtomicRmw = "atomicrmw add ptr %p, i32 %i monotonic",
}

numbered! {
    /// How integers are compared.
    Predicate by |sample| of_instruction(&format!("icmp {sample} i32 %i, %i"), |it| llvm!(GetICmpPredicate(it)));
    Eq = "eq", Ne = "ne", Ugt = "ugt", Uge = "uge", Ult = "ult", Ule = "ule",
    Sgt = "sgt", Sge = "sge", Slt = "slt", Sle = "sle",
}

numbered! {
    /// What a comparison of floats for less or greater says if one is a NaN.
    IfNan by |sample| of_instruction(&format!("fcmp {sample} float %x, %x"), |it| llvm!(GetFCmpPredicate(it)));
    False = "olt" | "ole" | "ogt" | "oge",
    True = "ult" | "ule" | "ugt" | "uge",
}

numbered! {
    /// Of an atomic operation.
    Ordering by |sample| of_instruction(sample, |it| llvm!(GetOrdering(it)));
    Unordered = "load atomic i8, ptr %p unordered, align 1",
    Relaxed = "load atomic i8, ptr %p monotonic, align 1",
    Acquire = "fence acquire",
    Release = "fence release",
    AcqRel = "fence acq_rel",
    SeqCst = "fence seq_cst",
}

numbered! {
    /// The kinds of type that [`TypeKind`](super::TypeKind) tells apart. Each sample has such a result.
    TypeClass by |sample| of_instruction(sample, |it| llvm!(GetTypeKind(llvm!(TypeOf(it)))));
    Void = "unreachable",
    Float = "load float, ptr %p",
    Double = "load double, ptr %p",
    Int = "load i8, ptr %p",
    Pointer = "load ptr, ptr %p",
    Vector = "load <2 x i8>, ptr %p",
}

numbered! {
    /// Who can see a function or a variable.
    Linkage by |sample| of_prefix(sample, |it| llvm!(GetLinkage(it)));
    External = "external",
    /// Dropped if unused, and never assumed to hold its initial value.
    LinkOnce = "linkonce",
    /// Linked only if needed, and dropped if unused.
    LinkOnceOdr = "linkonce_odr",
    Internal = "internal",
    Private = "private",
}

numbered! {
    /// How a function is called.
    Convention by |sample| of_prefix(sample, |it| llvm!(GetFunctionCallConv(it)));
    C = "ccc",
    PtxKernel = "ptx_kernel",
    AmdKernel = "amdgpu_kernel",
}

/// What a call may read and write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Memory {
    None,
    /// Only what the program cannot name. Such calls keep their order, and loads and stores pass them.
    Inaccessible,
}

/// The numbers that belong to no enum of ours.
pub(super) struct Numbers {
    pub default_visibility: u32,
    pub unnamed_address: u32,
    /// The value of the attribute `memory`, by [`Memory`].
    pub memory: [u64; 2],
    pub captures_none: u64,
    /// The operations of `atomicrmw`, as IR spells them.
    pub rmw_operations: [(u32, &'static str); 12],
    /// The kind of the metadata for a function.
    pub subprogram: u32,
    /// Operands of metadata: a lexical block's parent, and a function's two names.
    pub parent_operand: u32,
    pub name_operands: [u32; 2],
}

pub(super) static NUMBERS: LazyLock<Numbers> = LazyLock::new(|| {
    let attribute = |function, index, name: &str| {
        let kind = llvm!(GetEnumAttributeKindForName(name.as_ptr().cast(), name.len()));
        llvm!(GetEnumAttributeValue(llvm!(GetEnumAttributeAtIndex(function, index, kind))))
    };
    let operations = ["xchg", "add", "sub", "and", "nand", "or", "xor", "max", "min", "umax", "umin", "fadd"];
    let (subprogram, parent_operand, name_operands) = learn_scopes();
    Numbers {
        default_visibility: of_prefix("default", |it| llvm!(GetVisibility(it))),
        unnamed_address: Sample { suffix: "unnamed_addr", ..Sample::default() }
            .ask(|function, _| llvm!(GetUnnamedAddress(function))),
        memory: ["memory(none)", "memory(inaccessiblemem: readwrite)"].map(|suffix| {
            Sample { suffix, ..Sample::default() }.ask(|function, _| attribute(function, u32::MAX, "memory"))
        }),
        captures_none: Sample { parameter: "captures(none)", ..Sample::default() }
            .ask(|function, _| attribute(function, 1, "captures")),
        rmw_operations: operations.map(|name| {
            let value = if name == "fadd" { "float %x" } else { "i32 %i" };
            let sample = format!("atomicrmw {name} ptr %p, {value} monotonic");
            (of_instruction(&sample, |it| llvm!(GetAtomicRMWBinOp(it))), name)
        }),
        subprogram,
        parent_operand,
        name_operands,
    }
});

fn learn_scopes() -> (u32, u32, [u32; 2]) {
    let metadata = r#"!0 = distinct !DISubprogram(name: "short", linkageName: "mangled", type: !DISubroutineType(types: !{}))
                      !1 = distinct !DILexicalBlock(scope: !0)"#;
    let instruction = "unreachable, !dbg !DILocation(scope: !1)";
    Sample { suffix: "!dbg !0", instruction, metadata, ..Sample::default() }.ask(|function, instruction| {
        let context = llvm!(GetTypeContext(llvm!(TypeOf(function))));
        let position = |node, wanted| {
            let [node, wanted] = [node, wanted].map(|it| llvm!(MetadataAsValue(context, it)));
            let mut indices = 0..llvm!(GetNumOperands(node)) as u32;
            indices.find(|&index| llvm!(GetOperand(node, index)) == wanted).expect("it is an operand")
        };
        let text =
            |text: &str| llvm!(MDStringInContext2(context, text.as_ptr().cast::<c_char>(), text.len()));
        let program = llvm!(GetSubprogram(function));
        let block = llvm!(DILocationGetScope(llvm!(InstructionGetDebugLoc(instruction))));
        let names = ["mangled", "short"].map(|name| position(program, text(name)));
        (llvm!(GetMetadataKind(program)), position(block, program), names)
    })
}

/// Fast-math flags.
#[derive(Clone, Copy)]
pub struct FastMath(pub(super) u32);

impl FastMath {
    /// From flags as IR spells them, such as `contract nsz`.
    pub fn new(flags: &str) -> FastMath {
        FastMath(of_instruction(&format!("fneg {flags} float %x"), |it| llvm!(GetFastMathFlags(it))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    #[test]
    fn what_has_no_sample_is_not_taken_for_something_else() {
        let module = testing::parse(
            "define void @f(ptr %p, i32 %i) { %x = lshr i32 %i, 5  store <2 x i8> <i8 1, i8 2>, ptr %p  ret void }",
        );
        let [shift, store, _] = module.instructions()[..] else { unreachable!() };
        assert_eq!((shift.opcode(), store.opcode()), (None, Some(Opcode::Store)));
        assert_eq!(
            [shift, shift.operand(1), store.operand(0)].map(|it| it.kind()),
            [Kind::Instruction, Kind::Int, Kind::Other]
        );
    }

    #[test]
    #[should_panic = "`b` shares its number"]
    fn variants_that_llvm_does_not_tell_apart_stop_the_build() {
        learn(&[(0, &["a"]), (1, &["b"])], |_| 7);
    }
}
