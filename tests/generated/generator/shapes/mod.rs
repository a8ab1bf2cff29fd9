//! The bodies of random kernels. Between them they use every safe directive, and meet or just miss each pass's
//! conditions.

mod gather;
mod ownership;
mod product;
mod stencil;

use crate::{
    expression::{Value, expression, integer, number, pick},
    kernel::{CLOSE, Kernel, OPEN, SKIP},
    number::Number,
};
use gather::{gather, scatter, short_rows, sparse_rows};
use ownership::{array, atomic_helper, deferred, disjoint, fields, helper, ragged};
use product::product;
use stencil::stencil;

/// A kind of kernel.
#[derive(Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    write: fn(&mut Kernel) -> String,
}

macro_rules! shapes {
    ($($name:ident)*) => { &[$(Shape { name: stringify!($name), write: $name }),*] };
}

/// Successive seeds take these in turn.
pub const SHAPES: &[Shape] = shapes!(
    flat inner_loop teams product stencil reduction gather short_rows synchronised iterators teams product
    collapsed inner_loop one_team stencil sparse_rows product scatter teams reduction product short_rows inner_loop
    ragged helper disjoint fields deferred atomic_helper array disjoint helper ragged
);

/// The function's attribute, and its body.
pub fn body(kernel: &mut Kernel, shape: Shape) -> (&'static str, String) {
    let body = (shape.write)(kernel);
    // The other way to write a region, for a body that is just one loop.
    match body.strip_prefix("#[teams_distribute") {
        Some(rest) if kernel.one_in(4) => {
            let (start, end) = if kernel.one_in(2) {
                ("#[target_data(map(to: x), map(tofrom: out))]\n{\n", "}\n")
            } else {
                ("", "")
            };
            ("offload", format!("{start}#[target_teams_distribute{rest}{end}"))
        }
        _ if body.contains("#[target_") => ("offload", body),
        _ => ("target", body),
    }
}

impl Kernel {
    fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        pick(&mut self.random, choices)
    }

    fn value(&mut self, ty: Number, leaves: &[Value]) -> String {
        expression(&mut self.random, ty, leaves)
    }

    /// Reads of both inputs, at two of these indices.
    fn reads(&mut self, indices: &[&'static str]) -> Vec<Value> {
        let (first, second) = (self.pick(indices), self.pick(indices));
        vec![self.x.at(first), self.y.at(second)]
    }

    fn store(&mut self, place: &str, leaves: &[Value]) -> String {
        let value = self.value(self.out.number, leaves);
        self.out.set(place, &value)
    }

    fn condition(&mut self, leaves: &[Value]) -> String {
        format!("{} % 3 != 0", self.value(Number::Unsigned(8), leaves))
    }

    fn parallel_loop(&mut self, directive: &str, clause: &str, header: &str, body: &str) -> String {
        // With few threads, each has enough iterations for a batch.
        let teams = self.pick(&["", "", "num_teams(1)", "num_teams(3)"]);
        let threads = self.pick(&["", "", "num_threads(1)", "num_threads(5)", "num_threads(33)"]);
        let schedule = self.pick(&[
            "",
            "",
            "",
            "",
            "schedule(static)",
            "schedule(static, 3)",
            "schedule(dynamic)",
            "schedule(dynamic, 5)",
            "schedule(guided)",
        ]);
        let clauses = match directive {
            "parallel_for" => vec![clause, threads, schedule, self.pick(&["", "", "", "if(k % 2 == 0)"])],
            "teams_distribute" => vec![
                clause,
                teams,
                self.pick(&["", "thread_limit(7)", "thread_limit(40)"]),
                self.pick(&["", "", "dist_schedule(static, 2)"]),
            ],
            _ => vec![clause, teams, threads, schedule],
        };
        directed_loop(directive, &clauses, header, body)
    }

    fn kernel(&mut self, clause: &str, header: &str, body: &str) -> String {
        self.parallel_loop("teams_distribute_parallel_for", clause, header, body)
    }

    /// A statement that folds `value` into `place`, and its clause. Every operator is exact in any grouping.
    fn fold(&mut self, place: &str, ty: Number, leaves: &[Value]) -> (String, &'static str) {
        let value = self.value(ty, leaves);
        let (code, operator) = pick(
            &mut self.random,
            &[
                ("$p = $p.wrapping_add($v)", "+"),
                ("$p = $p.wrapping_mul($v | 1)", "*"),
                ("$p ^= $v", "^"),
                ("$p |= $v & 0x55", "|"),
                ("$p &= $v | 0x33", "&"),
                ("$p = $p.min($v)", "min"),
                ("$p = $p.max($v)", "max"),
            ],
        );
        (code.replace("$p", place).replace("$v", &value) + ";\n", operator)
    }
}

fn directed_loop(directive: &str, clauses: &[&str], header: &str, body: &str) -> String {
    let clauses = Vec::from_iter(clauses.iter().copied().filter(|clause| !clause.is_empty())).join(", ");
    let ends = "}".repeat(header.matches("for ").count());
    format!("#[{directive}({clauses})]\n{header} {{ {OPEN}\n{body}{CLOSE} {ends}\n")
}

/// A statement that takes `term` into `place`. Any order shows in the result, so it proves that the order is kept.
fn accumulate(place: &str, ty: Number, term: &str) -> String {
    if ty.is_float() {
        format!("{place} = canonical({place} * 0.75 + {term});\n")
    } else {
        format!("{place} = {place}.wrapping_mul(3).wrapping_add({term});\n")
    }
}

const FLAT_INDICES: &[&str] =
    &["i", "i", "i + 1", "i + k", "2 * i", "n * m - 1 - i", "i / 2", "i % (k + 1)", "order[i] as usize", "k"];

fn flat(kernel: &mut Kernel) -> String {
    let (header, start) = pick(
        &mut kernel.random,
        &[
            ("for i in 0..n * m", ""),
            ("for i in 0..n * m", ""),
            ("for i in k..n * m", ""),
            ("for i in (0..n * m).rev()", ""),
            ("for i in (1..n * m).step_by(3)", ""),
            ("for c in 0..(n * m) as i32", "let i = c as usize;\n"),
            ("for c in 0..(n * m) as u16", "let i = c as usize;\n"),
        ],
    );
    let mut body = String::from(start);
    if kernel.one_in(4) {
        let leaves = kernel.reads(FLAT_INDICES);
        body += &format!("if !({}) {{ {SKIP}; }}\n", kernel.condition(&leaves[..1]));
    }
    let places: &[&str] = pick(
        &mut kernel.random,
        &[
            &["out[i]"][..],
            &["out[i]"],
            &["out[i + k]"],
            &["out[2 * i]", "out[2 * i + 1]"],
            &["out[3 * i + 1]"],
        ],
    );
    for place in places {
        let mut leaves = kernel.reads(FLAT_INDICES);
        leaves.extend(kernel.one_in(3).then(|| kernel.out.get(place)));
        body += &kernel.store(place, &leaves);
    }
    kernel.kernel("", header, &body)
}

fn iterators(kernel: &mut Kernel) -> String {
    let (x, y) = (kernel.x, kernel.y);
    let (header, place, leaves) = pick(
        &mut kernel.random,
        &[
            ("for (o, v) in out.iter_mut().zip(x)", "(*o)", vec![x.get("(*v)")]),
            (
                "for (i, (o, v)) in out.iter_mut().zip(x.iter().rev()).take(n * m).enumerate()",
                "(*o)",
                vec![x.get("(*v)"), y.at("i")],
            ),
            (
                "for (o, w) in out.iter_mut().skip(k).zip(x.windows(3))",
                "(*o)",
                vec![x.get("w[0]"), x.get("w[2]")],
            ),
            ("for (c, v) in out.chunks_mut(3).zip(y.iter().copied().step_by(2))", "c[0]", vec![y.get("v")]),
            (
                "for (c, d) in out.chunks_exact_mut(2).zip(x.chunks_exact(4))",
                "c[1]",
                vec![x.get("d[0]"), x.get("d[3]"), x.get("d[1]")],
            ),
        ],
    );
    let body = kernel.store(place, &leaves);
    kernel.kernel("", header, &body)
}

fn collapsed(kernel: &mut Kernel) -> String {
    let (clause, header, place, indices): (_, _, _, &[_]) = pick(
        &mut kernel.random,
        &[
            (
                "collapse(2)",
                "for i in 0..n { for j in 0..m",
                "out[i * m + j]",
                &["i * m + j", "j * n + i", "i", "j + k", "(i + 1) % n * m + j"][..],
            ),
            (
                "collapse(2)",
                "for i in 1..n { for j in (1..m).rev()",
                "out[j * n + i]",
                &["(i - 1) * m + j", "i * m + j - 1", "i * m + j + 1", "(i + 1) * m + j"],
            ),
            (
                "collapse(3)",
                "for i in 0..n { for j in 1..m { for l in 0..k",
                "out[(i * m + j) * k + l]",
                &[
                    "(i * m + j) * k + l + 1",
                    "(i * m + j - 1) * k + l",
                    "((i + 1) * m + j) * k + l",
                    "(i * m + j) * k + (l + k - 1) % k",
                ],
            ),
        ],
    );
    let leaves = [kernel.reads(indices), kernel.reads(indices)].concat();
    let body = kernel.store(place, &leaves);
    kernel.kernel(clause, header, &body)
}

/// A serial loop that leaves a result in `sum`. It can use `i` and `j`.
fn serial_loop(kernel: &mut Kernel) -> (String, Value) {
    const INDICES: &[&str] = &[
        "i * k + p",
        "i * k + p",
        "p * m + j",
        "p * m + j",
        "j * k + p + 1",
        "p",
        "2 * p + i",
        "i * k + (k - p)",
        "order[(i + p) % (n * m)] as usize",
        "j",
    ];
    let ty = number(&mut kernel.random);
    let sum = ("sum".to_owned(), ty);
    let header = kernel.pick(&[
        "for p in 0..k {",
        "for p in 0..k {",
        "for p in 0..k {",
        "for p in 0..=k {",
        "for p in (0..k).rev() {",
        "for p in (1..k).step_by(3) {",
        "for p in i.min(k)..k {",
        "for q in 0..k as i32 { let p = q as usize;",
        "for p in 0..k.min(4) {",
        "\n#[unroll(4)]\nfor p in 0..k {",
    ]);
    let leaves = kernel.reads(INDICES);
    let term = kernel.value(ty, &leaves);
    let mut step = accumulate("sum", ty, &term);
    if kernel.one_in(5) {
        let leaves = kernel.reads(INDICES);
        step = format!(
            "if !({}) {{ {}; }}\n{step}",
            kernel.condition(&leaves[1..]),
            kernel.pick(&["break", "continue"])
        );
    }
    (format!("let mut sum = {ty}::default();\n{header}\n{step}}}\n"), sum)
}

fn inner_loop(kernel: &mut Kernel) -> String {
    let (mut body, sum) = serial_loop(kernel);
    body += &kernel.store("out[i * m + j]", &[sum]);
    if kernel.one_in(3) {
        return kernel.kernel("", "for i in 0..n", &format!("for j in 0..m {{\n{body}}}\n"));
    }
    kernel.kernel("collapse(2)", "for i in 0..n { for j in 0..m", &body)
}

fn reduction(kernel: &mut Kernel) -> String {
    let (ty, leaves) = (kernel.bin, kernel.reads(FLAT_INDICES));
    let (start, (body, operator), variable, end) = match kernel.random.u32(..4) {
        0 => {
            // Composing maps is associative, and not commutative.
            let step = format!(
                "total = compose(total, ({} | 1, i as u32));\n",
                kernel.value(Number::Unsigned(32), &leaves)
            );
            (
                "let mut total = (1, 0);\n",
                (step, "with(compose, (1, 0))"),
                "total",
                format!("bins[0] = total.1 as {ty};\n"),
            )
        }
        1 => ("", kernel.fold("bins[i % 7]", ty, &leaves), "bins[..7]", String::new()),
        _ => (
            "let mut total = bins[1];\n",
            kernel.fold("total", ty, &leaves),
            "total",
            "bins[0] = total;\n".into(),
        ),
    };
    let directive =
        kernel.pick(&["teams_distribute_parallel_for", "teams_distribute_parallel_for", "teams_distribute"]);
    format!(
        "{start}{}{end}",
        kernel.parallel_loop(
            directive,
            &format!("reduction({operator}: {variable})"),
            "for i in 0..n * m",
            &body
        )
    )
}

fn synchronised(kernel: &mut Kernel) -> String {
    let leaves = kernel.reads(FLAT_INDICES);
    let (update, _) = kernel.fold("bins[key]", kernel.bin, &leaves[..1]);
    let key = format!("let key = {} as usize % 8;\n", kernel.value(Number::Unsigned(8), &leaves[1..]));
    if kernel.one_in(3) {
        return kernel.kernel(
            "",
            "for i in 0..(n * m).min(200)",
            &format!("{key}#[critical(bins)]\n{{\n{update}}}\n"),
        );
    }
    let order = kernel.pick(&["#[atomic]", "#[atomic]", "#[atomic(acq_rel)]", "#[atomic(seq_cst)]"]);
    kernel.kernel("", "for i in 0..n * m", &format!("{key}{order}\n{update}"))
}

/// What a main thread does with row `i`: regions, and between them code that may or may not let the kernel run as SPMD.
fn main_thread(kernel: &mut Kernel) -> String {
    const INDICES: &[&str] = &["i * m + j", "i * m + j", "j", "j * n + i", "i * m + j + k"];
    let ty = integer(&mut kernel.random);
    let len = pick(&mut kernel.random, &[3, 40, 40, 300, 2500]);
    let state = ("state".to_owned(), ty);
    let tile = |index: &str| (format!("tile[({index}) % {len}]"), ty);
    let mut body = format!(
        "let mut state = i as {ty};\nlet mut tile = [{}_{ty}; {len}];\n",
        kernel.pick(&["0", "0", "7"])
    );
    for _ in 0..kernel.random.u32(2..6) {
        let mut leaves = kernel.reads(INDICES);
        let mut step = match kernel.random.u32(..8) {
            0 | 1 => {
                leaves.extend([state.clone(), tile("j + 1"), kernel.out.get("row[j]")]);
                let store = kernel.store("row[j]", &leaves);
                kernel.parallel_loop("parallel_for", "", "for j in 0..m", &store)
            }
            2 => {
                let store = format!("tile[j] = {};\n", kernel.value(ty, &[leaves[0].clone(), state.clone()]));
                kernel.parallel_loop("parallel_for", "", &format!("for j in 0..m.min({len})"), &store)
            }
            3 => {
                let (fold, operator) = kernel.fold("state", ty, &[leaves[1].clone(), tile("j")]);
                kernel.parallel_loop(
                    "parallel_for",
                    &format!("reduction({operator}: state)"),
                    "for j in 0..m",
                    &fold,
                )
            }
            4 => format!(
                "state = {};\n",
                kernel.value(ty, &[state.clone(), tile("k"), kernel.out.get("row[m - 1]")])
            ),
            5 => kernel.store("row[k % m]", &[state.clone(), kernel.x.at("i")]),
            6 => format!("tile[k % {len}] = state;\n"),
            _ => {
                let (code, sum) = serial_loop(kernel);
                format!("{{ let j = m / 2;\n{code}state ^= {};\n}}\n", kernel.value(ty, &[sum]))
            }
        };
        match kernel.random.u32(..8) {
            0 => step = format!("if {} {{\n{step}}}\n", kernel.condition(std::slice::from_ref(&state))),
            1 => step = format!("for _ in 0..k % 3 {{\n{step}}}\n"),
            _ => {}
        }
        body += &step;
    }
    let store = kernel.store("(*o)", &[kernel.out.get("(*o)"), state, tile("j")]);
    body + &kernel.parallel_loop("parallel_for", "", "for (j, o) in row.iter_mut().enumerate()", &store)
}

fn teams(kernel: &mut Kernel) -> String {
    let body = main_thread(kernel);
    if kernel.one_in(2) {
        return kernel.parallel_loop(
            "teams_distribute",
            "",
            "for i in 0..n",
            &format!("let row = &mut out[i * m..(i + 1) * m];\n{body}"),
        );
    }
    kernel.parallel_loop(
        "teams_distribute",
        "",
        "for (i, row) in out.chunks_exact_mut(m).take(n).enumerate()",
        &body,
    )
}

/// A region with no loop over teams.
fn one_team(kernel: &mut Kernel) -> String {
    if kernel.one_in(4) {
        let leaves = kernel.reads(&["k", "n", "m"]);
        let (fold, operator) = kernel.fold("total", kernel.bin, &leaves);
        let clauses = format!("num_teams(1), num_threads(1), reduction({operator}: total)");
        return format!(
            "let mut total = bins[1];\n#[teams_parallel({clauses})]\n{{\n{fold}}}\nbins[0] = total;\n"
        );
    }
    format!("let (i, row) = (n / 2, &mut out[..m]);\n{}", main_thread(kernel))
}
