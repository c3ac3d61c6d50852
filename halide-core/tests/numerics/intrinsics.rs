//! Intrinsics are one node, and have the value of their expansions.

use crate::tape::Tape;
use halide_core::ir::Scalar::{F32, F64};
use halide_core::ir::{Expr, Intrinsic, Kind, Var};
use halide_core::numerics::{self, fold_constant};
use halide_interpret::Value;

#[test]
fn a_method_builds_one_node_that_expands_to_none() {
    let vars = ["x", "y"].map(|name| Var::fresh(name, F32).expr());
    for &intrinsic in Intrinsic::ALL {
        let operands = &vars[..intrinsic.arity()];
        let method = numerics::method(intrinsic.name().trim_end_matches("_number")).unwrap();
        let node = method.build(F32, operands, None, false).unwrap()[0];
        assert_eq!(*node.kind(), Kind::Intrinsic(intrinsic, operands.to_vec()));
        let expansion = numerics::expander().apply(node);
        assert!(!expansion.has_intrinsics(), "{expansion}");
        assert_eq!(node.depth(), expansion.depth(), "the depth of {node}");
    }
}

#[test]
fn constants_fold_to_the_bits_that_a_run_gives() {
    let values = [
        0.0,
        -0.0,
        1e-40,
        0.5,
        1.0,
        -2.5,
        3.0,
        88.7,
        -1e30,
        f64::INFINITY,
        f64::NAN,
    ];
    for (&intrinsic, scalar) in Intrinsic::ALL.iter().flat_map(|it| [(it, F32), (it, F64)]) {
        let vars = ["x", "y"].map(|name| Var::fresh(name, scalar));
        let arity = intrinsic.arity();
        let mut tape = Tape::of_vars(intrinsic.of(&vars.map(Var::expr)[..arity]), &vars);
        let seconds = if arity == 2 { &values[..] } else { &[0.0] };
        for pair in values
            .iter()
            .flat_map(|&x| seconds.iter().map(move |&y| [x, y]))
        {
            let expected = tape.run(&pair.map(|x| Value::float(scalar, x))).unwrap();
            let node = intrinsic.of(&pair.map(|x| Expr::float(scalar, x))[..arity]);
            let folded = fold_constant(node).and_then(Value::of);
            assert!(
                folded.is_some_and(|folded| folded.matches(expected, scalar)),
                "{node} is {}, and folds to {folded:?}",
                expected.show(scalar)
            );
        }
    }
}
