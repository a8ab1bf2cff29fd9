//! Line tables for profilers and sanitizers.
//!
//! PTX gets one line for each instruction. The innermost one would mostly lie in std's arithmetic and
//! iterators, so it is the innermost that is neither std's nor ours.

use crate::{
    llvm::{Location, Module},
    symbol::Origin,
};

pub fn run(module: &Module<'_>) {
    module.set_line_directives(|location| {
        let mut frames =
            std::iter::successors(Some(location), |location| location.caller()).map(Location::frame);
        frames.find(|frame| Origin::of(frame) <= Origin::Dependency).unwrap_or_else(|| location.frame())
    });
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    #[test]
    fn inlined_std_code_gets_the_users_line_and_no_debug_target() {
        let module = testing::parse(
            r#"define void @f(ptr %p) !dbg !3 { store i32 1, ptr %p, !dbg !6  ret void }
               !llvm.dbg.cu = !{!0}  !llvm.module.flags = !{!8}
               !0 = distinct !DICompileUnit(language: DW_LANG_Rust, file: !1, emissionKind: LineTablesOnly)
               !1 = !DIFile(filename: "src/main.rs", directory: "/app")
               !2 = !DIFile(filename: "/rustc/0/library/core/src/ptr.rs", directory: "")
               !3 = distinct !DISubprogram(name: "f", type: !DISubroutineType(types: !{}), file: !1, unit: !0, spFlags: DISPFlagDefinition)
               !4 = distinct !DISubprogram(name: "write", type: !DISubroutineType(types: !{}), file: !2, unit: !0, spFlags: DISPFlagDefinition)
               !6 = !DILocation(line: 900, column: 1, scope: !4, inlinedAt: !7)
               !7 = !DILocation(line: 12, column: 5, scope: !3)
               !8 = !{i32 2, !"Debug Info Version", i32 3}"#,
        );
        super::run(&module);
        assert_holds!(testing::ptx(&module), " 12 5", "/app/src/main.rs", not "ptr.rs", not ", debug");
    }
}
