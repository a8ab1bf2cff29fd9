//! Turns `panic!` with a format string into a template that the host fills in.
//!
//! Formatting on the device costs code, stack and registers. So the format string is decoded here, and up to
//! two numbers and one string travel as they are. Any other argument shows as `{}` in a release build, and is
//! formatted by its own code in a dev build.

use super::primitives::FAIL;
use crate::{
    analysis::memory,
    llvm::{Builder, Kind, Module, Opcode, Space, Type, Value},
    settings::Profile,
    symbol,
};
use omp_abi::symbol;

/// Both take the two words of a `fmt::Arguments` first, and the place last.
const PANIC_FMT: &str = "__omp_panic_fmt";
const PANIC_NOUNWIND_FMT: &str = "__omp_panic_nounwind_fmt";
const FORMAT_ON_DEVICE: &str = symbol!(panic_formatted);

pub fn run(module: &Module<'_>, profile: Profile) {
    for call in module.calls_to(PANIC_FMT) {
        lower(module, call, profile);
    }
    // Only core's checks for undefined behaviour come here, and a dev build has them in every kernel.
    for call in module.calls_to(PANIC_NOUNWIND_FMT) {
        lower(module, call, Profile::Release);
    }
}

fn lower(module: &Module<'_>, call: Value, profile: Profile) {
    let pieces = call.operand(0);
    let arguments = call.operand(1);
    let at = *call.arguments().last().expect("a place");
    let builder = Builder::before(module, call);
    let mut message = Message {
        module,
        builder: &builder,
        call,
        template: String::new(),
        name: None,
        values: Vec::new(),
        is_exact: true,
    };
    message.add_arguments(pieces, arguments);
    let void = module.context.void();
    let word = module.context.int(64);
    if profile == Profile::Dev && !message.is_exact {
        builder.call(FORMAT_ON_DEVICE, void, &[pieces, arguments, at]);
    } else {
        let template = module.add_bytes(message.template.as_bytes());
        let len = word.constant(message.template.len() as u64);
        let [name, name_len] = message.name.unwrap_or([at.ty().zero(), word.zero()]);
        let value = |index: usize| message.values.get(index).copied().unwrap_or(word.zero());
        builder.call(FAIL, void, &[template, len, name, name_len, value(0), value(1), at]);
    }
    call.erase();
}

/// The arguments of `omp_abi::render`, as they are gathered.
struct Message<'a> {
    module: &'a Module<'a>,
    builder: &'a Builder<'a>,
    call: Value,
    template: String,
    name: Option<[Value; 2]>,
    values: Vec<Value>,
    /// Whether the host will show just what `panic!` would.
    is_exact: bool,
}

impl Message<'_> {
    /// A `fmt::Arguments` is either a string and its length, doubled and made odd, or an encoded format string
    /// and an array of (value, formatter) pairs.
    fn add_arguments(&mut self, pieces: Value, arguments: Value) {
        if let Some(len) = self.plain_length(arguments) {
            return self.add_str(pieces, len);
        }
        let Some(parts) = memory::constant_bytes(self.module, pieces, 0).and_then(|bytes| decode(&bytes))
        else {
            return self.add_unknown();
        };
        for part in parts {
            match part {
                Part::Text(text) => self.add_text(&text),
                Part::Argument { index, has_options } => {
                    self.is_exact &= !has_options;
                    let word =
                        |offset| memory::stored_word(self.module, arguments, index * 16 + offset, self.call);
                    match (word(0), word(8)) {
                        (Some(value), Some(formatter)) if formatter.kind() == Kind::Function => {
                            self.add_value(value, &symbol::demangle(&formatter.name()));
                        }
                        _ => self.add_unknown(),
                    }
                }
            }
        }
    }

    fn plain_length(&self, arguments: Value) -> Option<Value> {
        let bits = arguments.is(Opcode::IntToPtr).then(|| arguments.operand(0))?;
        let tag = if bits.is(Opcode::Or) { bits.operand(1) } else { bits };
        (tag.as_u64()? & 1 == 1).then(|| self.builder.binary(Opcode::UDiv, bits, bits.ty().constant(2)))
    }

    fn add_text(&mut self, text: &str) {
        self.template += &text.replace('{', "{{");
    }

    fn add_unknown(&mut self) {
        self.template += "{}";
        self.is_exact = false;
    }

    fn add_str(&mut self, text: Value, len: Value) {
        if let Some(text) = len.as_u64().and_then(|len| memory::constant_str(self.module, text, len)) {
            self.add_text(&text);
        } else if self.name.is_none() {
            self.name = Some([text, len]);
            self.template += "{name}";
        } else {
            self.add_unknown();
        }
    }

    /// The word at `offset` in `value`, as a constant if it is known to be one.
    fn word(&self, value: Value, offset: u64, ty: Type) -> Value {
        let known = memory::stored_word(self.module, value, offset, self.call).filter(|word| word.ty() == ty);
        known.unwrap_or_else(|| self.builder.load(ty, self.builder.offset(value, offset)))
    }

    fn add_value(&mut self, value: Value, formatter: &str) {
        let context = self.module.context;
        let pointer = context.pointer(Space::Generic);
        let word = context.int(64);
        let Some((ty, style)) = parse_formatter(formatter) else { return self.add_unknown() };
        match (ty, style) {
            ("&str", "Display") => self.add_str(self.word(value, 0, pointer), self.word(value, 8, word)),
            ("core::fmt::Arguments", _) => {
                self.add_arguments(self.word(value, 0, pointer), self.word(value, 8, pointer))
            }
            (_, "Display" | "Debug") if self.values.len() < 2 => {
                let (bits, extend, suffix) = match ty.split_at_checked(1) {
                    Some(("u", bits)) => (bits, Opcode::ZExt, ""),
                    Some(("i", bits)) => (bits, Opcode::SExt, ":i"),
                    Some(("f", "32")) => ("32", Opcode::ZExt, ":f"),
                    Some(("f", "64")) => ("64", Opcode::ZExt, ":d"),
                    _ => return self.add_unknown(),
                };
                let Ok(bits @ ..=64) = bits.replace("size", "64").parse() else { return self.add_unknown() };
                self.is_exact &= style == "Display" || !ty.starts_with('f');
                self.template += &format!("{{{}{suffix}}}", self.values.len());
                let number = self.builder.load(context.int(bits), value);
                self.values.push(self.builder.cast(extend, number, word));
            }
            _ => self.add_unknown(),
        }
    }
}

/// The type and the trait of a `fmt` method, in either of rustc's manglings.
fn parse_formatter(path: &str) -> Option<(&str, &str)> {
    let inner = path.strip_suffix(">::fmt")?;
    match inner.split_once("<impl core::fmt::") {
        Some((_, rest)) => rest.split_once(" for ").map(|(style, ty)| (ty, style)),
        None => inner.strip_prefix('<')?.split_once(" as core::fmt::"),
    }
}

/// A piece of a format string.
#[derive(Debug, PartialEq)]
pub enum Part {
    Text(String),
    Argument { index: u64, has_options: bool },
}

/// Reads the encoding that `core::fmt::Arguments` documents in its source.
pub fn decode(mut bytes: &[u8]) -> Option<Vec<Part>> {
    fn number(bytes: &mut &[u8]) -> Option<u16> {
        Some(u16::from_le_bytes(bytes.split_off(..2)?.try_into().ok()?))
    }
    let mut parts = Vec::new();
    let mut index = 0;
    loop {
        match *bytes.split_off_first()? {
            0 => return Some(parts),
            tag @ ..=0x80 => {
                let len = if tag == 0x80 { number(&mut bytes)? } else { tag.into() };
                parts.push(Part::Text(str::from_utf8(bytes.split_off(..len.into())?).ok()?.into()));
            }
            tag @ 0xC0.. => {
                // Flags, width and precision, then the argument's index.
                let options = [(1, 4), (2, 2), (4, 2)]
                    .iter()
                    .filter(|(bit, _)| tag & bit != 0)
                    .map(|(_, len)| len)
                    .sum();
                bytes.split_off(..options)?;
                if tag & 8 != 0 {
                    index = number(&mut bytes)?.into();
                }
                parts.push(Part::Argument { index, has_options: options != 0 });
                index += 1;
            }
            _ => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, assert_holds};

    fn lowered(formatter: &str, profile: Profile) -> String {
        let module = testing::parse(&format!(
            r#"@pieces = constant [7 x i8] c"\04{{x}}=\C0\00"
               declare i1 @"{formatter}"(ptr, ptr)
               declare void @__omp_panic_fmt(ptr, ptr, ptr)
               define void @f(ptr %value, ptr %at) {{
                 %arguments = alloca [16 x i8]
                 store ptr %value, ptr %arguments
                 %second = getelementptr i8, ptr %arguments, i64 8
                 store ptr @"{formatter}", ptr %second
                 call void @__omp_panic_fmt(ptr @pieces, ptr %arguments, ptr %at)
                 unreachable
               }}"#
        ));
        run(&module, profile);
        testing::text(&module)
    }

    #[test]
    fn a_number_is_left_to_the_host() {
        let text = lowered("<i16 as core::fmt::Display>::fmt", Profile::Dev);
        assert_holds!(text, "c\"{{x}={0:i}\"", "sext i16", "call void @__omp_fail");
    }

    #[test]
    fn other_values_are_formatted_only_in_dev_builds() {
        let formatter = "<app::Point as core::fmt::Debug>::fmt";
        assert_holds!(lowered(formatter, Profile::Dev), "call void @__omp_lib_panic_formatted(ptr @pieces");
        assert_holds!(lowered(formatter, Profile::Release), "c\"{{x}={}\"", not "formatted");
    }
}
