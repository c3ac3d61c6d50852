//! The passes after storage flattening, which turn scalar loops into vector code and tasks.

mod accumulate;
mod clamp;
mod edges;
mod gathers;
mod loads;
mod machine;
mod narrow;
mod overwritten;
mod partition;
mod registers;
mod remarks;
mod runs;
mod shuffles;
mod spread;
mod stores;
mod tasks;
mod unroll;
mod vectorize;
mod verify;

pub use overwritten::overwritten;
pub(crate) use partition::has_edge_arm;
pub use unroll::MAX_UNROLLED_STATEMENTS;
pub(crate) use unroll::SHORT_REDUCTION;
pub use verify::verify;

use halide_analysis::Facts;
use halide_analysis::simplify::simplify_block;
use halide_ir::{Block, Cpu, Function, Set, Target};
use halide_manifest::diagnostic::Result;

/// One step of the optimiser. It keeps the function's meaning and the verifier's invariants.
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    pub name: &'static str,
    pub run: fn(&mut Function, &Target) -> Result<()>,
}

/// The passes, in the order in which they run.
pub const PASSES: &[Pass] = &[
    pass("simplify", simplify),
    pass("find short reductions", unroll::mark_short_reductions),
    pass("partition", partition::partition),
    pass("unroll", unroll::unroll),
    pass("simplify the copies", simplify),
    pass("copy edges", edges::copy_edges),
    pass("vectorize", vectorize::vectorize),
    pass("accumulate in vectors", accumulate::accumulate),
    pass("shape stores", stores::shape_stores),
    pass("join gathers", gathers::join_gathers),
    pass("shape loads", loads::shape_loads),
    pass("narrow", narrow::narrow),
    pass("simplify the vectors", simplify),
    pass("registers", registers::promote),
    pass("make tasks", tasks::make_tasks),
];

/// How many of the first passes leave every loop scalar. Kernels are cut out after them.
pub const SCALAR_PASSES: usize = 5;

/// The later passes that suit the code of one GPU thread, whose back end splits every vector.
pub(crate) fn optimize_kernel(body: Block, facts: &mut Facts) -> Block {
    let target = Target::new("nvptx64-nvidia-cuda", Cpu::Baseline);
    let mut body = simplify_block(body, facts);
    vectorize::vectorize_in(
        &mut body,
        false,
        (&target, &Set::default()),
        &mut Vec::new(),
    );
    let mut body = simplify_block(body, facts);
    registers::promote_in(&mut body, &target);
    body
}

const fn pass(name: &'static str, run: fn(&mut Function, &Target) -> Result<()>) -> Pass {
    Pass { name, run }
}

fn simplify(function: &mut Function, _: &Target) -> Result<()> {
    let body = std::mem::take(&mut function.body);
    function.body = simplify_block(body, &mut Facts::on_entry(function));
    Ok(())
}
