//! Every operator, cast and method, compiled, against what rustc computes from the same text.
//!
//! By default each case runs in one form, picked by a seed. `HALIDE_LONG` runs it scalar and
//! vectorised, on each level that the CPU has, with each kind of operand. With `HALIDE_DEVICE`
//! set, the cases run as kernels on that device, whose feature of `halide-rt` must be on.

mod batch;
#[macro_use]
mod case;
mod floats;
mod integers;
mod operands;

use batch::{Form, Operands, Plan};
use case::Case;
use fastrand::Rng;
use halide_core::ir::Scalar;
use halide_core::numerics;
use halide_harness::{host_targets, is_long};

/// The most operations in one compiled function.
const BATCH: usize = 16;

fn check(cases: Vec<Case>) {
    let mut rng = Rng::with_seed(cases.len() as u64);
    let targets = host_targets();
    let names: Vec<_> = targets.iter().map(|target| target.cpu.name()).collect();
    println!("{} cases on {names:?}", cases.len());
    let mut forms = Vec::new();
    for target in &targets {
        for operands in Operands::ALL {
            let form = |is_vectorised| Form {
                target: target.clone(),
                is_vectorised,
                operands,
            };
            forms.extend([form(false), form(true)]);
        }
    }
    let mut cases: Vec<_> = cases.iter().collect();
    rng.shuffle(&mut cases);
    cases.sort_by_key(|case| case.parameters.clone());
    let mut faults = Vec::new();
    for alike in cases.chunk_by(|a, b| a.parameters == b.parameters) {
        for batch in alike.chunks(BATCH) {
            let applies = |form: &&Form| form.operands.suits(batch[0].parameters.len());
            let mut chosen: Vec<_> = forms.iter().filter(applies).collect();
            if !is_long() {
                chosen = vec![chosen[rng.usize(..chosen.len())]];
            }
            for form in chosen {
                faults.extend(Plan::random(batch, form, &mut rng).faults(&mut rng));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn integer_operators_and_methods() {
    check(integers::standard());
}

#[test]
fn fixed_point_operations_and_random_numbers() {
    check(integers::extras());
}

#[test]
fn casts() {
    check(integers::casts());
}

#[test]
fn float_operators_and_methods() {
    check(floats::exact());
}

#[test]
fn half_floats() {
    check(floats::halves());
}

/// Their accuracy is measured in halide-core; here the bits must be the evaluator's.
#[test]
fn elementary_functions() {
    check(floats::elementary());
}

/// Each divisor takes its own path through the code generator.
#[test]
fn division_by_constants() {
    let mut rng = Rng::with_seed(8);
    let (cases, targets) = (integers::divisions(), host_targets());
    let mut faults = Vec::new();
    for alike in cases.chunk_by(|a, b| a.parameters == b.parameters) {
        let divisors = operands::representatives(alike[0].parameters[1]);
        let pairs = alike
            .iter()
            .flat_map(|case| divisors.iter().map(move |&by| (case, by)));
        let mut pairs: Vec<_> = pairs.collect();
        rng.shuffle(&mut pairs);
        pairs.truncate(if is_long() { usize::MAX } else { BATCH });
        for (batch, target) in pairs.chunks(BATCH).zip(targets.iter().rev().cycle()) {
            let (target, operands) = (target.clone(), Operands::LastConstant);
            let form = Form {
                target,
                is_vectorised: true,
                operands,
            };
            let cases = batch
                .iter()
                .map(|&(case, by)| (case, vec![None, Some(by)]))
                .collect();
            faults.extend(Plan { form: &form, cases }.faults(&mut rng));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_method_is_tested_on_every_type_and_documented() {
    let lists = [
        integers::standard,
        integers::extras,
        integers::casts,
        integers::divisions,
    ];
    let lists = lists
        .into_iter()
        .chain([floats::exact, floats::halves, floats::elementary]);
    let cases: Vec<_> = lists.flat_map(|list| list()).collect();
    let manual = include_str!("../../../../docs/numbers.md");
    let words = |text: &str, name: &str| {
        text.split(|c: char| !c.is_alphanumeric() && c != '_')
            .any(|word| word == name)
    };
    for method in numerics::methods() {
        let name = method.name;
        assert!(words(manual, name), "`{name}` is not in the manual");
        let calls: Vec<_> = cases
            .iter()
            .filter(|case| words(&case.text, name))
            .collect();
        let is_tested = |this: Scalar| {
            calls
                .iter()
                .any(|c| c.parameters[0] == this || c.result == this)
        };
        let untested: Vec<_> = method
            .types
            .iter()
            .filter(|&this| !is_tested(this))
            .collect();
        assert_eq!(untested, [], "types on which `{name}` is not tested");
    }
}
