//! The one table of passes, and the loop that runs it.

use halide_ir::{Function, Kernel, Numbering, Target};
use halide_lower::device::{self, scalar};
use halide_lower::{self as lower, Lowering, optimize};
use halide_manifest::diagnostic::Result;
use std::time::{Duration, Instant};

/// What a pass takes, which also decides when it runs.
#[derive(Clone, Copy)]
pub enum Pass {
    /// Follows the schedule's plan.
    Plan(fn(&mut Function, &Lowering) -> Result<()>),
    /// The same, for a plan with GPU loops alone.
    Gpu(fn(&mut Function, &Lowering) -> Result<()>),
    /// Improves any function.
    Code(fn(&mut Function, &Target) -> Result<()>),
    /// Rewrites a copy of each kernel for all real devices.
    Device(fn(&mut Kernel) -> Result<()>),
    /// Goes on from there, for OpenCL alone.
    OpenCl(fn(&mut Kernel) -> Result<()>),
}

/// Every pass, with its name, in order. Each keeps the function's meaning, and leaves it
/// [valid](halide_ir::verify).
pub const PASSES: &[(&str, Pass)] = &[
    ("build loops", Pass::Plan(lower::build_loops)),
    ("flatten storage", Pass::Plan(lower::flatten_storage)),
    ("release early", Pass::Plan(lower::release_early)),
    // These leave every loop scalar, so they serve GPU loops too.
    ("expand intrinsics", Pass::Code(optimize::expand_intrinsics)),
    ("simplify", Pass::Code(optimize::simplify)),
    (
        "find short reductions",
        Pass::Code(optimize::mark_short_reductions),
    ),
    ("partition", Pass::Code(optimize::partition)),
    ("separate modes", Pass::Code(optimize::separate_modes)),
    ("unroll", Pass::Code(optimize::unroll)),
    ("simplify the copies", Pass::Code(optimize::simplify)),
    // Nothing so far depends on the CPU level, so all levels can share the kernels' code.
    ("cut kernels", Pass::Gpu(device::cut_kernels)),
    ("mirror buffers", Pass::Gpu(device::mirror_buffers)),
    ("scalarize kernels", Pass::Device(scalar::scalarize)),
    ("widen small integers", Pass::Device(scalar::widen)),
    (
        "shorten coordinates",
        Pass::Device(scalar::shorten_coordinates),
    ),
    ("unbranch barriers", Pass::OpenCl(scalar::unbranch_barriers)),
    // The rest see only the host's code.
    ("copy edges", Pass::Code(optimize::copy_edges)),
    ("unclamp interiors", Pass::Code(optimize::unclamp_interiors)),
    ("vectorize", Pass::Code(optimize::vectorize)),
    ("accumulate in vectors", Pass::Code(optimize::accumulate)),
    ("shape stores", Pass::Code(optimize::shape_stores)),
    ("join gathers", Pass::Code(optimize::join_gathers)),
    ("shape loads", Pass::Code(optimize::shape_loads)),
    ("narrow", Pass::Code(optimize::narrow)),
    ("simplify the vectors", Pass::Code(optimize::simplify)),
    ("registers", Pass::Code(optimize::promote)),
    ("make tasks", Pass::Code(optimize::make_tasks)),
    ("fit the stack", Pass::Plan(lower::fit_stack)),
];

/// Runs each pass that applies, and shows `observe` its name, its time and its result.
///
/// A function that was not built from a schedule has no `lowering`. Without a `target`, only the
/// kernels are rewritten. After a pass over kernels, `observe` sees the copies in the originals' place.
pub fn run(
    function: &mut Function,
    lowering: Option<&Lowering>,
    target: Option<&Target>,
    observe: &mut dyn FnMut(&'static str, Duration, &Function),
) -> Result<()> {
    // The copy of the function whose kernels are rewritten, and the numbering of its new variables.
    let mut for_devices = None;
    for &(name, pass) in PASSES {
        let started = Instant::now();
        let result = match (pass, lowering, target) {
            (Pass::Plan(work), Some(lowering), _) => {
                work(function, lowering)?;
                &*function
            }
            (Pass::Gpu(work), Some(lowering), _) if lowering.uses_gpu() => {
                work(function, lowering)?;
                &*function
            }
            (Pass::Code(work), _, Some(target)) => {
                work(function, target)?;
                &*function
            }
            (Pass::Device(work) | Pass::OpenCl(work), ..) if !function.kernels.is_empty() => {
                // The copies' new variables never meet the host's later ones.
                let (copy, numbering) =
                    for_devices.get_or_insert_with(|| (function.clone(), Numbering::current()));
                numbering.run(|| copy.kernels.iter_mut().try_for_each(work))?;
                let kept = match pass {
                    Pass::OpenCl(_) => &mut function.scalar_kernels.opencl,
                    _ => &mut function.scalar_kernels.common,
                };
                kept.clone_from(&copy.kernels);
                &*copy
            }
            _ => continue,
        };
        observe(name, started.elapsed(), result);
    }
    Ok(())
}
