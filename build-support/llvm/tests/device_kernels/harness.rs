//! Runs cases on the current device.

pub use crate::cases::Case;

use crate::cases::{bytes_of, first_difference, values_of};
use crate::launches::{Draft, for_devices};
use halide_core::ir::*;
use halide_interpret::Arg;
use halide_llvm::call::Callable;
use halide_llvm::device::{Api, Devices};
use halide_llvm::{self as llvm, Jit};

/// How many cases share a kernel, since a driver takes long over each. OpenCL may allow no more
/// than 128 arguments.
const BATCH: usize = 24;
/// Wider vectors only repeat the same scalar code, and are left to long runs.
const MOST_LANES: u32 = 12;

/// Runs, in one thread of a kernel, what each case does on the host.
pub fn check(cases: &[Case]) {
    let long = std::env::var_os("HALIDE_LONG").is_some();
    let is_wanted = |case: &&Case| long || widest(case) <= MOST_LANES;
    let cases: Vec<&Case> = cases.iter().filter(is_wanted).collect();
    assert!(!cases.is_empty());
    let mut failures = Vec::new();
    for batch in cases.chunks(BATCH) {
        let (mut all, mut draft) = (Case::new("batch"), Draft::new(1));
        let mut body = Block::new();
        for Case {
            function,
            arguments,
        } in batch
        {
            all.function.parameters.extend(function.parameters.clone());
            all.function.constants.extend(function.constants.clone());
            all.arguments.extend(arguments.clone());
            body.extend(function.body.clone());
        }
        // These cases take coordinates from data, which no host has checked to be small.
        draft.kernel.narrow = !batch.iter().any(|case| has_large_coordinates(case));
        let all = draft.finish(all, 1, body);
        let mut found = &run(&all, entry(&load(&all), &all)).unwrap()[..];
        for case in batch {
            let own = found.split_off(..case.arguments.len()).unwrap();
            let difference = first_difference(&case.interpret().unwrap(), own);
            failures.extend(difference.map(|text| format!("{}: {text}", case.function.name)));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn for_each_node(case: &Case, visit: &mut dyn FnMut(Expr)) {
    for_each_expr(&case.function.body, &mut |expr| {
        expr.walk(&mut |node| {
            visit(node);
            true
        })
    });
}

fn widest(case: &Case) -> u32 {
    let mut lanes = 1;
    for_each_node(case, &mut |node| lanes = lanes.max(node.lanes()));
    lanes
}

fn has_large_coordinates(case: &Case) -> bool {
    let mut found = false;
    for_each_node(case, &mut |node| {
        found |= node.scalar() == Scalar::Index
            && matches!(node.kind(), Kind::Cast(from) if from.has_loads() && from.scalar().bits() >= 32);
    });
    found
}

/// Checks a case that launches its own kernels, with narrow coordinates and with wide ones.
pub fn check_launches(mut case: Case) {
    let expected = case.interpret().unwrap();
    for narrow in [true, false] {
        for kernel in &mut case.function.kernels {
            kernel.narrow = narrow;
            kernel.threads = kernel.threads.filter(|_| narrow);
            kernel.rare = !narrow;
        }
        let found = run(&case, entry(&load(&case), &case)).unwrap();
        let difference = first_difference(&expected, &found);
        assert_eq!(difference, None, "{}, narrow: {narrow}", case.function.name);
    }
}

pub fn devices() -> Devices {
    Devices::new(&[Api::Cuda, Api::OpenCl])
}

pub fn module(case: &Case) -> Module {
    let target = llvm::host_targets().remove(0);
    Module::new(target, vec![for_devices(case).unwrap()])
}

pub fn load(case: &Case) -> Jit {
    llvm::jit_for(&module(case), &devices()).unwrap_or_else(|error| panic!("{error}"))
}

pub fn entry(jit: &Jit, case: &Case) -> llvm::Entry {
    jit.function(&case.function.name).unwrap()
}

/// The arguments after the call.
pub fn run(case: &Case, entry: llvm::Entry) -> Result<Vec<Arg>, halide_rt::Error> {
    let arguments = case.each_argument();
    let mut memory: Vec<_> = arguments.map(|(ty, values)| bytes_of(ty, values)).collect();
    let dims = case.dims();
    let arguments = case.arguments_at(memory.iter_mut().map(|bytes| bytes.as_mut_ptr()), &dims);
    // SAFETY: the entry is this function's, and the arguments were made together with the parameters.
    unsafe { Callable::at(&case.function, entry).call("case", &arguments) }?;
    let mut after = case.arguments.clone();
    for (argument, bytes) in after.iter_mut().zip(&memory) {
        if let Arg::Buffer(array) = argument {
            array.values = values_of(array.scalar, bytes);
        }
    }
    Ok(after)
}
