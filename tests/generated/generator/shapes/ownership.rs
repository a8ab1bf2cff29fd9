//! Loops whose writes are kept apart by offsets, helpers, fields or marks. Some of them race, at some sizes.

use super::{FLAT_INDICES, directed_loop};
use crate::{
    expression::pick,
    kernel::{Kernel, in_reference},
};

/// Rows of `out` between offsets, which fall in one place if `k` is a multiple of 4.
pub fn ragged(kernel: &mut Kernel) -> String {
    let ty = kernel.pick(&["usize", "u32", "i32", "u16"]);
    let start = format!("let starts: Vec<{ty}> = offsets(order, n, m, k);\n");
    let (lo, hi) = ("starts[i] as usize", "starts[i + 1] as usize");
    let (each, place) = pick(
        &mut kernel.random,
        &[
            (format!("for p in {lo}..{hi}"), "out[p]"),
            (format!("for p in ({lo}..{hi}).rev()"), "out[p]"),
            ("for p in starts[i]..starts[i + 1]".into(), "out[p as usize]"),
            (format!("for (p, o) in out[{lo}..{hi}].iter_mut().enumerate()"), "(*o)"),
        ],
    );
    let mut leaves = kernel.reads(&["i", "p as usize", "i + k"]);
    leaves.extend(kernel.one_in(2).then(|| kernel.out.get(place)));
    let store = kernel.store(place, &leaves);
    // The check names the line of the write.
    let line = if each.contains("out[") { 0 } else { 1 };
    let header = kernel.pick(&["for i in 0..n", "for i in (0..n).rev()", "for i in k.min(n)..n"]);
    let check = |lines| in_reference(&format!("rises(&starts, i, line!() + {lines});"));
    if kernel.one_in(3) {
        let inner = directed_loop("parallel_for", &[], &each, &store);
        return start
            + &kernel.parallel_loop(
                "teams_distribute",
                "",
                header,
                &format!("{}\n{inner}", check(line + 2)),
            );
    }
    start + &kernel.kernel("", header, &format!("{}{each} {{\n{store}}}\n", check(line)))
}

/// An index that a function, a method or a closure gives.
pub fn helper(kernel: &mut Kernel) -> String {
    let (start, inside, place) = pick(
        &mut kernel.random,
        &[
            ("", "", "out[row_major(m, i, j)]"),
            ("", "", "out[row_major(n, j, i) + k]"),
            ("", "let at = row_major(m + k, i, j);\n", "out[at]"),
            ("let layout = Layout { pitch: m + 1, first: k };\n", "", "out[layout.at([i, j])]"),
            ("let layout = Layout { pitch: m, first: 0 };\n", "", "out[2 * layout.at([n - 1 - i, j]) + 1]"),
            ("", "let at = |row, column| row * m + column;\n", "out[at(i, j)]"),
            ("", "", "out[i * m..][j]"),
            ("", "", "out[i * (m + k).max(1) + j + order.len() % 2]"),
            ("let layout = Layout { pitch: m + k, first: 0 };\n", "", "out[i * layout.len() + j]"),
            (
                "let layout = Layout { pitch: 2 * m + 1, first: 0 };\n",
                "let pitch = layout.len();\n",
                "out[i * (pitch / 2) + j]",
            ),
        ],
    );
    let mut leaves = kernel.reads(&["i * m + j", "row_major(n, j, i)", "j + k"]);
    leaves.extend(kernel.one_in(2).then(|| kernel.out.get(place)));
    let mut body = kernel.store(place, &leaves);
    if kernel.one_in(3) {
        body = format!("if {} {{\n{body}}}\n", kernel.condition(&leaves[..1]));
    }
    let body = format!("{inside}{body}");
    let loops = match kernel.random.u32(..3) {
        0 => kernel.kernel("collapse(2)", "for i in 0..n { for j in 0..m", &body),
        1 => kernel.kernel("", "for i in 0..n", &format!("for j in 0..m {{\n{body}}}\n")),
        _ => {
            let inner = kernel.parallel_loop("parallel_for", "", "for j in 0..m", &body);
            kernel.parallel_loop("teams_distribute", "", "for i in 0..n", &inner)
        }
    };
    format!("{start}{loops}")
}

/// It writes `im` of its own element, and reads `re` of others.
pub fn fields(kernel: &mut Kernel) -> String {
    kernel.out = kernel.out.pairs();
    let (clause, own) =
        pick(&mut kernel.random, &[("", "i"), ("", "2 * i + k"), ("disjoint(out)", "order[i] as usize")]);
    let mut leaves = kernel.reads(FLAT_INDICES);
    leaves[1] = (format!("out[{}].re", kernel.pick(FLAT_INDICES)), kernel.out.number);
    leaves.extend(kernel.one_in(2).then(|| kernel.out.at(own)));
    let store = kernel.store(&format!("out[{own}]"), &leaves);
    kernel.kernel(clause, "for i in 0..n * m", &store)
}

/// Any index. The reference records each use, and so knows whether two iterations meet.
pub fn disjoint(kernel: &mut Kernel) -> String {
    let (start, read, end) = pick(
        &mut kernel.random,
        &[
            ("let at = order[i] as usize;", "at", ""),
            ("let at = order[i] as usize;", "n * m + i % 3", ""),
            ("let at = i / m * m + i % m;", "at", ""),
            ("for count in 0..order[i] as usize % (k + 1) { let at = count * n * m + i;", "at", "}"),
            ("if (i / m + i % m) % 2 == 1 { let at = i;", "i + m", "}"),
            // These race unless the sizes are lucky.
            ("let at = order[i] as usize % (n * m - k % 2).max(1);", "at", ""),
            ("if i % 2 == 0 { let at = i;", "i + k", "}"),
        ],
    );
    let mut leaves = kernel.reads(FLAT_INDICES);
    let mut uses = String::from("uses(at, true, line!());");
    if read != "at" || kernel.one_in(2) {
        leaves.push(kernel.out.at(read));
        uses += &format!("uses({read}, false, line!());");
    }
    let body = format!("{start}\n{}{}{end}\n", in_reference(&uses), kernel.store("out[at]", &leaves));
    match kernel.random.u32(..5) {
        0 => kernel.parallel_loop("teams_distribute", "disjoint(out)", "for i in 0..n * m", &body),
        1 => kernel.parallel_loop("parallel_for", "disjoint(out)", "for i in 0..n * m", &body),
        _ => kernel.kernel("disjoint(out)", "for i in 0..n * m", &body),
    }
}

/// A view of an ndarray, written by index or through a header. The array is a copy of the start of `out`.
pub fn array(kernel: &mut Kernel) -> String {
    let view = kernel.pick(&[
        "slice_mut(s![..n, ..m])",
        "slice_mut(s![..n;-1, 1..m + 1])",
        "slice_mut(s![1..n + 1, ..2 * m;-2])",
        "slice_mut(s![..n, 1..;2])",
    ]);
    // Of the dynamic shapes, ndarray boxes the one with four more axes between those two.
    let (kind, added) =
        pick(&mut kernel.random, &[("", 0), ("", 0), ("", 0), (".into_dyn()", 0), (".into_dyn()", 4)]);
    let (axes, zeros) = (".insert_axis(Axis(1))".repeat(added), "0, ".repeat(added));
    let start = format!(
        "let mut whole = Array2::from_shape_fn((n + 1, 2 * m).set_f(k % 2 == 0), |(i, j)| out.get(i + j).copied().unwrap_or(Zeroable::zeroed()));\n\
         let mut b = whole.{view}{kind}{axes};\n"
    );
    let columns = format!("for (j, mut column) in b.axis_iter_mut(Axis({})).enumerate()", added + 1);
    let by_columns = if kind.is_empty() { "b[(i, j)]".into() } else { format!("b[[i, {zeros}j]]") };
    let turned = format!("b[[i, {zeros}(j + i) % m]]");
    let rows = |method| format!("for (i, mut row) in b.{method}.enumerate()");
    let (clause, header, inner, place) = pick(
        &mut kernel.random,
        &[
            ("collapse(2)", "for i in 0..n { for j in 0..m".into(), "", format!("b[[i, {zeros}j]]")),
            ("", "for j in 0..m".into(), "for i in 0..b.shape()[0]", by_columns),
            ("disjoint(b)", "for i in 0..n".into(), "for j in 0..m", turned),
            ("", rows("outer_iter_mut()"), "for j in 0..m", format!("row[[{zeros}j]]")),
            ("", rows("rows_mut().into_iter()"), "for j in 0..m", "row[j]".into()),
            ("", columns, "for i in 0..n", format!("column[[i, {zeros}]]")),
        ],
    );
    let (header, place) = (&*header, &*place);
    let mut leaves = kernel.reads(&["i * m + j", "j * n + i", "j + k"]);
    leaves.extend(kernel.one_in(2).then(|| kernel.out.get(place)));
    let store = kernel.store(place, &leaves);
    let loops = if !inner.is_empty() && clause.is_empty() && kernel.one_in(3) {
        let inner = kernel.parallel_loop("parallel_for", "", inner, &store);
        kernel.parallel_loop("teams_distribute", "", header, &inner)
    } else {
        kernel.kernel(clause, header, &format!("{inner} {{\n{store}}}\n"))
    };
    format!("{start}{loops}out.iter_mut().zip(&whole).for_each(|(out, element)| *out = *element);\n")
}

/// Atomics in a function of their own.
pub fn atomic_helper(kernel: &mut Kernel) -> String {
    let (ty, leaves) = (kernel.bin, kernel.reads(FLAT_INDICES));
    let method = kernel.pick(&["add", "sub", "xor", "or", "and", "min", "max"]);
    let helper = format!(
        "fn deposit(bins: &[Atomic<{ty}>], key: usize, value: {ty}) {{ bins[key % 8].fetch_{method}(value); }}\n"
    );
    let call = format!("deposit(bins.as_atomic(), i * k, {});\n", kernel.value(ty, &leaves));
    helper + &kernel.kernel("", "for i in 0..n * m", &call)
}

/// Two `nowait` kernels, of which the second reads what the first writes. They borrow nothing, and so are deferred.
pub fn deferred(kernel: &mut Kernel) -> String {
    let (x, out) = (kernel.x, kernel.out);
    let mut body = String::from(
        "let (x, result) = (Mapped::new(x.to_vec()), out);\n\
         let (mut between, mut out) = (Mapped::new(result.to_vec()), Mapped::new(result.to_vec()));\n",
    );
    let [first, second] = [(); 2].map(|()| kernel.pick(&["i", "i + k", "n * m - 1 - i", "i / 2"]));
    for (place, leaf) in [("between[i]", x.at(first)), ("out[i]", out.get(&format!("between[{second}]")))] {
        let store = kernel.store(place, &[leaf]);
        let clause = kernel.pick(&["nowait", "nowait, num_teams(2)", "nowait, schedule(dynamic)"]);
        body +=
            &directed_loop("target_teams_distribute_parallel_for", &[clause], "for i in 0..n * m", &store);
    }
    body + "taskwait();\nresult.copy_from_slice(&out);\n"
}
