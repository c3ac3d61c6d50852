//! `staged`, `staged_for`, `clone_for` and their kin: a new stage that some readers use instead of a source.

use super::{Graph, Plan, forks, sources_read};
use halide_ir::{Expr, Kind, Read, Rewriter, Source, Stage, StageId, Var};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;

/// Adds a stage that reads `source` point by point or, for a clone, computes the same values.
pub fn make(
    plan: &mut Plan,
    source: Source,
    dim_names: Vec<String>,
    clone: bool,
    span: Span,
) -> StageId {
    let pipeline = &plan.pipeline;
    let name = format!(
        "{}.{}",
        pipeline.name_of(source),
        if clone { "clone" } else { "staged" }
    );
    let scalars = pipeline.components_of(source);
    let vars: Vec<_> = dim_names.iter().map(|name| Var::index(name)).collect();
    let coords: Vec<_> = vars.iter().map(|var| var.expr()).collect();
    let read = |(component, scalar)| Expr::read(source, component, coords.clone(), scalar);
    let values = scalars.into_iter().enumerate().map(read).collect();
    let copy = Stage {
        name,
        span,
        vars,
        values,
        updates: Vec::new(),
    };
    let (Source::Stage(id), true) = (source, clone) else {
        return plan.add_stage(copy);
    };
    let mut stage = Stage {
        name: copy.name.clone(),
        span,
        ..pipeline.stage(id).clone()
    };
    let mut rewriter = redirection(source, Source::Stage(StageId(pipeline.stages.len())));
    stage.map_exprs(&mut |expr| rewriter.apply(expr));
    let made = plan.add_stage(stage);
    plan.meanings[made.0] = copy;
    forks::copy(plan, id, made);
    made
}

/// Makes `consumers`, or every stage if there are none, read `copy` instead of `source`. If a consumer
/// reads the source only through other stages, it is they that change.
pub fn redirect(
    plan: &mut Plan,
    source: Source,
    copy: StageId,
    consumers: &[StageId],
    span: Span,
) -> Result<()> {
    let pipeline = &mut plan.pipeline;
    let reads_source = |id: &StageId| {
        Source::Stage(*id) != source && sources_read(&pipeline.stage(*id).exprs()).contains(&source)
    };
    let (graph, name) = (Graph::of(pipeline), pipeline.name_of(source));
    let mut readers = Vec::new();
    for &consumer in consumers {
        let mut own = match reads_source(&consumer) {
            true => vec![consumer],
            false => graph.upstream([consumer]),
        };
        own.retain(reads_source);
        if own.is_empty() {
            refuse!(
                span,
                "`{}` does not read `{name}`",
                pipeline.stage(consumer).name
            );
        }
        readers.extend(own);
    }
    if consumers.is_empty() {
        readers.extend(graph.order.into_iter().filter(reads_source));
    }
    if readers.is_empty() {
        refuse!(
            span,
            "no stage reads `{name}`, so nothing would use a copy of it"
        );
    }
    let mut rewriter = redirection(source, Source::Stage(copy));
    for reader in readers {
        pipeline.stages[reader.0].map_exprs(&mut |expr| rewriter.apply(expr));
    }
    Ok(())
}

fn redirection(from: Source, to: Source) -> Rewriter<'static> {
    Rewriter::new(Expr::has_reads, move |node| match node.kind() {
        Kind::Read(read) if read.source == from => Expr::new(
            Kind::Read(Read {
                source: to,
                ..read.clone()
            }),
            node.ty(),
        ),
        _ => node,
    })
}
