//! Writes random types for the test `types`, one for each seed in `TYPE_SEEDS`, a count or a range.

use fastrand::Rng;
use std::{env, fmt::Write, fs, ops::Range, path::Path};

/// Those without pointers. Most have a niche, or no bytes.
const LEAVES: &[&str] =
    &["u8", "u16", "i64", "u128", "bool", "char", "NonZeroU32", "Ordering", "()", "[u64; 0]", "Aligned"];
/// Those that a packed struct can hold, and copy out.
const PACKABLE: &[&str] =
    &["u8", "u16", "bool", "u128", "&'static str", "Option<&'static u16>", "&'static [char]"];
/// A `#` stands for another type.
const WRAPPERS: &[&str] = &[
    "Option<#>",
    "Option<Option<#>>",
    "Result<#, #>",
    "Result<#, Never>",
    "(#, #)",
    "[#; 2]",
    "Box<#>",
    "Box<[#]>",
    "Vec<#>",
    "String",
    "&'static #",
    "&'static [#]",
    "&'static mut [#]",
    "Arc<#>",
    "Arc<[#]>",
    "Mapped<Vec<#>>",
];

struct Generator {
    random: Rng,
    seed: u64,
    /// How many types it has defined.
    count: usize,
    code: String,
}

impl Generator {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }

    fn any(&mut self, depth: u32) -> String {
        match self.random.u32(..5).min(3 * depth) {
            0 => self.pick(LEAVES).into(),
            1 => self.named(depth - 1),
            _ => {
                let mut pieces = self.pick(WRAPPERS).split('#');
                let first = String::from(pieces.next().unwrap());
                pieces.fold(first, |text, piece| text + &self.any(depth - 1) + piece)
            }
        }
    }

    /// Defines a struct or an enum.
    fn named(&mut self, depth: u32) -> String {
        self.count += 1;
        let name = format!("Seed{}Type{}", self.seed, self.count);
        let fields = |this: &mut Self, most, field: &dyn Fn(&mut Self) -> String| {
            Vec::from_iter((0..this.random.usize(..=most)).map(|n| format!("f{n}: {}", field(this))))
                .join(", ")
        };
        let definition = match self.random.u32(..6) {
            0 => format!("packed {name} {{ {} }}", fields(self, 5, &|this| this.pick(PACKABLE).into())),
            1 | 2 => format!("struct {name} {{ {} }}", fields(self, 4, &|this| this.any(depth))),
            _ => {
                let repr = self.pick(&["Rust", "Rust", "Rust", "C", "i8", "u32", "i64"]);
                let mut variants = format!("First {{ {} }},", fields(self, 2, &|this| this.any(depth)));
                for n in 0..self.random.i32(1..4) {
                    let tag = if repr.starts_with('i') { format!("= {}", 7 * n - 20) } else { String::new() };
                    write!(variants, "V{n} {{ {} }} {tag},", fields(self, 3, &|this| this.any(depth)))
                        .unwrap();
                }
                format!("enum {repr} {name} {{ {variants} }}")
            }
        };
        writeln!(self.code, "define!({definition});").unwrap();
        name
    }
}

fn seeds(text: &str) -> Option<Range<u64>> {
    let (start, end) = text.split_once("..").unwrap_or(("0", text));
    Some(start.trim().parse().ok()?..end.trim().parse().ok()?)
}

fn main() {
    println!("cargo::rerun-if-env-changed=TYPE_SEEDS");
    let text = env::var("TYPE_SEEDS").unwrap_or("12".into());
    let mut code = String::new();
    for seed in seeds(&text)
        .unwrap_or_else(|| panic!("TYPE_SEEDS is `{text}`, and not a count or a range such as 10..20"))
    {
        let mut generator = Generator { random: Rng::with_seed(seed), seed, count: 0, code };
        let types = [generator.named(2), generator.any(2)].join(", ");
        code = generator.code + &format!("#[test] fn seed_{seed}() {{ compare::<({types})>(); }}\n");
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap()).join("types.rs"), code).unwrap();
}
