//! What must not compile, and what users are told. `TRYBUILD=overwrite` renews the snapshots.

#[test]
fn mistakes_get_their_messages() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/ui/directives/*.rs");
    cases.compile_fail("tests/ui/ownership/*.rs");
    // With a case that passes, trybuild builds as well as checks, which some of the errors need.
    cases.pass("tests/ui/quiet/*.rs");
}

/// `mistakes_get_their_messages` shows that the snapshot is true, and runs the loops that follow the advice.
#[test]
fn each_refused_loop_has_one_error_that_shows_nothing_hidden_and_advice_that_is_followed() {
    let names = |source: &'static str| {
        let after_attribute =
            source.split("\n#[target]\nfn ").skip(1).chain(source.split("\n#[offload]\nfn ").skip(1));
        Vec::from_iter(
            after_attribute.filter_map(|rest| rest.split('(').next()).filter(|name| *name != "deposit"),
        )
    };
    let (refused, errors) =
        (names(include_str!("ui/ownership/loops.rs")), include_str!("ui/ownership/loops.stderr"));
    assert_eq!((refused.len(), errors.lines().filter(|line| line.starts_with("error")).count()), (40, 40));
    for hidden in
        ["__omp", "__private", "omp_device", "omp_runtime", "omp-device", "omp-runtime", "help: consider"]
    {
        assert!(!errors.contains(hidden), "an error shows `{hidden}`");
    }
    let (_, calls) = include_str!("ui/quiet/advice.rs").split_once("fn main()").unwrap();
    for name in refused {
        assert!(calls.contains(&format!("{name}(")), "nothing follows the advice for `{name}`");
    }
}
