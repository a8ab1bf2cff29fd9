//! Replaces the host's inline assembly: by its meaning where we know it, else by a call that validation refuses.

use super::{attributes::is_host_code, cpu_features};
use crate::{
    llvm::{Builder, Module, Opcode, TypeKind, Value},
    passes::lower::{float_flags, read_only, unroll},
};
use omp_abi::marker;

/// Stands where there was assembly that a GPU cannot run.
pub const REFUSED: &str = "__omp_host_asm";

pub fn run(module: &Module<'_>) {
    for function in module.definitions().into_iter().filter(|&function| is_host_code(function)) {
        for call in function.instructions() {
            if let Some((template, constraints)) = call.callee().and_then(Value::as_asm) {
                lower(module, call, &template, &constraints);
            }
        }
    }
}

fn lower(module: &Module<'_>, call: Value, template: &str, constraints: &str) {
    let builder = Builder::before(module, call);
    let void = module.context.void();
    let stand_in = |name, arguments: &[Value]| {
        builder.call(name, void, arguments);
        None
    };
    if call.is(Opcode::CallBr) {
        builder.call(REFUSED, void, &[]);
        return;
    }
    let arguments = call.arguments();
    let words: Vec<_> = template.split_whitespace().collect();
    let result = match words[..] {
        ["/*", marker!(unroll), count, ..] => {
            stand_in(unroll::MARKER, &[module.context.int(32).constant(count.parse().expect("a `u32`"))])
        }
        ["/*", marker!(read_only), ..] => stand_in(read_only::MARKER, &arguments),
        ["/*", marker!(fp_contract), ..] => stand_in(float_flags::CONTRACT, &[]),
        ["/*", marker!(fp_fast), ..] => stand_in(float_flags::FAST, &[]),
        _ if words.contains(&"cpuid") => stand_in(cpu_features::PROBE, &[]),
        ["sqrtss" | "sqrtsd" | "fsqrt", _, _] if arguments.len() == 1 && arguments[0].ty() == call.ty() => {
            let name = if call.ty().kind() == TypeKind::Float { "llvm.sqrt.f32" } else { "llvm.sqrt.f64" };
            Some(builder.call(name, call.ty(), &arguments))
        }
        // No instructions: `black_box` and its kin, which only hide things from the optimiser.
        _ if is_blank(template) && call.ty() == void => {
            let pointers: Vec<_> =
                arguments.into_iter().filter(|it| it.ty().kind() == TypeKind::Pointer).collect();
            builder.asm("", &("l,".repeat(pointers.len()) + "~{memory}"), void, &pointers);
            None
        }
        _ if is_blank(template)
            && constraints.contains(",0")
            && arguments.len() == 1
            && arguments[0].ty() == call.ty() =>
        {
            Some(arguments[0])
        }
        _ => stand_in(REFUSED, &[]),
    };
    if call.ty() != void {
        call.replace_uses(result.unwrap_or_else(|| call.ty().zero()));
    }
    call.erase();
}

/// Whether there is nothing but comments.
fn is_blank(template: &str) -> bool {
    template.lines().map(str::trim).all(|line| {
        let is_block_comment = line.starts_with("/*") && line.find("*/") == line.len().checked_sub(2);
        line.is_empty() || line.starts_with("//") || line.starts_with("# ") || is_block_comment
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    fn lowered(body: &str) -> String {
        let module = testing::parse(&format!(
            r#"define void @f(ptr %p, double %x) "target-cpu"="x" {{ {body} ret void }}"#
        ));
        super::run(&module);
        testing::text(&module)
    }

    #[test]
    fn hints_become_calls() {
        let text = lowered(r#"%r = call i64 asm "/* omp.unroll 4 ${0:q} */", "=&r"()  store i64 %r, ptr %p"#);
        assert_holds!(text, "call void @__omp_unroll(i32 4)", not " asm ");
    }

    #[test]
    fn known_assembly_keeps_its_meaning() {
        assert_holds!(
            lowered(r#"call void asm sideeffect "", "r,~{memory}"(ptr %p)"#),
            r#""l,~{memory}"(ptr %p)"#
        );
        assert_holds!(
            lowered(r#"%r = call double asm "sqrtsd $0, $0", "=x,0"(double %x)"#),
            "@llvm.sqrt.f64(double %x)"
        );
        let text = lowered(r#"%r = call double asm "/* $0 */", "=x,0"(double %x)  store double %r, ptr %p"#);
        assert_holds!(text, "store double %x");
    }

    #[test]
    fn other_assembly_is_marked_for_refusal() {
        assert_holds!(
            lowered(r#"call void asm sideeffect "/* a */ nop /* b */", ""()"#),
            "call void @__omp_host_asm()"
        );
    }
}
