//! Source locations and other metadata.

use super::{
    Block, Context, Module, Value, copy_text,
    numbers::NUMBERS,
    sys::{Ref, llvm},
};
use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::{Path, PathBuf},
    ptr::{null, null_mut},
    sync::LazyLock,
};

/// A place in the source, within the function that was written there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    /// The function's symbol.
    pub function: String,
    /// As rustc was given it.
    pub file: String,
    /// What `file` is relative to.
    pub directory: String,
    pub line: u32,
    pub column: u32,
}

impl Frame {
    pub fn path(&self) -> PathBuf {
        Path::new(&self.directory).join(&self.file)
    }
}

/// Where an instruction comes from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Location {
    raw: Ref,
    context: Ref,
}

impl Location {
    /// The call that this code was inlined at.
    pub fn caller(self) -> Option<Location> {
        let raw = llvm!(DILocationGetInlinedAt(self.raw));
        (!raw.is_null()).then_some(Location { raw, ..self })
    }

    pub fn frame(self) -> Frame {
        let operand = |node, index| llvm!(GetOperand(llvm!(MetadataAsValue(self.context, node)), index));
        let mut scope = llvm!(DILocationGetScope(self.raw));
        let file = llvm!(DIScopeGetFile(scope));
        while llvm!(GetMetadataKind(scope)) != NUMBERS.subprogram {
            scope = llvm!(ValueAsMetadata(operand(scope, NUMBERS.parent_operand)));
        }
        let name =
            NUMBERS.name_operands.into_iter().map(|index| operand(scope, index)).find(|n| !n.is_null());
        Frame {
            function: text(name.unwrap_or(null_mut()), |name, len| llvm!(GetMDString(name, len))),
            file: text(file, |file, len| llvm!(DIFileGetFilename(file, len))),
            directory: text(file, |file, len| llvm!(DIFileGetDirectory(file, len))),
            line: llvm!(DILocationGetLine(self.raw)),
            column: llvm!(DILocationGetColumn(self.raw)),
        }
    }
}

fn file(builder: Ref, name: &str, folder: &str) -> Ref {
    llvm!(DIBuilderCreateFile(
        builder,
        name.as_ptr().cast(),
        name.len(),
        folder.as_ptr().cast(),
        folder.len()
    ))
}

fn text(node: Ref, get: impl Fn(Ref, &mut u32) -> *const std::ffi::c_char) -> String {
    let mut len = 0;
    let start = if node.is_null() { null() } else { get(node, &mut len) };
    copy_text(start, len as usize)
}

impl Value {
    pub fn location(self) -> Option<Location> {
        let raw = llvm!(InstructionGetDebugLoc(self.0));
        (!raw.is_null()).then(|| Location { raw, context: self.context() })
    }

    /// An instruction's place and the calls that it was inlined at, innermost first.
    pub fn frames(self) -> Vec<Frame> {
        std::iter::successors(self.location(), |location| location.caller()).map(Location::frame).collect()
    }

    /// A hash of the files, lines and columns of a function's instructions. It sees every instruction of a
    /// program, in a driver built without optimisation, so it keeps to plain loops.
    pub fn hash_places(self) -> u64 {
        let mut places = Vec::new();
        let (mut last_location, mut last_file) = (null_mut(), null_mut());
        for (index, instruction) in self.instructions().into_iter().enumerate() {
            let mut location = llvm!(InstructionGetDebugLoc(instruction.0));
            if std::mem::replace(&mut last_location, location) == location {
                continue;
            }
            places.push(index as u32);
            while !location.is_null() {
                let file = llvm!(DIScopeGetFile(llvm!(DILocationGetScope(location))));
                if std::mem::replace(&mut last_file, file) != file {
                    let name = text(file, |file, len| llvm!(DIFileGetFilename(file, len)));
                    places.push(BuildHasherDefault::<DefaultHasher>::new().hash_one(name) as u32);
                }
                places.push(llvm!(DILocationGetLine(location)));
                places.push(llvm!(DILocationGetColumn(location)));
                location = llvm!(DILocationGetInlinedAt(location));
            }
        }
        BuildHasherDefault::<DefaultHasher>::new().hash_one(places)
    }

    /// Attaches empty metadata, such as `invariant.load`, to an instruction.
    pub fn mark(self, name: &str) {
        let node = llvm!(MDNodeInContext2(self.context(), null(), 0));
        llvm!(SetMetadata(self.0, self.metadata_kind(name), llvm!(MetadataAsValue(self.context(), node))));
    }

    /// Whether an instruction has such metadata.
    pub fn is_marked(self, name: &str) -> bool {
        !llvm!(GetMetadata(self.0, self.metadata_kind(name))).is_null()
    }

    fn metadata_kind(self, name: &str) -> u32 {
        llvm!(GetMDKindIDInContext(self.context(), name.as_ptr().cast(), name.len() as u32))
    }
}

impl Module<'_> {
    /// Gives the loop with these latches one option, such as `llvm.loop.unroll.count` and its number.
    pub fn set_loop_option(&self, latches: &[Block], name: &str, number: Option<u32>) {
        let context = self.context.0;
        let node = |items: &[Ref]| llvm!(MDNodeInContext2(context, items.as_ptr(), items.len()));
        let int = self.context.int(32);
        let mut option = vec![llvm!(MDStringInContext2(context, name.as_ptr().cast(), name.len()))];
        option.extend(number.map(|number| llvm!(ValueAsMetadata(int.constant(number.into()).0))));
        // A loop's node refers to itself.
        let itself = llvm!(TemporaryMDNode(context, null(), 0));
        let id = node(&[itself, node(&option)]);
        llvm!(MetadataReplaceAllUsesWith(itself, id));
        for latch in latches {
            let end = latch.terminator();
            llvm!(SetMetadata(end.0, end.metadata_kind("llvm.loop"), llvm!(MetadataAsValue(context, id))));
        }
    }

    pub fn disable_unrolling(&self, latches: &[Block]) {
        self.set_loop_option(latches, "llvm.loop.unroll.disable", None);
    }

    pub fn strip_debug_info(&self) {
        llvm!(StripModuleDebugInfo(self.raw));
    }

    /// A builder of debug information, with a compile unit of this emission kind.
    fn start_unit(&self, kind: u32) -> Ref {
        // Line directives name no language, so any will do.
        const LANGUAGE: u32 = 0;
        let builder = llvm!(CreateDIBuilder(self.raw));
        let (root, none) = (file(builder, "omp", ""), c"".as_ptr());
        llvm!(DIBuilderCreateCompileUnit(
            builder, LANGUAGE, root, none, 0, 1, none, 0, 0, none, 0, kind, 0, 0, 0, none, 0, none, 0
        ));
        builder
    }

    /// Replaces all debug information with bare line directives, at the frame chosen for each location.
    pub fn set_line_directives(&self, mut choose: impl FnMut(Location) -> Frame) {
        // The C API has no name for this kind of compile unit, but passes it through. Any other makes the PTX a
        // debug build.
        static DIRECTIVES_ONLY: LazyLock<u32> = LazyLock::new(|| {
            let is_it = |&kind: &u32| {
                let context = Context::new();
                let module = context.empty();
                llvm!(DisposeDIBuilder(module.start_unit(kind)));
                module.to_string().contains("DebugDirectivesOnly")
            };
            (0..8).find(is_it).expect("LLVM has such a kind")
        });
        let mut frames = HashMap::new();
        let mut located = HashMap::new();
        for instruction in self.instructions() {
            if let Some(location) = instruction.location() {
                frames.entry(location).or_insert_with(|| choose(location));
                located.insert(instruction, location);
            }
        }
        self.strip_debug_info();

        let builder = self.start_unit(*DIRECTIVES_ONLY);
        let (root, none) = (file(builder, "omp", ""), c"".as_ptr());
        let ty = llvm!(DIBuilderCreateSubroutineType(builder, root, null(), 0, 0));
        for function in self.definitions() {
            let program =
                llvm!(DIBuilderCreateFunction(builder, root, none, 0, none, 0, root, 0, ty, 0, 1, 0, 0, 1));
            llvm!(SetSubprogram(function.0, program));
            for instruction in function.instructions() {
                let (scope, line, column) = match located.get(&instruction).map(|location| &frames[location])
                {
                    Some(frame) => {
                        let file = file(builder, &frame.file, &frame.directory);
                        let scope = llvm!(DIBuilderCreateLexicalBlockFile(builder, program, file, 0));
                        (scope, frame.line, frame.column)
                    }
                    // LLVM insists that calls have a location.
                    None if instruction.callee().is_some() => (program, 0, 0),
                    None => continue,
                };
                let location =
                    llvm!(DIBuilderCreateDebugLocation(self.context.0, line, column, scope, null_mut()));
                llvm!(InstructionSetDebugLoc(instruction.0, location));
            }
        }
        llvm!(DIBuilderFinalize(builder));
        llvm!(DisposeDIBuilder(builder));
    }
}
