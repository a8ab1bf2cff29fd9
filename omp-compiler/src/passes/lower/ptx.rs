//! Turns the chain of calls that `ptx!` expands to into inline assembly.

use crate::{
    analysis::{calls::user_span, memory},
    diagnostic::Diagnostic,
    llvm::{Builder, Kind, Memory, Module, Space, Type, Value},
};
use omp_abi::symbol;

const BEGIN: &str = symbol!(ptx_begin);
const OPERAND: &str = symbol!(ptx_operand);
const CONSTANT: &str = symbol!(ptx_constant);
pub const END: &str = symbol!(ptx_end);

enum Operand {
    /// `len` is 0 for a single register.
    Registers {
        address: Value,
        class: char,
        ty: Type,
        len: u64,
        is_read: bool,
        is_written: bool,
    },
    Constant(Value),
}

struct Statement {
    template: String,
    touches_memory: bool,
    operands: Vec<Operand>,
}

/// Whether the kernel is written for NVIDIA's GPUs alone.
pub fn is_used(module: &Module<'_>) -> bool {
    !module.calls_to(END).is_empty()
}

pub fn run(module: &Module<'_>) -> Result<(), Vec<Diagnostic>> {
    let mut errors = Vec::new();
    for end in module.calls_to(END) {
        let statement = read(module, end).ok_or_else(|| {
            Diagnostic::error("the template of `ptx!` must be a constant")
                .help("compute operands before the statement")
        });
        if let Err(error) = statement.and_then(|statement| build(module, end, &statement)) {
            errors.push(error.at(user_span(end)));
        }
        end.erase();
    }
    for link in [OPERAND, CONSTANT, BEGIN].into_iter().flat_map(|name| module.calls_to(name)) {
        link.replace(link.ty().zero());
    }
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

fn read(module: &Module<'_>, end: Value) -> Option<Statement> {
    let context = module.context;
    let mut operands = Vec::new();
    let mut link = end.operand(0);
    loop {
        let number = |index| link.operand(index).as_u64();
        match link.callee_name()?.as_str() {
            BEGIN => {
                operands.reverse();
                let template = memory::constant_str(module, link.operand(0), number(1)?)?;
                return Some(Statement { template, touches_memory: number(2)? != 0, operands });
            }
            CONSTANT => operands.push(Operand::Constant(link.operand(1))),
            _ => {
                let (class, ty) = match number(2)? as u8 {
                    b'h' => ('h', context.int(16)),
                    b'r' => ('r', context.int(32)),
                    b'l' => ('l', context.int(64)),
                    b'f' => ('f', context.float()),
                    b'd' => ('d', context.double()),
                    _ => ('l', context.pointer(Space::Generic)),
                };
                let len = number(3)?;
                let is_read = number(4)? != 0;
                let is_written = number(5)? != 0;
                operands.push(Operand::Registers {
                    address: link.operand(1),
                    class,
                    ty,
                    len,
                    is_read,
                    is_written,
                });
            }
        }
        link = link.operand(0);
    }
}

fn build(module: &Module<'_>, end: Value, statement: &Statement) -> Result<(), Diagnostic> {
    let builder = Builder::before(module, end);
    // LLVM numbers the outputs first, then the inputs.
    let output_count: u64 = (statement.operands.iter())
        .map(|operand| match *operand {
            Operand::Registers { len, is_written: true, .. } => len.max(1),
            _ => 0,
        })
        .sum();
    let mut outputs = Vec::new();
    let mut inputs = Vec::new();
    let mut texts = Vec::new();
    for operand in &statement.operands {
        match *operand {
            Operand::Constant(value) => {
                texts.push(format!("${}", output_count as usize + inputs.len()));
                inputs.push(("n".to_owned(), value));
            }
            Operand::Registers { address, class, ty, len, is_read, is_written } => {
                let mut registers = Vec::new();
                for index in 0..len.max(1) {
                    let place = builder.offset(address, index * module.size_of(ty));
                    let number =
                        if is_written { outputs.len() } else { output_count as usize + inputs.len() };
                    registers.push(format!("${number}"));
                    if is_read {
                        let constraint = if is_written { number.to_string() } else { class.into() };
                        inputs.push((constraint, builder.load(ty, place)));
                    }
                    if is_written {
                        outputs.push((format!("={class}"), ty, place));
                    }
                }
                texts.push(if len == 0 {
                    registers.concat()
                } else {
                    format!("{{{}}}", registers.join(", "))
                });
            }
        }
    }
    let template = fill(&statement.template, &texts)?;

    let types: Vec<_> = outputs.iter().map(|&(_, ty, _)| ty).collect();
    let result = match types[..] {
        [] => module.context.void(),
        [only] => only,
        _ => module.context.structure(&types),
    };
    let constraints = outputs.iter().map(|output| &*output.0).chain(inputs.iter().map(|input| &*input.0));
    let constraints: Vec<_> = constraints.chain(statement.touches_memory.then_some("~{memory}")).collect();
    let arguments: Vec<_> = inputs.iter().map(|input| input.1).collect();
    let call = builder.asm(&template, &constraints.join(","), result, &arguments);
    call.add_flags(&["convergent", "nounwind", "nomerge"]);
    if !statement.touches_memory {
        // Reading and writing only memory that the program cannot name keeps the statements in order.
        call.limit_memory(Memory::Inaccessible);
    }
    for (index, &(_, _, place)) in outputs.iter().enumerate() {
        builder.store(if outputs.len() == 1 { call } else { builder.field(call, index) }, place);
    }
    Ok(())
}

/// The template as LLVM takes it, with `operands` in place of `{0}`, `{1}` and so on.
fn fill(template: &str, operands: &[String]) -> Result<String, Diagnostic> {
    let braces = "write `{{` and `}}` for PTX's own braces";
    let mut text = String::new();
    let mut unused: Vec<_> = (0..operands.len()).collect();
    let mut rest = template;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match c {
            '{' | '}' if rest.starts_with(c) => {
                text.push(c);
                rest = &rest[1..];
            }
            '{' => {
                let field = rest
                    .split_once('}')
                    .and_then(|(field, after)| Some((field.parse::<usize>().ok()?, after)));
                let (index, after) = field.ok_or_else(|| {
                    Diagnostic::error("a `{` in this `ptx!` template does not start an operand's number")
                        .help(braces)
                })?;
                text += operands.get(index).ok_or_else(|| {
                    Diagnostic::error(format!(
                        "this `ptx!` template uses `{{{index}}}`, but there is no such operand"
                    ))
                    .note(format!("operands count from 0, and there are {}", operands.len()))
                })?;
                unused.retain(|&other| other != index);
                rest = after;
            }
            '}' => return Err(Diagnostic::error("a `}` in this `ptx!` template closes nothing").help(braces)),
            '$' => text += "$$",
            '\n' | '\t' | ' '..='~' => text.push(c),
            _ => {
                return Err(Diagnostic::error(format!("this `ptx!` template holds {c:?}, but PTX is ASCII")));
            }
        }
    }
    match unused.first() {
        // A statement with no text only ties its operands to this point in the program.
        Some(index) if !template.trim().is_empty() => {
            Err(Diagnostic::error(format!("this `ptx!` template never uses operand {index}"))
                .help(format!("if that is meant, mention it in a comment: `/* {{{index}}} */`")))
        }
        _ => Ok(text),
    }
}

/// Whether `call` is assembly with a `const` operand that optimisation has not made a constant.
pub fn lacks_constant(call: Value) -> bool {
    call.callee().and_then(Value::as_asm).is_some_and(|(_, constraints)| {
        let inputs = constraints.split(',').filter(|constraint| !constraint.starts_with(['=', '~']));
        inputs.zip(call.arguments()).any(|(constraint, value)| constraint == "n" && value.kind() != Kind::Int)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, assert_holds};

    #[test]
    fn a_chain_becomes_one_statement() {
        let module = testing::parse(
            r#"@t = constant [28 x i8] c"{{ op {1}, [{0}+{2}], %x; }}"
               declare i64 @__omp_ptx_begin(ptr, i64, i1) declare i64 @__omp_ptx_constant(i64, i64)
               declare i64 @__omp_ptx_operand(i64, ptr, i8, i32, i1, i1) declare void @__omp_ptx_end(i64, ptr)
               define void @f(ptr %p, ptr %q) {
                 %a = call i64 @__omp_ptx_begin(ptr @t, i64 28, i1 false)
                 %b = call i64 @__omp_ptx_operand(i64 %a, ptr %p, i8 114, i32 0, i1 true, i1 false)
                 %c = call i64 @__omp_ptx_operand(i64 %b, ptr %q, i8 102, i32 2, i1 true, i1 true)
                 %d = call i64 @__omp_ptx_constant(i64 %c, i64 16)
                 call void @__omp_ptx_end(i64 %d, ptr null)
                 ret void
               }"#,
        );
        run(&module).unwrap();
        assert_holds!(
            testing::text(&module),
            r#""{ op {$0, $1}, [$2+$5], %x; }", "=f,=f,r,0,1,n""#,
            "inaccessiblemem: readwrite"
        );
        assert_holds!(testing::ptx(&module), "{ op {%r", "+16], %x; }", not "call");
    }

    #[test]
    fn bad_templates_are_explained() {
        let message = |template| fill(template, &["$0".into()]).unwrap_err().message;
        assert_eq!(message("{0} {1}"), "this `ptx!` template uses `{1}`, but there is no such operand");
        assert_eq!(message("{ {0} }"), "a `{` in this `ptx!` template does not start an operand's number");
        assert_eq!(message("{0} }"), "a `}` in this `ptx!` template closes nothing");
        assert_eq!(message("exit;"), "this `ptx!` template never uses operand 0");
        assert_eq!(message("{0} é"), "this `ptx!` template holds 'é', but PTX is ASCII");
    }
}
