use crate::{
    model::{Intent, Model, Plan},
    syntax::parse,
};

const SIGNATURE: &str = "fn f(a: &[usize], c: &mut [u8], n: usize, mut s: S)";

fn errors(body: &str) -> Vec<String> {
    let (tree, mut errors) = parse::source(&format!("{SIGNATURE} {{ {body} }}"));
    super::check(&Model::of(&tree), None, &mut errors);
    errors.or(()).err().into_iter().flatten().map(|error| error.to_string()).collect()
}

fn kernel(clauses: &str, body: &str) -> String {
    format!("#[target_teams_distribute({clauses})] for i in 0..n {{ {body} }}")
}

#[test]
fn sound_loops_pass() {
    for (clauses, body) in [
        ("", "c[i] = c[i + n] + c.len(); if i > 0 { continue; }"),
        ("", "#[parallel_for] for j in 0..n { c[i * n + j] = 0; }"),
        ("", "#[parallel_for] for j in 0..n { #[atomic] c[a[j]] += 1; #[critical(s)] { s.x = j; } }"),
        ("", "let mut next = move || { s.x += 1; };"),
        ("reduction(max: s.x)", "s.x = s.x.max(1); s.x = usize::max(2, s.x); g(s.y);"),
    ] {
        assert_eq!(errors(&kernel(clauses, body)), [""; 0], "{body}");
    }
}

#[test]
fn each_mistake_gets_one_error() {
    for (clauses, body, expected) in [
        ("", "s.x += 1;", "race to write `s.x`"),
        ("", "c[a[i]] = 0;", "not a sum of the loops' counters"),
        ("", "c[n] = 0;", "every iteration writes the same element of `c`"),
        ("", "c[i] = g(c);", "cannot use all of it"),
        ("", "s.x[i] = g(&s);", "`s` is used whole"),
        ("", "#[atomic] c[0] += c[1];", "other threads may be writing"),
        ("", "#[atomic] s = g(s); s.len();", "other threads may be writing `s`"),
        ("", "#[critical(s)] { s.x = 1; } g(&s);", "every other use"),
        ("", "#[critical] { #[critical] {} }", "inside another"),
        ("", "#[atomic] TOTAL += 1;", "must be a local variable"),
        ("", "break;", "cannot leave a parallel loop"),
        ("", "#[target] {}", "cannot stand inside a kernel"),
        ("map(to: c)", "c[i] = 0;", "mapped with `to`"),
        ("map(to: missing)", "", "no local variable"),
        ("collapse(2)", "for j in 0..i {}", "cannot depend on `i`"),
        ("reduction(+: s)", "s += s;", "reduction variable"),
        ("reduction(with(g, 0): s)", "s = g(s, 1); s = g(2, s);", "in one way"),
        ("reduction(+: s)", "s += 1; s = add(s, 2);", "in one way"),
    ] {
        let errors = errors(&kernel(clauses, body));
        assert!(matches!(&errors[..], [error] if error.contains(expected)), "{body}: {errors:?}");
    }
}

#[test]
fn a_loop_overwrites_only_if_nothing_can_keep_it_from_an_assignment() {
    let overwrites = |body| {
        let (tree, _) = parse::source(&format!("{SIGNATURE} {{ {} }}", kernel("", body)));
        let model = Model::of(&tree);
        let Some(Plan::Parallel(body)) = model.plans.values().next() else { unreachable!() };
        body.variables
            .iter()
            .filter_map(|variable| variable.footprint())
            .flat_map(|footprint| &footprint.entries)
            .any(|entry| entry.intent == Intent::Overwrite)
    };
    for body in ["c[i] = g(a);", "for j in (0..a.len()).rev() { c[i * n + j] = 0; }"] {
        assert!(overwrites(body), "{body}");
    }
    for body in [
        "c[i] += 1;",
        "c[i] = c[i];",
        "if i > 0 { c[i] = 0; }",
        "assert!(true); c[i] = 0;",
        "#[cfg(any())] c[i] = 0;",
        "[c[i] = 0; 0];",
        "for _ in 0..n { c[i] = 0; }",
        "for j in g()..n { c[i * n + j] = 0; }",
        "for j in 0..n { c[i * n + j] = 0; break; }",
        "for (j, _) in a.iter().enumerate() { c[i * n + j] = 0; }",
        "#[critical(s)] for j in 0..s.n { c[i * n + j] = 0; }",
    ] {
        assert!(!overwrites(body), "{body}");
    }
}
