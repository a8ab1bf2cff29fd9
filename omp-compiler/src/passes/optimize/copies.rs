//! Turns `memcpy`s and `memset`s into loads and stores as wide as the alignment allows.
//!
//! Rust moves aggregates with `memcpy`, which would keep them in local memory and copy them piecemeal. And NVPTX
//! makes long copies and fills a byte at a time.

use crate::{
    llvm::{Builder, Module, Position, Space, Value},
    passes::lower::primitives,
};
use std::collections::BTreeMap;

/// The most loads that one copy becomes.
const MAX_PIECES: u64 = 32;

/// Returns whether it changed anything.
pub fn run(module: &Module<'_>) -> bool {
    let mut changed = false;
    let mut loops = BTreeMap::new();
    for function in module.functions() {
        let name = function.name();
        let ["llvm", kind @ ("memcpy" | "memmove" | "memset"), ..] = name.split('.').collect::<Vec<_>>()[..]
        else {
            continue;
        };
        for call in function.calls() {
            changed |= (kind != "memset" && expand(module, call).is_some())
                || (kind != "memmove" && widen(module, call, kind, &mut loops).is_some());
        }
    }
    if !loops.is_empty() {
        primitives::link_inlined(module, &loops.into_values().collect::<String>());
    }
    changed
}

fn alignment(call: Value, index: u32) -> u64 {
    call.attribute(Position::Parameter(index), "align").unwrap_or(1).min(16)
}

/// Replaces a long copy or fill with a call to a loop, whose text it adds to `loops`.
fn widen(module: &Module<'_>, call: Value, kind: &str, loops: &mut BTreeMap<String, String>) -> Option<()> {
    let [target, source, len, is_volatile] = call.arguments()[..] else { return None };
    let width =
        if kind == "memset" { alignment(call, 0) } else { alignment(call, 0).min(alignment(call, 1)) };
    let generic = module.context.pointer(Space::Generic);
    let is_plain = is_volatile.as_u64()? == 0 && target.ty() == generic && len.ty() == module.context.int(64);
    let is_short = len.as_u64().is_some_and(|len| len <= 8 * width);
    (is_plain && width >= 4 && !is_short && (kind == "memset" || source.ty() == generic)).then_some(())?;

    let name = format!("__omp_{kind}.{width}");
    let from = source.ty();
    let pass = |label: &str, next: &str, start: &str, before: &str, step: u64| {
        let ty = if step == 1 { "i8".to_owned() } else { format!("<{} x i32>", step / 4) };
        let value = match (kind, step) {
            ("memset", 1) => format!("%{label}.v = freeze i8 %from"),
            ("memset", _) => format!(
                "%one = insertelement <{step} x i8> poison, i8 %from, i32 0\n\
                 %all = shufflevector <{step} x i8> %one, <{step} x i8> poison, <{step} x i32> zeroinitializer\n\
                 %{label}.v = bitcast <{step} x i8> %all to {ty}"
            ),
            _ => format!(
                "%{label}.s = getelementptr i8, ptr %from, i64 %{label}.i\n%{label}.v = load {ty}, ptr %{label}.s, align {step}"
            ),
        };
        format!(
            "{label}:\n%{label}.i = phi i64 [{start}, %{before}], [%{label}.j, %{label}.body]\n\
             %{label}.j = add nuw i64 %{label}.i, {step}\n%{label}.fits = icmp ule i64 %{label}.j, %len\n\
             br i1 %{label}.fits, label %{label}.body, label %{next}\n{label}.body:\n{value}\n\
             %{label}.t = getelementptr i8, ptr %to, i64 %{label}.i\nstore {ty} %{label}.v, ptr %{label}.t, align {step}\nbr label %{label}\n"
        )
    };
    let wide = pass("wide", "tail", "0", "entry", width);
    let tail = pass("tail", "done", "%wide.i", "wide", 1);
    Builder::before(module, call).call(&name, call.ty(), &[target, source, len]);
    call.erase();
    let ir = format!(
        "define void @{name}(ptr %to, {from} %from, i64 %len) {{\nentry:\nbr label %wide\n{wide}{tail}done:\nret void\n}}\n"
    );
    loops.insert(name, ir);
    Some(())
}

fn expand(module: &Module<'_>, call: Value) -> Option<()> {
    let [target, source, len, is_volatile] = call.arguments()[..] else { return None };
    let len = len.as_u64()?;
    let widest = alignment(call, 0).min(alignment(call, 1));
    if is_volatile.as_u64()? != 0 || len > MAX_PIECES * widest {
        return None;
    }
    let builder = Builder::before(module, call);
    let mut pieces = Vec::new();
    let mut offset = 0;
    while offset < len {
        let width = 1 << widest.min(len - offset).ilog2();
        let context = module.context;
        let ty =
            if width > 4 { context.int(32).vector(width as u32 / 4) } else { context.int(8 * width as u32) };
        let load = builder.load(ty, builder.offset(source, offset));
        load.set_alignment(width);
        pieces.push((load, offset, width));
        offset += width;
    }
    // All loads come first, which is right for `memmove` and lets them overlap in time.
    for (load, offset, width) in pieces {
        builder.store(load, builder.offset(target, offset)).set_alignment(width);
    }
    call.erase();
    Some(())
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    fn expanded(len: u64, align: u64) -> String {
        let module = testing::parse(&format!(
            "define void @f(ptr %a, ptr %b) {{
               call void @llvm.memcpy.p0.p0.i64(ptr align {align} %a, ptr align 32 %b, i64 {len}, i1 false)
               ret void
             }}"
        ));
        super::run(&module);
        testing::text(&module)
    }

    #[test]
    fn pieces_follow_the_weaker_alignment_and_cover_the_tail() {
        assert_holds!(expanded(22, 16), "load <4 x i32>", "load i32", "load i16", not "call void");
        assert_holds!(expanded(16, 4), "store i32", not "x i32>");
    }

    #[test]
    fn long_copies_become_wide_loops_unless_they_are_of_bytes() {
        assert_holds!(expanded(4096, 16), "call void @__omp_memcpy.16", "load <4 x i32>");
        assert_holds!(expanded(4096, 1), "call void @llvm.memcpy");
    }

    #[test]
    fn a_long_fill_covers_its_tail_and_no_more() {
        let module = testing::parse(
            "define i32 @f() {
               %a = alloca [80 x i8], align 8
               %end = getelementptr i8, ptr %a, i64 72  store i32 0, ptr %end
               call void @llvm.memset.p0.i64(ptr align 8 %a, i8 1, i64 75, i1 false)
               %v = load i32, ptr %end  ret i32 %v
             }",
        );
        assert!(super::run(&module));
        assert_holds!(testing::folded(&module), "ret i32 65793");
    }
}
