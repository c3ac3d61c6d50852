//! Makes one step of an iteration out of several, so that a tile can go through them all while it is in
//! the cache.
//!
//! The earlier steps are copies of the step's stages, which a schedule places as it does any others. The
//! count need not be a multiple, so a further state counts the steps that are left. For two at once:
//!
//! ```text
//! n times:                      ceil(n / 2) times, with left = n, n - 2, …:
//!     heat = blur(heat)             first = if left >= 2 { blur(heat) } else { heat }
//!                                   heat = blur(first)
//! ```

use halide_analysis::regions::Graph;
use halide_analysis::simplify::simplify;
use halide_ir::{
    Carried, Expr, Kind, Map, Pipeline, Read, Rewriter, Scalar, Source, Stage, StageId, Var,
};

/// The stages of an iteration's step other than its states, each after its producers. `None` if steps
/// cannot be joined, because something may stop the loop or fail in it, or because it holds another.
pub fn joinable(pipeline: &Pipeline, graph: &Graph, index: usize) -> Option<Vec<StageId>> {
    let iteration = &pipeline.iterations[index];
    let mut stages = graph.order.clone();
    stages.retain(|&it| graph.steps[it.0] == Some(index) && !pipeline.is_state(it));
    let is_plain = |&id: &StageId| {
        let stage = pipeline.stage(id);
        !stage.reports()
            && stage.external().is_none()
            && !stage.prints()
            && pipeline.duty_of(id).is_none()
            && pipeline.ended_by(id).is_none()
    };
    let mut carried = iteration.carried.iter();
    let is_counted = iteration.count.is_some() && iteration.test.is_none();
    let always_advances = carried.all(|it| it.advances.is_none() && graph.order.contains(&it.next));
    (is_counted && always_advances && stages.iter().all(is_plain)).then_some(stages)
}

/// Makes each step do the work of `count`. `stages` are those that [`joinable`] gave. The result holds only
/// for calls in which no carried box is empty.
pub fn join(pipeline: &mut Pipeline, index: usize, stages: &[StageId], count: i64) {
    let iteration = pipeline.iterations[index].clone();
    let steps = iteration.count.expect("a joinable iteration has a count");
    let left = count_down(pipeline, index, steps, count);
    let originals = Vec::from_iter(stages.iter().map(|&it| pipeline.stage(it).clone()));
    // The stage that holds each state's values, after the copies so far.
    let mut latest = Map::<StageId, StageId>::default();
    for copy in 1..count {
        let mut names = latest.clone();
        let first = pipeline.stages.len();
        names.extend((stages.iter().enumerate()).map(|(at, &it)| (it, StageId(first + at))));
        let mut renaming = renaming(&iteration.carried, &names);
        for original in &originals {
            let mut stage = original.clone();
            stage.name = format!("{}.step{copy}", stage.name);
            stage.map_exprs(&mut |expr| renaming.apply(expr));
            pipeline.stages.push(stage);
        }
        let is_made = left.ge(Expr::int(Scalar::I64, (count - copy + 1).into()));
        for carried in &iteration.carried {
            let Carried { state, next, .. } = *carried;
            let before = latest.get(&state).copied().unwrap_or(state);
            // A next value that no step changes is not among the step's stages.
            let after = names.get(&next).copied().unwrap_or(next);
            let name = format!("{}.after{copy}", pipeline.stage(next).name);
            let held = either(pipeline, name, carried, is_made, [after, before]);
            latest.insert(state, held);
        }
    }
    let mut renaming = renaming(&iteration.carried, &latest);
    for stage in stages {
        pipeline.stages[stage.0].map_exprs(&mut |expr| renaming.apply(expr));
    }
}

/// Divides an iteration's count, and returns the value of a new state that has the steps still to make.
fn count_down(pipeline: &mut Pipeline, index: usize, steps: Expr, count: i64) -> Expr {
    let span = pipeline.iterations[index].span;
    let mut add = |name: &str, value| {
        pipeline.stages.push(Stage {
            name: name.to_owned(),
            span,
            vars: Vec::new(),
            values: vec![value],
            updates: Vec::new(),
        });
        StageId(pipeline.stages.len() - 1)
    };
    let state = add("steps.left", steps.cast(Scalar::I64));
    let left = Expr::read(Source::Stage(state), 0, Vec::new(), Scalar::I64);
    let carried = Carried {
        state,
        next: add("steps.later", left - count),
        advances: None,
        result: add("steps.unmade", left),
        first: Vec::new(),
        last: Vec::new(),
    };
    let iteration = &mut pipeline.iterations[index];
    iteration.carried.push(carried);
    iteration.count = Some(steps.div_ceil(count));
    left
}

/// Adds a stage that has the values of `after` if a step is made, and otherwise those of `before`.
fn either(
    pipeline: &mut Pipeline,
    name: String,
    carried: &Carried,
    is_made: Expr,
    [after, before]: [StageId; 2],
) -> StageId {
    let own = pipeline.stage(carried.next);
    let vars = Vec::from_iter(own.vars.iter().map(|var| Var::index(var.name())));
    let point = Vec::from_iter(vars.iter().map(|var| var.expr()));
    // With the same clamp as the step's own reads, the window of `before` has a provable size.
    let inside = (0..vars.len()).map(|dim| point[dim].clamp(carried.first[dim], carried.last[dim]));
    let inside = Vec::from_iter(inside);
    let component = |(at, like): (usize, &Expr)| {
        let read = |stage, coords: &[Expr]| {
            Expr::read(Source::Stage(stage), at, coords.to_vec(), like.scalar())
        };
        is_made.select(read(after, &point), read(before, &inside))
    };
    pipeline.stages.push(Stage {
        name,
        span: own.span,
        values: own.values.iter().enumerate().map(component).collect(),
        vars,
        updates: Vec::new(),
    });
    StageId(pipeline.stages.len() - 1)
}

/// Reads other stages instead. A state has just its box whatever is read of it, so what stands for one is
/// clamped to that.
fn renaming<'a>(carried: &'a [Carried], names: &'a Map<StageId, StageId>) -> Rewriter<'a> {
    Rewriter::new(Expr::has_reads, move |node| {
        let Kind::Read(
            read @ Read {
                source: Source::Stage(old),
                ..
            },
        ) = node.kind()
        else {
            return node;
        };
        let Some(&new) = names.get(old) else {
            return node;
        };
        let mut read = Read {
            source: Source::Stage(new),
            ..read.clone()
        };
        if let Some(Carried { first, last, .. }) = carried.iter().find(|it| it.state == *old) {
            for (dim, coord) in read.coords.iter_mut().enumerate() {
                if simplify(*coord) != simplify(coord.clamp(first[dim], last[dim])) {
                    *coord = coord.clamp(first[dim], last[dim]);
                }
            }
        }
        Expr::new(Kind::Read(read), node.ty())
    })
}
