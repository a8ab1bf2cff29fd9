//! Collapsed loops that read their neighbours. With few threads, each takes several runs along the outermost loop.

use super::directed_loop;
use crate::{
    expression::{Value, pick},
    kernel::{Kernel, SKIP},
};

/// How an iteration at the border finds its neighbours.
#[derive(Clone, Copy, PartialEq)]
enum Border {
    /// The loops leave the border out.
    Excluded,
    /// The body does.
    Skipped,
    /// Each read has a condition of its own.
    Guarded,
    Periodic,
    Clamped,
    /// It reads on, into the next row or out of range.
    Ignored,
}

/// A loop's counter, and its extent.
type Axis = (&'static str, &'static str);

pub fn stencil(kernel: &mut Kernel) -> String {
    use Border::*;
    kernel.sizes = "TALL";
    let ty = kernel.pick(&["usize", "usize", "i32"]);
    let axes = &[("i", "ni"), ("j", "nj"), ("l", "nl")][..kernel.random.usize(2..=3)];
    let border = pick(
        &mut kernel.random,
        &[Excluded, Excluded, Skipped, Guarded, Periodic, Periodic, Clamped, Ignored],
    );
    let header = each(axes, " { ", |(at, extent)| match border {
        Excluded => format!("for {at} in 1..{extent}.max(1) - 1"),
        _ => format!("for {at} in 0..{extent}"),
    });
    let mut body = String::new();
    if border == Skipped {
        let is_outer = each(axes, " || ", |(at, extent)| format!("{at} == 0 || {at} + 1 == {extent}"));
        body += &format!("if {is_outer} {{ {SKIP}; }}\n");
    }
    let mut leaves = Vec::new();
    for number in 0..kernel.random.u32(2..8) {
        let (code, ty) = neighbour(kernel, ty, axes, border);
        body += &format!("let v{number} = {code};\n");
        leaves.push((format!("v{number}"), ty));
    }
    let place = format!("out[{}]", index(ty, axes, |(at, _)| at.into()));
    leaves.extend(kernel.one_in(4).then(|| kernel.out.get(&place)));
    body += &kernel.store(&place, &leaves);
    let collapse = format!("collapse({})", axes.len());
    let teams = kernel.pick(&["num_teams(1)", "num_teams(1)", "num_teams(2)", ""]);
    let threads = kernel.pick(&["num_threads(1)", "num_threads(7)", "num_threads(32)", ""]);
    let nest = directed_loop("teams_distribute_parallel_for", &[&collapse, teams, threads], &header, &body);
    format!("let (ni, nj, nl) = (n as {ty}, m as {ty}, k as {ty});\n{nest}")
}

fn each(axes: &[Axis], between: &str, text: impl Fn(Axis) -> String) -> String {
    Vec::from_iter(axes.iter().copied().map(text)).join(between)
}

/// The row-major index of the element with these coordinates.
fn index(ty: &str, axes: &[Axis], coordinate: impl Fn(Axis) -> String) -> String {
    let inner = |outer, &axis: &Axis| format!("({outer}) * {} + {}", axis.1, coordinate(axis));
    let index = axes[1..].iter().fold(coordinate(axes[0]), inner);
    if ty == "usize" { index } else { format!("({index}) as usize") }
}

/// A read of the element before or after the iteration's own along one axis, or of that itself.
fn neighbour(kernel: &mut Kernel, ty: &str, axes: &[Axis], border: Border) -> Value {
    // The innermost axis comes often, since its indices differ by constants and share their tests.
    let (at, extent) = axes[kernel.random.usize(..=axes.len()).min(axes.len() - 1)];
    let is_signed = ty != "usize";
    let (moved, guard) = match (kernel.random.u32(..5), border) {
        (0, _) => (at.into(), "true".into()),
        (1, Border::Periodic) => (format!("({at} + 1) % {extent}"), String::new()),
        (2, Border::Periodic) => (format!("({at} + 5) % {extent}"), String::new()),
        (3, Border::Periodic) if is_signed => (format!("({at} - 2).rem_euclid({extent})"), String::new()),
        (_, Border::Periodic) => (format!("({at} + {extent} - 1) % {extent}"), String::new()),
        (1 | 2, Border::Clamped) => (format!("({at} + 1).min({extent} - 1)"), String::new()),
        (_, Border::Clamped) => (format!("({at}.max(1) - 1)"), String::new()),
        (1 | 2, _) => (format!("({at} + 1)"), format!("{at} + 1 < {extent}")),
        (3, Border::Ignored) => (format!("({at} + 2)"), String::new()),
        _ => (format!("({at} - 1)"), format!("{at} > 0")),
    };
    let slice = if kernel.one_in(4) { kernel.y } else { kernel.x };
    let (read, number) =
        slice.at(&index(ty, axes, |axis| if axis.0 == at { moved.clone() } else { axis.0.into() }));
    match border {
        Border::Guarded => (format!("if {guard} {{ {read} }} else {{ {number}::default() }}"), number),
        _ => (read, number),
    }
}
