//! A few seeds with overflow checks on. `make test` and `make soak` run many more, optimised.

#[test]
fn the_promises_hold() {
    for seed in 0..20 {
        headcount_sim::seed::run(seed)
            .unwrap_or_else(|violation| panic!("seed {seed}: {violation:?}"));
    }
}
