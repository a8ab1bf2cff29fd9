//! Loops whose indices are loaded, and the rows of a sparse matrix.

use super::{accumulate, directed_loop};
use crate::{
    expression::{Value, integer, number, pick},
    kernel::Kernel,
};

/// Few threads, so that each has several batches.
fn few_threads(kernel: &mut Kernel, header: &str, body: &str) -> String {
    let teams = kernel.pick(&["num_teams(1)", "num_teams(1)", "num_teams(2)", ""]);
    let threads = kernel.pick(&["num_threads(1)", "num_threads(3)", "num_threads(32)", ""]);
    directed_loop("teams_distribute_parallel_for", &[teams, threads], header, body)
}

pub fn gather(kernel: &mut Kernel) -> String {
    const INDICES: &[&str] = &[
        "at",
        "at",
        "at + 1",
        "2 * at + k",
        "order[at] as usize",
        "i",
        "(at + i) % (k + 1)",
        "n * m / (at + 1)",
    ];
    let (header, start, place) = pick(
        &mut kernel.random,
        &[
            ("for i in 0..n * m", "let at = order[i] as usize;\n", "out[i]"),
            ("for i in 0..n * m", "let at = order[n * m - 1 - i] as i32 as usize;\n", "out[2 * i]"),
            ("for (i, (o, &c)) in out.iter_mut().zip(order).enumerate()", "let at = c as usize;\n", "(*o)"),
        ],
    );
    let mut leaves = kernel.reads(INDICES);
    leaves.extend(kernel.one_in(2).then(|| kernel.x.at("at")));
    let mut body = kernel.store(place, &leaves);
    // A check that only some iterations make cannot be tested ahead.
    if kernel.one_in(5) {
        body = format!("if at % 3 != 0 {{\n{body}}}\n");
    }
    few_threads(kernel, header, &format!("{start}{body}"))
}

/// Atomic stores. `order` holds no index twice, and the stores to one bin all have the same value.
pub fn scatter(kernel: &mut Kernel) -> String {
    kernel.out = kernel.out.plain();
    let leaves = kernel.reads(&["i", "i + k", "order[i] as usize"]);
    let value = kernel.value(kernel.out.number, &leaves);
    let order = kernel.pick(&["#[atomic]", "#[atomic]", "#[atomic(release)]", "#[atomic(seq_cst)]"]);
    let mut body = format!("let (at, value) = (order[i] as usize, {value});\n{order}\nout[at] = value;\n");
    if kernel.one_in(2) {
        body +=
            &format!("if at % 5 == 0 {{\n#[atomic]\nbins[at % 8] = (at % 8 + k) as {};\n}}\n", kernel.bin);
    }
    few_threads(kernel, "for i in 0..n * m", &body)
}

/// Row `i` has the entries `start..end`, whose columns are in `order`.
fn row_bounds(kernel: &mut Kernel) -> &'static str {
    kernel.pick(&[
        "let (start, end) = (i * m, (i + 1) * m);\n",
        "let (start, end) = (i * m, i * m + order[i] as usize % (m + 1));\n",
        "let (start, end) = (order[i] as usize / 2, order[i * m] as usize);\n",
    ])
}

/// The header of a loop over a row's entries, and what an entry reads.
fn entries(kernel: &mut Kernel) -> (&'static str, [Value; 2]) {
    let (header, column, entry) = pick(
        &mut kernel.random,
        &[
            ("for p in start..end", "order[p] as usize", "y[p]"),
            ("for p in start..end", "order[p] as usize", "y[p]"),
            ("for p in start as i32..end as i32", "order[p as usize] as usize", "y[p as usize]"),
            ("for p in (start..end).rev()", "order[order[p] as usize] as usize", "y[p]"),
            (
                "for (&c, &v) in order[start.min(end)..end].iter().zip(&y[start.min(end)..end])",
                "c as usize",
                "v",
            ),
            ("for &c in &order[start.min(end)..end]", "c as usize + k", "y[c as usize]"),
        ],
    );
    (header, [kernel.y.get(entry), kernel.x.at(column)])
}

/// A thread for each row.
pub fn sparse_rows(kernel: &mut Kernel) -> String {
    let (ty, bounds, (header, leaves)) = (number(&mut kernel.random), row_bounds(kernel), entries(kernel));
    let step = accumulate("sum", ty, &kernel.value(ty, &leaves));
    let store = kernel.store("out[i]", &[("sum".into(), ty)]);
    let body = format!("{bounds}let mut sum = {ty}::default();\n{header} {{\n{step}}}\n{store}");
    kernel.kernel("", "for i in 0..n", &body)
}

/// A small team for each row. A GPU packs many of them into a block.
pub fn short_rows(kernel: &mut Kernel) -> String {
    kernel.sizes = "TALL";
    let (ty, bounds, (header, leaves)) = (integer(&mut kernel.random), row_bounds(kernel), entries(kernel));
    let (fold, operator) = kernel.fold("sum", ty, &leaves);
    let schedule = kernel.pick(&["", "", "", "schedule(dynamic)", "schedule(static, 2)"]);
    let region =
        directed_loop("parallel_for", &[&format!("reduction({operator}: sum)"), schedule], header, &fold);
    let mut body = format!("{bounds}let mut sum = i as {ty};\n{region}");
    let sum = ("sum".to_owned(), ty);
    if kernel.one_in(2) {
        body += &kernel.store("out[i]", &[sum]);
    } else {
        let store = kernel.store("row[j]", &[sum, kernel.x.at("j")]);
        body += "let row = &mut out[i * m..(i + 1) * m];\n";
        body += &directed_loop("parallel_for", &[], "for j in 0..m", &store);
    }
    let limit = kernel.pick(&["", "thread_limit(8)", "thread_limit(16)", "thread_limit(32)"]);
    let teams = kernel.pick(&["", "", "num_teams(12)"]);
    directed_loop("teams_distribute", &[limit, teams], "for i in 0..n", &body)
}
