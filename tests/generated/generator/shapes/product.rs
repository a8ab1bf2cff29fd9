//! Loops whose iterations' inner loops load the same things, for unroll-and-jam.

use super::{accumulate, directed_loop};
use crate::{
    expression::{Value, number, pick},
    kernel::{Kernel, SKIP},
    number::Number,
};

/// Each nest defines `i` and `j`, and the element of `out` that an iteration owns.
const NESTS: &[(&str, &str, &str, &str)] = &[
    ("collapse(2)", "for i in 0..n { for j in 0..m", "", "out[i * m + j]"),
    ("collapse(2)", "for i in 0..n { for j in 0..m", "", "out[i * m + j]"),
    ("collapse(2)", "for i in 0..n { for j in 0..m", "", "out[i * (m + 1) + j + 1]"),
    ("collapse(2)", "for i in (0..n).rev() { for j in 1..m", "", "out[j * n + i]"),
    (
        "collapse(2)",
        "for a in 0..n as i32 { for b in 0..m as i32",
        "let (i, j) = (a as usize, b as usize);\n",
        "out[i * m + j]",
    ),
    ("collapse(3)", "for l in 0..2 { for i in 0..n { for j in 0..m", "", "out[(l * n + i) * m + j]"),
    ("", "for j in 0..n * m / 4", "let i = k / 2;\n", "out[j]"),
    ("", "for (j, o) in out.iter_mut().take(n * m / 4).enumerate()", "let i = 1;\n", "(*o)"),
];

pub fn product(kernel: &mut Kernel) -> String {
    kernel.sizes = "JAMMED";
    let (collapse, header, start, place) = pick(&mut kernel.random, NESTS);
    let mut body = String::from(start);
    if kernel.one_in(8) {
        body +=
            &format!("if {} {{ {SKIP}; }}\n", kernel.pick(&["i == 37", "j > i + 200", "(i + j) % 97 == 0"]));
    }
    let mut before = "";
    let mut clause = String::new();
    let mut after = "";
    match kernel.random.u32(..10) {
        // The element itself is the accumulator.
        0 | 1 => {
            kernel.out = kernel.out.plain();
            let ty = kernel.out.number;
            body += &inner_loop(kernel, |kernel, leaves| accumulate(place, ty, &kernel.value(ty, leaves)));
        }
        2 => {
            let own = kernel.out.get(place);
            body += &sum(kernel, own.1, &own.0);
            body += &kernel.out.set(place, "sum");
        }
        // The thread's partial results are in registers or in memory, and its iterations share them.
        choice @ (3 | 4) => {
            let (ty, mut operator) = (kernel.bin, "");
            let (variable, target) = match choice {
                3 => ("total", "total"),
                _ => ("bins[..7]", kernel.pick(&["bins[(i + j) % 7]", "bins[j % 2]", "bins[3]"])),
            };
            let mut fold = |kernel: &mut Kernel, leaves: &[Value]| {
                let statement;
                (statement, operator) = kernel.fold(target, ty, leaves);
                statement
            };
            if kernel.one_in(2) {
                body += &inner_loop(kernel, fold);
            } else {
                body += &sum(kernel, ty, "1");
                body += &fold(kernel, &[("sum".into(), ty)]);
            }
            clause = format!("reduction({operator}: {variable})");
            if choice == 3 {
                (before, after) = ("let mut total = bins[1];\n", "bins[0] = total;\n");
            }
        }
        choice => {
            let ty = number(&mut kernel.random);
            body += &sum(kernel, ty, "Default::default()");
            let mut leaves = vec![("sum".to_owned(), ty)];
            leaves.extend((choice < 7).then(|| kernel.out.get(place)));
            body += &kernel.store(place, &leaves);
        }
    }
    // A GPU takes a jammed variant for so small a loop only if it has few teams to fill.
    let teams = kernel.pick(&["num_teams(1)", "num_teams(1)", "num_teams(2)", ""]);
    let clauses = [collapse, &clause, teams];
    format!("{before}{}{after}", directed_loop("teams_distribute_parallel_for", &clauses, header, &body))
}

/// Code that leaves a result in `sum`.
fn sum(kernel: &mut Kernel, ty: Number, first: &str) -> String {
    let start = format!("let mut sum: {ty} = {first};\n");
    if kernel.random.u32(..4) != 0 {
        return start
            + &inner_loop(kernel, |kernel, leaves| accumulate("sum", ty, &kernel.value(ty, leaves)));
    }
    let leaves = [kernel.x.get("u"), kernel.y.get("v")];
    let step = accumulate("sum", ty, &kernel.value(ty, &leaves));
    let open = pick(
        &mut kernel.random,
        &[
            "fold_pairs(&x[i * k..][..k], &y[j * k + 1..][..k], sum, |mut sum, u, v|",
            "x[i * k..(i + 1) * k].iter().zip(&y[j * k..(j + 1) * k]).fold(sum, |mut sum, (&u, &v)|",
            "(0..k).map(|p| (x[i * k + p], y[p * m + j])).fold(sum, |mut sum, (u, v)|",
        ],
    );
    format!("{start}sum = {open} {{\n{step}sum }});\n")
}

/// A serial loop round the statement that `step` makes of what an iteration reads.
fn inner_loop(kernel: &mut Kernel, step: impl FnOnce(&mut Kernel, &[Value]) -> String) -> String {
    const ROWS: &[&str] = &[
        "x[i * k + p]",
        "x[i * k + p]",
        "x[i * (k + 1) + p + 1]",
        "x[p * n + i]",
        "x[p]",
        "element(x, k, i, p)",
        "x[order[i] as usize + p]",
        "x[order[p] as usize + i]",
    ];
    const COLUMNS: &[&str] = &[
        "y[p * m + j]",
        "y[p * m + j]",
        "y[p * (m + 1) + j + 3]",
        "y[j * k + p]",
        "y[j + p]",
        "element(y, m, p, j)",
        "y[order[j] as usize + p]",
    ];
    let (header, rows, columns): (_, &[_], &[_]) = pick(
        &mut kernel.random,
        &[
            ("for p in 0..k {", ROWS, COLUMNS),
            ("for p in 0..k {", ROWS, COLUMNS),
            ("for p in 0..k {", ROWS, COLUMNS),
            ("for p in 0..k {", ROWS, COLUMNS),
            ("for p in (1..k).rev() {", ROWS, COLUMNS),
            ("for q in 0..k as i32 { let p = q as usize;", ROWS, COLUMNS),
            // The trip count differs along one axis.
            ("for p in i % 3..k {", ROWS, COLUMNS),
            ("for (p, &u) in x[i * k..][..k].iter().enumerate() {", &["u"], COLUMNS),
            ("for (&u, &v) in x[i * k + 1..][..k].iter().zip(&y[j * k..][..k]) {", &["u"], &["v"]),
            ("for p in 0..3 { for q in 0..3 {", &["x[p * 3 + q]"], &["y[(i + p) * (m + 2) + j + q]"]),
            ("for p in 0..7 { for q in 0..7 {", &["x[p * 7 + q]"], &["y[(i + p) * m + j + q]"]),
            ("for p in 0..k / 3 { for q in 0..k % 4 {", &["x[p * 4 + q]"], &["y[(i + p) * m + j + q]"]),
        ],
    );
    let (row, column) = (kernel.pick(rows), kernel.pick(columns));
    let mut leaves = vec![kernel.x.get("u"), kernel.y.get("v")];
    let mut code = format!("let u = {row};\nlet v = {column};\n");
    if kernel.one_in(8) {
        code += &format!(
            "if !({}) {{ {}; }}\n",
            kernel.condition(&leaves[..1]),
            kernel.pick(&["break", "continue"])
        );
    }
    if kernel.one_in(8) {
        leaves.push(kernel.x.at("j"));
    }
    format!("{header}\n{code}{}{}\n", step(kernel, &leaves), "}".repeat(header.matches("for ").count()))
}
