//! Twelve faulty kernels, on the simulator and as OpenCL C under Oclgrind.

use halide_core::ir::*;
use halide_harness::{Arg, Native, Program, Setup, Stop, Value, host_targets, or_panic};
use halide_rt::sim::FaultKind::{self, *};
use halide_rt::sim::Simulation;
use std::env;
use std::process::Command;

/// `rows` is in shared memory, and a barrier follows it.
const STENCIL: &str = "#[pipeline] fn stencil(input: In<f32, 2>) -> Out<f32, 2> {
    let rows = |x, y| input(x, y) + input(x, y + 1);
    let out = |x, y| rows(x, y) * rows(x + 1, y);
    #[schedule] {
        out.gpu_tile([x, y], [xo, yo], [xi, yi], [8, 4]);
        rows.compute_at(out, xo).store_in(Memory::GpuShared).gpu_threads([x, y]);
    }
    out
}";

const LOOKUP: &str = "#[pipeline] fn lookup(input: In<u8, 2>, table: In<f32, 1>) -> Out<f32, 2> {
    let out = |x, y| table(unsafe { assume_in_range(input(x, y) as i32, 0..4) });
    #[schedule] { out.gpu_tile([x, y], [xo, yo], [xi, yi], [8, 4]); }
    out
}";

const TOTALS: &str = "#[pipeline] fn totals(input: In<i32, 2>) -> Out<i32, 1> {
    let mut total = |x| 0;
    for x in total.domain() { for r in 0..8 { total[x] += input(x, r) + r; } }
    #[schedule] { unsafe { total.update(0).allow_races(); } SPREAD }
    total
}";

struct Faulty {
    name: &'static str,
    source: String,
    alter: fn(&mut Function),
    kind: FaultKind,
    /// What Oclgrind says.
    theirs: &'static str,
}

fn faulty_kernels() -> [Faulty; 12] {
    let altered = |name, alter, kind, theirs| Faulty {
        name,
        source: STENCIL.to_owned(),
        alter,
        kind,
        theirs,
    };
    let waived = |name, source, kind, theirs| Faulty {
        source,
        ..altered(name, |_| {}, kind, theirs)
    };
    let spread = |directives| TOTALS.replace("SPREAD", directives);
    let (blocks, threads) = (
        spread("total.update(0).gpu_blocks([r, x]);"),
        spread("total.update(0).gpu_blocks([x]).gpu_threads([r]);"),
    );
    [
        // Oclgrind cannot know of the promise, and sees only the read that breaking it leads to.
        waived(
            "broken assumption",
            LOOKUP.to_owned(),
            BrokenAssumption,
            "Invalid read",
        ),
        waived(
            "race between blocks",
            blocks,
            Race,
            "data race at global memory",
        ),
        waived(
            "race between threads",
            threads,
            Race,
            "data race at global memory",
        ),
        altered(
            "global read",
            |f| shift_loads(f, "input"),
            OutOfBounds,
            "Invalid read of size 4 at global",
        ),
        altered(
            "shared read",
            |f| shift_loads(f, "rows"),
            OutOfBounds,
            "Invalid read of size 4 at local",
        ),
        altered(
            "global write",
            |f| shift_stores(f, "out"),
            OutOfBounds,
            "Invalid write of size 4 at global",
        ),
        altered(
            "shared write",
            |f| shift_stores(f, "rows"),
            OutOfBounds,
            "Invalid write of size 4 at local",
        ),
        altered("misaligned", misalign, Misaligned, "is not aligned"),
        // In OpenCL C the input is `const`, so Oclgrind's compiler objects before anything runs.
        altered("read-only", write_input, ReadOnly, "read-only"),
        altered(
            "no barrier",
            |f| replace_barriers(f, |_| Vec::new()),
            Race,
            "data race at local memory",
        ),
        altered("unwritten", skip_producer, Unwritten, "Uninitialized value"),
        altered(
            "divergence",
            |f| replace_barriers(f, uneven_barriers),
            Divergence,
            "divergence detected",
        ),
    ]
}

/// Replaces each statement of each kernel, at any depth.
fn edit(function: &mut Function, edit: &dyn Fn(&Kernel, Stmt) -> Block) {
    fn block(stmts: Block, edit: &dyn Fn(Stmt) -> Block) -> Block {
        let inside = |mut stmt: Stmt| {
            for inner in stmt.blocks_mut() {
                *inner = block(std::mem::take(inner), edit);
            }
            edit(stmt)
        };
        stmts.into_iter().flat_map(inside).collect()
    }
    for kernel in &mut function.kernels {
        kernel.body = block(kernel.body.clone(), &|stmt| edit(kernel, stmt));
    }
}

fn edit_stores(function: &mut Function, name: &str, change: fn(&Kernel, Store) -> Option<Store>) {
    edit(function, &|kernel, stmt| match stmt {
        Stmt::Store(store) if store.buffer.name() == name => {
            change(kernel, store).map(Stmt::Store).into_iter().collect()
        }
        stmt => vec![stmt],
    });
}

fn shift_stores(function: &mut Function, name: &str) {
    edit_stores(function, name, |_, store| {
        let index = store.index + 1000;
        Some(Store { index, ..store })
    });
}

fn write_input(function: &mut Function) {
    edit_stores(function, "out", |kernel, store| {
        let buffer = kernel.buffers.iter().find(|it| !it.written)?.buffer;
        Some(Store { buffer, ..store })
    });
}

fn skip_producer(function: &mut Function) {
    edit_stores(function, "rows", |kernel, store| {
        let mask = store.mask.and(kernel.thread[0].expr().gt(0));
        Some(Store { mask, ..store })
    });
}

fn shift_loads(function: &mut Function, name: &str) {
    let shift = |node: Expr| match *node.kind() {
        Kind::Load {
            buffer,
            index,
            mask,
        } if buffer.name() == name => Expr::masked_load(buffer, index + 1000, mask),
        _ => node,
    };
    for kernel in &mut function.kernels {
        map_exprs(&mut kernel.body, &mut |expr| {
            expr.rewrite(Expr::has_loads, shift)
        });
    }
}

fn misalign(function: &mut Function) {
    for part in function.kernels.iter_mut().flat_map(|it| &mut it.shared) {
        part.offset = part.offset + 2;
    }
}

fn replace_barriers(function: &mut Function, by: fn(&Kernel) -> Block) {
    edit(function, &|kernel, stmt| match stmt {
        Stmt::Barrier => by(kernel),
        stmt => vec![stmt],
    });
}

fn uneven_barriers(kernel: &Kernel) -> Block {
    let steps = kernel.thread[0].expr().rem_euclid(2) + 1;
    vec![Stmt::For(Loop::serial(
        Var::index("step"),
        steps,
        vec![Stmt::Barrier],
    ))]
}

/// Runs on the current device.
fn run(source: &str, alter: fn(&mut Function)) -> Result<(), Stop> {
    let target = &host_targets()[0];
    let program = or_panic(Program::parse(source, target));
    let mut function = or_panic(program.lower(0)).function().clone();
    alter(&mut function);
    // Real devices get copies of the kernels, which must have the fault too.
    halide_core::passes::run(&mut function, None, None, &mut |_, _, _| {}).unwrap();
    let mut arguments = or_panic(program.arguments(&Setup::sized(&[16, 8])));
    if let (Arg::Buffer(indices), LOOKUP) = (&mut arguments[0], source) {
        indices.values.fill(Value::int(Scalar::U8, 3));
        indices.values[20] = Value::int(Scalar::U8, 200);
    }
    or_panic(Native::new(&function, target)).run(&mut arguments)
}

#[test]
fn the_simulator_reports_each_fault() {
    let simulation = Simulation::new().unwrap();
    assert_eq!(simulation.run(|| run(STENCIL, |_| {})), Ok(()));
    for faulty in faulty_kernels() {
        let simulation = Simulation::new().unwrap();
        let result = simulation.run(|| run(&faulty.source, faulty.alter));
        let kinds: Vec<_> = simulation.reports().iter().map(|it| it.kind).collect();
        assert!(
            result.is_err() && kinds.contains(&faulty.kind),
            "{}: {result:?}",
            faulty.name
        );
    }
}

/// What Oclgrind prints for one of the faulty kernels, or else for the sound one.
fn under_oclgrind(name: &str) -> String {
    let output = Command::new("oclgrind")
        .args(["--data-races", "--uninitialized", "--max-errors", "1000"])
        // Its check for unwritten values cannot run `freeze`, which the optimiser makes.
        .args(["--build-options", "-cl-opt-disable"])
        .arg(env::current_exe().unwrap())
        .args(["--ignored", "--nocapture", "one_kernel"])
        .envs([("HALIDE_DEVICE", "opencl"), ("FAULTY_KERNEL", name)])
        .output();
    String::from_utf8_lossy(&output.expect("Oclgrind is installed").stderr).into_owned()
}

#[test]
fn oclgrind_agrees() {
    assert_eq!(under_oclgrind("none"), "");
    let disagreement = |Faulty { name, theirs, .. }| {
        let said = under_oclgrind(name);
        (!said.contains(theirs)).then(|| format!("{name}: {said:.600}"))
    };
    let found: Vec<_> = faulty_kernels()
        .into_iter()
        .filter_map(disagreement)
        .collect();
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
#[ignore = "oclgrind_agrees runs it"]
fn one_kernel() {
    let name = env::var("FAULTY_KERNEL").unwrap_or_default();
    let result = match faulty_kernels().into_iter().find(|it| it.name == name) {
        Some(faulty) => run(&faulty.source, faulty.alter),
        None => run(STENCIL, |_| {}),
    };
    result.unwrap();
}
