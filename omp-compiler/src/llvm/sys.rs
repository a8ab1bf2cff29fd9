//! The part of LLVM's C API that we use, found at run time in the toolchain's shared library.

use libloading::Library;
use std::{
    ffi::{c_char, c_int, c_uint, c_void},
    path::Path,
    sync::OnceLock,
};

/// Any of LLVM's opaque references.
pub type Ref = *mut c_void;
type Text = *const c_char;
type Bool = c_int;

static API: OnceLock<Api> = OnceLock::new();

/// Opens the library for the rest of the process, and registers its back ends. A second call does nothing.
pub fn load(path: &Path) -> Result<(), libloading::Error> {
    // SAFETY: the library is the toolchain's LLVM, or the one that the user names, whose initialisers only register its
    // own options.
    let library = &*Box::leak(Box::new(unsafe { Library::new(path) }?));
    let api = Api::find(library)?;
    let mut initializers = Vec::new();
    for target in ["NVPTX", "AMDGPU", "X86", "AArch64"] {
        // PTX stays text, so LLVM has no parser for it.
        let parser = (target != "NVPTX").then_some("AsmParser");
        for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter"].into_iter().chain(parser) {
            // SAFETY: LLVM's headers declare each of these with no parameters and no result.
            initializers
                .push(unsafe { library.get::<extern "C" fn()>(format!("LLVMInitialize{target}{part}")) }?);
        }
    }
    API.get_or_init(|| {
        initializers.iter().for_each(|initialize| initialize());
        api
    });
    Ok(())
}

pub fn api() -> &'static Api {
    API.get().expect("LLVM is loaded before it is used")
}

/// Calls LLVM.
macro_rules! llvm {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        #[allow(unused_unsafe, clippy::macro_metavars_in_unsafe)]
        // SAFETY: the wrappers pass handles of the kind that each function asks for, and buffers with their
        // true lengths. That the handles are live is the rule in this module's documentation.
        unsafe { ($crate::llvm::sys::api().$name)($($argument),*) }
    }};
}
pub(super) use llvm;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Api {
            fn find(library: &'static Library) -> Result<Api, libloading::Error> {
                // SAFETY: each signature is the one in LLVM's headers, and the library is never closed.
                unsafe { Ok(Api { $($name: *library.get(concat!("LLVM", stringify!($name)))?,)* }) }
            }
        }
    };
}

functions! {
    // Contexts and modules
    GetVersion(*mut c_uint, *mut c_uint, *mut c_uint);
    ContextCreate() -> Ref;
    ContextDispose(Ref);
    ModuleCreateWithNameInContext(Text, Ref) -> Ref;
    CloneModule(Ref) -> Ref;
    DisposeModule(Ref);
    DisposeMessage(*mut c_char);
    CreateMemoryBufferWithMemoryRangeCopy(Text, usize, Text) -> Ref;
    GetBufferStart(Ref) -> Text;
    GetBufferSize(Ref) -> usize;
    DisposeMemoryBuffer(Ref);
    ParseIRInContext(Ref, Ref, *mut Ref, *mut *mut c_char) -> Bool;
    GetBitcodeModuleInContext2(Ref, Ref, *mut Ref) -> Bool;
    WriteBitcodeToMemoryBuffer(Ref) -> Ref;
    PrintModuleToString(Ref) -> *mut c_char;
    LinkModules2(Ref, Ref) -> Bool;
    VerifyModule(Ref, c_uint, *mut *mut c_char) -> Bool;
    GetDataLayoutStr(Ref) -> Text;
    GetTarget(Ref) -> Text;
    SetTarget(Ref, Text);
    SetModuleInlineAsm2(Ref, Text, usize);
    GetModuleDataLayout(Ref) -> Ref;
    SetModuleDataLayout(Ref, Ref);
    GetFirstFunction(Ref) -> Ref;
    GetNextFunction(Ref) -> Ref;
    GetFirstGlobal(Ref) -> Ref;
    GetNextGlobal(Ref) -> Ref;
    GetFirstGlobalAlias(Ref) -> Ref;
    GetNextGlobalAlias(Ref) -> Ref;
    GetNamedFunctionWithLength(Ref, Text, usize) -> Ref;
    GetNamedGlobalWithLength(Ref, Text, usize) -> Ref;
    AddFunction(Ref, Text, Ref) -> Ref;
    AddGlobalInAddressSpace(Ref, Ref, Text, c_uint) -> Ref;

    // Targets and passes
    ParseCommandLineOptions(c_int, *const Text, Text);
    GetTargetFromTriple(Text, *mut Ref, *mut *mut c_char) -> Bool;
    CreateTargetMachine(Ref, Text, Text, Text, c_uint, c_uint, c_uint) -> Ref;
    DisposeTargetMachine(Ref);
    CreateTargetDataLayout(Ref) -> Ref;
    DisposeTargetData(Ref);
    TargetMachineEmitToMemoryBuffer(Ref, Ref, c_uint, *mut *mut c_char, *mut Ref) -> Bool;
    CreatePassBuilderOptions() -> Ref;
    DisposePassBuilderOptions(Ref);
    RunPasses(Ref, Text, Ref, Ref) -> Ref;
    RunPassesOnFunction(Ref, Text, Ref, Ref) -> Ref;
    GetErrorMessage(Ref) -> *mut c_char;

    // Types
    TypeOf(Ref) -> Ref;
    GetTypeKind(Ref) -> c_uint;
    GetTypeContext(Ref) -> Ref;
    PrintTypeToString(Ref) -> *mut c_char;
    VoidTypeInContext(Ref) -> Ref;
    IntTypeInContext(Ref, c_uint) -> Ref;
    FloatTypeInContext(Ref) -> Ref;
    DoubleTypeInContext(Ref) -> Ref;
    PointerTypeInContext(Ref, c_uint) -> Ref;
    StructTypeInContext(Ref, *const Ref, c_uint, Bool) -> Ref;
    ArrayType2(Ref, u64) -> Ref;
    VectorType(Ref, c_uint) -> Ref;
    FunctionType(Ref, *const Ref, c_uint, Bool) -> Ref;
    GetIntTypeWidth(Ref) -> c_uint;
    GetElementType(Ref) -> Ref;
    GetVectorSize(Ref) -> c_uint;
    ABISizeOfType(Ref, Ref) -> u64;
    OffsetOfElement(Ref, Ref, c_uint) -> u64;

    // Values and constants
    GetValueKind(Ref) -> c_uint;
    GetValueName2(Ref, *mut usize) -> Text;
    SetValueName2(Ref, Text, usize);
    GetFirstUse(Ref) -> Ref;
    GetNextUse(Ref) -> Ref;
    GetUser(Ref) -> Ref;
    GetNumOperands(Ref) -> c_int;
    GetOperand(Ref, c_uint) -> Ref;
    SetOperand(Ref, c_uint, Ref);
    ReplaceAllUsesWith(Ref, Ref);
    ConstInt(Ref, u64, Bool) -> Ref;
    ConstNull(Ref) -> Ref;
    GetPoison(Ref) -> Ref;
    GetUndef(Ref) -> Ref;
    ConstIntGetZExtValue(Ref) -> u64;
    ConstIntGetSExtValue(Ref) -> i64;
    ConstStringInContext2(Ref, Text, usize, Bool) -> Ref;
    ConstStructInContext(Ref, *const Ref, c_uint, Bool) -> Ref;
    ConstAddrSpaceCast(Ref, Ref) -> Ref;
    ConstIntToPtr(Ref, Ref) -> Ref;
    ConstGEP2(Ref, Ref, *const Ref, c_uint) -> Ref;
    GetConstOpcode(Ref) -> c_uint;
    IsConstantString(Ref) -> Bool;
    GetAsString(Ref, *mut usize) -> Text;
    PrintValueToString(Ref) -> *mut c_char;
    GetInlineAsm(Ref, Text, usize, Text, usize, Bool, Bool, c_uint, Bool) -> Ref;
    GetInlineAsmAsmString(Ref, *mut usize) -> Text;
    GetInlineAsmConstraintString(Ref, *mut usize) -> Text;

    // Globals and functions
    IsDeclaration(Ref) -> Bool;
    GetLinkage(Ref) -> c_uint;
    SetLinkage(Ref, c_uint);
    GetVisibility(Ref) -> c_uint;
    SetVisibility(Ref, c_uint);
    SetSection(Ref, Text);
    SetComdat(Ref, Ref);
    GetUnnamedAddress(Ref) -> c_uint;
    SetUnnamedAddress(Ref, c_uint);
    GlobalGetValueType(Ref) -> Ref;
    GetInitializer(Ref) -> Ref;
    SetInitializer(Ref, Ref);
    IsGlobalConstant(Ref) -> Bool;
    SetGlobalConstant(Ref, Bool);
    IsThreadLocal(Ref) -> Bool;
    GetAlignment(Ref) -> c_uint;
    SetAlignment(Ref, c_uint);
    DeleteGlobal(Ref);
    DeleteFunction(Ref);
    GetParam(Ref, c_uint) -> Ref;
    GetFunctionCallConv(Ref) -> c_uint;
    SetFunctionCallConv(Ref, c_uint);
    SetPersonalityFn(Ref, Ref);
    GetEnumAttributeKindForName(Text, usize) -> c_uint;
    CreateEnumAttribute(Ref, c_uint, u64) -> Ref;
    CreateTypeAttribute(Ref, c_uint, Ref) -> Ref;
    CreateStringAttribute(Ref, Text, c_uint, Text, c_uint) -> Ref;
    GetEnumAttributeValue(Ref) -> u64;
    AddAttributeAtIndex(Ref, c_uint, Ref);
    GetEnumAttributeAtIndex(Ref, c_uint, c_uint) -> Ref;
    GetStringAttributeAtIndex(Ref, c_uint, Text, c_uint) -> Ref;
    RemoveEnumAttributeAtIndex(Ref, c_uint, c_uint);
    RemoveStringAttributeAtIndex(Ref, c_uint, Text, c_uint);
    AddCallSiteAttribute(Ref, c_uint, Ref);
    GetCallSiteEnumAttribute(Ref, c_uint, c_uint) -> Ref;
    RemoveCallSiteEnumAttribute(Ref, c_uint, c_uint);

    // Blocks and instructions
    GetFirstBasicBlock(Ref) -> Ref;
    GetNextBasicBlock(Ref) -> Ref;
    AppendBasicBlockInContext(Ref, Ref, Text) -> Ref;
    InsertBasicBlockInContext(Ref, Ref, Text) -> Ref;
    GetBasicBlockParent(Ref) -> Ref;
    GetBasicBlockTerminator(Ref) -> Ref;
    BasicBlockAsValue(Ref) -> Ref;
    GetFirstInstruction(Ref) -> Ref;
    GetNextInstruction(Ref) -> Ref;
    GetPreviousInstruction(Ref) -> Ref;
    GetInstructionParent(Ref) -> Ref;
    GetInstructionOpcode(Ref) -> c_uint;
    InstructionEraseFromParent(Ref);
    InstructionRemoveFromParent(Ref);
    InstructionClone(Ref) -> Ref;
    GetNumSuccessors(Ref) -> c_uint;
    GetSuccessor(Ref, c_uint) -> Ref;
    SetSuccessor(Ref, c_uint, Ref);
    GetCondition(Ref) -> Ref;
    SetCondition(Ref, Ref);
    GetCalledValue(Ref) -> Ref;
    GetCalledFunctionType(Ref) -> Ref;
    GetNumArgOperands(Ref) -> c_uint;
    GetICmpPredicate(Ref) -> c_uint;
    GetFCmpPredicate(Ref) -> c_uint;
    GetIsDisjoint(Ref) -> Bool;
    CountIncoming(Ref) -> c_uint;
    GetIncomingBlock(Ref, c_uint) -> Ref;
    AddIncoming(Ref, *const Ref, *const Ref, c_uint);
    GetAllocatedType(Ref) -> Ref;
    GetGEPSourceElementType(Ref) -> Ref;
    GetVolatile(Ref) -> Bool;
    GetOrdering(Ref) -> c_uint;
    IsAtomicSingleThread(Ref) -> Bool;
    GetSyncScopeID(Ref, Text, usize) -> c_uint;
    SetAtomicSyncScopeID(Ref, c_uint);
    GetAtomicRMWBinOp(Ref) -> c_uint;
    GetCmpXchgSuccessOrdering(Ref) -> c_uint;
    GetCmpXchgFailureOrdering(Ref) -> c_uint;
    CanValueUseFastMathFlags(Ref) -> Bool;
    GetFastMathFlags(Ref) -> c_uint;
    SetFastMathFlags(Ref, c_uint);

    // Builders
    CreateBuilderInContext(Ref) -> Ref;
    DisposeBuilder(Ref);
    PositionBuilderBefore(Ref, Ref);
    PositionBuilderAtEnd(Ref, Ref);
    InsertIntoBuilder(Ref, Ref);
    BuildCall2(Ref, Ref, Ref, *const Ref, c_uint, Text) -> Ref;
    BuildBinOp(Ref, c_uint, Ref, Ref, Text) -> Ref;
    BuildCast(Ref, c_uint, Ref, Ref, Text) -> Ref;
    BuildICmp(Ref, c_uint, Ref, Ref, Text) -> Ref;
    BuildSelect(Ref, Ref, Ref, Ref, Text) -> Ref;
    BuildFreeze(Ref, Ref, Text) -> Ref;
    BuildAlloca(Ref, Ref, Text) -> Ref;
    BuildLoad2(Ref, Ref, Ref, Text) -> Ref;
    BuildStore(Ref, Ref, Ref) -> Ref;
    BuildGEP2(Ref, Ref, Ref, *const Ref, c_uint, Text) -> Ref;
    BuildExtractValue(Ref, Ref, c_uint, Text) -> Ref;
    BuildExtractElement(Ref, Ref, Ref, Text) -> Ref;
    BuildInsertElement(Ref, Ref, Ref, Ref, Text) -> Ref;
    BuildPhi(Ref, Ref, Text) -> Ref;
    BuildBr(Ref, Ref) -> Ref;
    BuildCondBr(Ref, Ref, Ref, Ref) -> Ref;
    BuildSwitch(Ref, Ref, Ref, c_uint) -> Ref;
    AddCase(Ref, Ref, Ref);
    BuildRetVoid(Ref) -> Ref;
    BuildUnreachable(Ref) -> Ref;

    // Metadata and line tables
    GetMDKindIDInContext(Ref, Text, c_uint) -> c_uint;
    GetMetadata(Ref, c_uint) -> Ref;
    SetMetadata(Ref, c_uint, Ref);
    MDStringInContext2(Ref, Text, usize) -> Ref;
    MDNodeInContext2(Ref, *const Ref, usize) -> Ref;
    TemporaryMDNode(Ref, *const Ref, usize) -> Ref;
    MetadataReplaceAllUsesWith(Ref, Ref);
    MetadataAsValue(Ref, Ref) -> Ref;
    ValueAsMetadata(Ref) -> Ref;
    GetMDString(Ref, *mut c_uint) -> Text;
    GetMetadataKind(Ref) -> c_uint;
    InstructionGetDebugLoc(Ref) -> Ref;
    InstructionSetDebugLoc(Ref, Ref);
    DILocationGetLine(Ref) -> c_uint;
    DILocationGetColumn(Ref) -> c_uint;
    DILocationGetScope(Ref) -> Ref;
    DILocationGetInlinedAt(Ref) -> Ref;
    DIScopeGetFile(Ref) -> Ref;
    DIFileGetFilename(Ref, *mut c_uint) -> Text;
    DIFileGetDirectory(Ref, *mut c_uint) -> Text;
    StripModuleDebugInfo(Ref) -> Bool;
    GetSubprogram(Ref) -> Ref;
    SetSubprogram(Ref, Ref);
    CreateDIBuilder(Ref) -> Ref;
    DIBuilderFinalize(Ref);
    DisposeDIBuilder(Ref);
    DIBuilderCreateFile(Ref, Text, usize, Text, usize) -> Ref;
    DIBuilderCreateCompileUnit(
        Ref, c_uint, Ref, Text, usize, Bool, Text, usize, c_uint, Text, usize, c_uint, c_uint, Bool, Bool,
        Text, usize, Text, usize
    ) -> Ref;
    DIBuilderCreateSubroutineType(Ref, Ref, *const Ref, c_uint, c_uint) -> Ref;
    DIBuilderCreateFunction(
        Ref, Ref, Text, usize, Text, usize, Ref, c_uint, Ref, Bool, Bool, c_uint, c_uint, Bool
    ) -> Ref;
    DIBuilderCreateLexicalBlockFile(Ref, Ref, Ref, c_uint) -> Ref;
    DIBuilderCreateDebugLocation(Ref, c_uint, c_uint, Ref, Ref) -> Ref;
}
