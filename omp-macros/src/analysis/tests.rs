use super::{Declared, Effect, Subscript, Taken, Term, Users, Uses, collect, jumps, reduction, writes};
use crate::syntax::{Construct, Tree, parse, text};

/// Gives `check` a parallel loop over `i` with this body.
fn with_loop<R>(clauses: &str, body: &str, check: impl FnOnce(&Tree, &Construct, Uses) -> R) -> R {
    let (tree, errors) = parse::source(&format!(
        "fn f(a: &[u8], c: &mut [u8], n: usize, mut s: S) {{ #[parallel_for({clauses})] for i in 0..n {{ {body} }} }}"
    ));
    errors.or(()).unwrap();
    let construct = tree.constructs().next().unwrap();
    check(&tree, construct, collect::uses(&tree, construct.id, &construct.nest.axes, &construct.nest.body))
}

fn places(body: &str) -> Vec<String> {
    with_loop("", body, |_, _, uses| uses.found.iter().map(|used| used.place.to_string()).collect())
}

#[test]
fn only_variables_from_outside_are_used() {
    assert_eq!(places("let n = n + i; g(n, s.x.y, |a| a, N);"), ["n", "s.x.y"]);
    assert_eq!(places("n(); fn n() {} if let Some(a) = s.x { a } else { a }"), ["s.x", "a"]);
    assert_eq!(places(r#"println!("{n:i$} {a}", a = c); m!(x: s => y.n); stringify!(a);"#), ["c", "n", "s"]);
}

#[test]
fn an_effect_follows_from_the_syntax_or_a_methods_name() {
    use Effect::*;
    let body = "s.x += 1; let (ref mut y, _) = s.y; s.sort(); s.step(); g(s.next(), s.len(), c, &a);";
    let effects = with_loop("", body, |_, _, uses| Vec::from_iter(uses.found.iter().map(|used| used.effect)));
    assert_eq!(effects, [Write, Write, Write, Likely, Unknown, Read, Unknown, Read]);
}

#[test]
fn a_doubtful_use_is_a_write_for_one_thread_or_by_a_clause() {
    let is_written = |body, declared, users| {
        with_loop("", body, |tree, _, uses| {
            !writes(&[&uses.found[0]], tree.variable(&uses.found[0].place), declared, users).is_empty()
        })
    };
    assert!(is_written("g(s.next())", Declared::Nothing, Users::One));
    assert!(!is_written("g(s.next())", Declared::Input, Users::One));
    assert!(!is_written("g(s.next())", Declared::Nothing, Users::Many));
    assert!(is_written("g(s.next())", Declared::Output, Users::Many));
    assert!(is_written("s.step();", Declared::Nothing, Users::Many));
    assert!(!is_written("a.step();", Declared::Nothing, Users::One));
}

#[test]
fn an_index_is_read_through_lets_and_inner_loops() {
    fn show(term: &Term, uses: &Uses) -> String {
        match term {
            Term::Literal(number) => number.to_string(),
            Term::Invariant(number) => text(&uses.invariants[*number].expr),
            Term::Counter { axis, .. } => format!("axis{axis}"),
            Term::Inner(number) => format!("inner{number}"),
            Term::Sum(a, b) => format!("({} + {})", show(a, uses), show(b, uses)),
            Term::Product(a, b) => format!("{} * {}", show(a, uses), show(b, uses)),
            other => format!("{other:?}"),
        }
    }
    let index = |body| {
        with_loop("", body, |_, _, uses| {
            match &uses.found.iter().find_map(|used| used.index()).unwrap().subscript(1) {
                Some(Subscript::Element(term)) => Some(show(term, &uses)),
                _ => None,
            }
        })
    };
    assert_eq!(
        index("let row = n * i; for j in 0..n { c[row + j - 1] = 0 }").unwrap(),
        "((axis0 * n + inner0) + 1 * -1)"
    );
    assert_eq!(index("c[i + n / 2] = 0").unwrap(), "(axis0 + n / 2)");
    assert_eq!(
        ["c[i * i] = 0", "let i = i / 2; c[i] = 0", "let mut k = i; c[k] = 0"].map(index),
        [None, None, None]
    );
}

#[test]
fn an_invariant_is_always_reached_only_outside_every_condition() {
    let is_reached = |before: &str, after: &str| {
        with_loop("", &format!("{before} c[i + g()] = 0; {after}"), |_, _, uses| {
            uses.invariants.iter().find(|it| text(&it.expr) == "g ()").unwrap().is_always_reached
        })
    };
    assert!(is_reached("", "continue;") && is_reached("loop { continue; }", ""));
    assert!(!is_reached("if i > 0 { continue; }", "") && !is_reached("if i > 0 {", "}"));
    assert!(!is_reached("for _ in 0..n {", "}") && !is_reached("|| {", "};"));
}

#[test]
fn a_move_closure_takes_by_value_what_it_writes() {
    let taken = with_loop("", "move || { s.x += a[n]; }", |tree, construct, _| {
        let syn::Stmt::Expr(closure, _) = &construct.nest.body[0] else { unreachable!() };
        Vec::from_iter(
            collect::moved_by(tree, closure).into_iter().map(|(place, taken)| format!("{place} {taken:?}")),
        )
    });
    assert_eq!(taken, [format!("a {:?}", Taken::Read), "n Read".into(), "s ByValue".into()]);
}

#[test]
fn only_jumps_that_leave_are_found() {
    let body = "'a: loop { break; continue 'a; break 'b; } || return; m!(x?); continue;";
    let words = with_loop("", body, |tree, it, _| {
        Vec::from_iter(jumps(tree, &it.nest.body).iter().map(|jump| jump.word))
    });
    assert_eq!(words, ["break", "?", "continue"]);
}

#[test]
fn a_reductions_operands_and_misuses_are_found() {
    let find = |operator: &str, body| {
        with_loop(&format!("reduction({operator}: s)"), body, |tree, construct, _| {
            let found = reduction::find(tree, &construct.clauses.reductions[0], &construct.nest.body);
            let steps = found.statements.iter().flat_map(|statement| &statement.steps);
            (Vec::from_iter(steps.map(|step| text(&step.operand))).join("; "), found.misuses.len())
        })
    };
    assert_eq!(find("+", "s += 1; s = s + 2 + 3; s = 4 + s; let s = 0; s * 2"), ("1; 2; 3; 4".into(), 0));
    assert_eq!(find("&&", "s = s && x && y;"), ("x && y".into(), 0));
    assert_eq!(find("+", "s *= s; move || s += 1;"), (String::new(), 2));
}
