//! Evaluating schedules into lists of directives.

use super::functions::Call;
use super::places::Root;
use super::scope::{Scope, Variables};
use super::value::Value;
use super::{Context, Evaluator, Flow, scalar, unexpected};
use crate::ast::ScheduleBlock;
use halide_ir::{
    Action, Automatic, Directive, Expr, Handle, Memory, Name, Schedule, Source, StageId, Tail,
    Target,
};
use halide_manifest::diagnostic::Span;
use halide_manifest::limits;
use halide_manifest::refuse;
use std::sync::Arc;

/// In the order of the variants in `library/runtime.rs.in`.
const TAILS: [Tail; 3] = [Tail::Guard, Tail::ShiftInwards, Tail::RoundUp];
const MEMORIES: [Memory; 4] = [
    Memory::Heap,
    Memory::Stack,
    Memory::Register,
    Memory::GpuShared,
];

#[derive(Default)]
pub struct Schedules {
    /// The blocks, which run once the stages are all defined, and the variables that each sees.
    blocks: Vec<(Arc<ScheduleBlock>, Scope)>,
    open: Option<Open>,
    /// The variables at the end of the last block to close, which in the end is the body.
    pub last_scope: Variables,
}

struct Open {
    schedule: Schedule,
    target: Target,
    /// How many stages its directives have made.
    made: usize,
}

impl Schedules {
    /// Keeps only the first `count` blocks.
    pub fn forget_from(&mut self, count: usize) {
        self.blocks.truncate(count);
    }
}

impl Evaluator<'_> {
    pub(super) fn postpone(&mut self, block: &Arc<ScheduleBlock>) {
        let variables = self.copy_of(&self.scope.variables.clone());
        self.schedules.blocks.push((
            block.clone(),
            Scope {
                variables,
                ..self.scope.clone()
            },
        ));
    }

    /// Variables with the same values, which later assignments to the originals do not reach.
    fn copy_of(&mut self, variables: &Variables) -> Variables {
        let mut copy = Variables::default();
        for variable in Vec::from_iter(variables.iter()).into_iter().rev() {
            let place = match &variable.place.root {
                Root::Cell(_) => self.temporary(variable.value()),
                _ => variable.place.clone(),
            };
            copy.push(variable.id, &variable.name, place);
        }
        copy
    }

    /// The unnamed schedule, and then the others in order.
    pub(super) fn schedules_for(&mut self, target: &Target) -> Flow<Vec<Schedule>> {
        let mut schedules = vec![Schedule {
            span: self.pipeline.span,
            automatic: Some(Automatic::Cpu),
            variables: handles(&self.schedules.last_scope),
            ..Schedule::default()
        }];
        for (block, mut scope) in self.schedules.blocks.clone() {
            scope.variables = self.copy_of(&scope.variables);
            scope
                .variables
                .push(block.target, &"target".into(), Value::Target.into());
            let schedule = Schedule {
                name: block.name.clone(),
                span: block.span,
                variables: handles(&scope.variables),
                ..Schedule::default()
            };
            self.schedules.open = Some(Open {
                schedule,
                target: target.clone(),
                made: 0,
            });
            self.steps = 0;
            self.in_scope(scope, |this| {
                this.in_context(Context::BuildTime, |this| this.eval(&block.body))
            })?;
            match self.schedules.open.take().map(|open| open.schedule) {
                Some(schedule) if schedule.name.is_none() => schedules[0] = schedule,
                schedule => schedules.extend(schedule),
            }
        }
        Ok(schedules)
    }

    pub(super) fn count_schedules(&self) -> usize {
        self.schedules.blocks.len()
    }

    fn open_schedule(&mut self, span: Span) -> Flow<&mut Open> {
        let is_conditional = !self.state.tests().is_empty();
        match &mut self.schedules.open {
            None => refuse!(
                span,
                "this is part of a schedule: move it, or the call that leads here, into a `#[schedule]` block"
            ),
            Some(_) if is_conditional => {
                refuse!(
                    span,
                    "a schedule is fixed at build time, but this depends on an argument: use `f.specialize(condition, |s| {{ … }})`"
                )
            }
            Some(open) => Ok(open),
        }
    }

    pub(super) fn schedule_automatically(&mut self, span: Span, automatic: Automatic) -> Flow<()> {
        if self
            .open_schedule(span)?
            .schedule
            .automatic
            .replace(automatic)
            .is_some()
        {
            refuse!(
                span,
                "this schedule is already automatic: keep one `auto()` or `auto_gpu()`"
            );
        }
        Ok(())
    }

    pub(super) fn stage_named(&mut self, span: Span, name: &str, place: &Value) -> Flow<Value> {
        self.open_schedule(span)?;
        let (place, found) = (self.count(span, place)?, self.pipeline.sources_named(name));
        match found.get(place) {
            Some(&source) => Ok(Value::Stage(source, None)),
            None => refuse!(
                span,
                "there is no stage {place} named `{name}`: the pipeline has {} of that name, counted from 0",
                found.len()
            ),
        }
    }

    pub(super) fn target_method(&mut self, call: &Call) -> Flow<Value> {
        let lane = match call.generics.first() {
            Some(ty) => self.lane_of(call.span, ty)?,
            None => None,
        };
        let Some(Open { target, .. }) = &self.schedules.open else {
            refuse!(
                call.span,
                "only a schedule can ask about the target, since results are the same on every one"
            );
        };
        Ok(
            match (call.name, call.arguments, lane, call.result.scalar()) {
                ("arch", ..) => Value::Text(target.arch().into()),
                ("has", [Value::Text(feature)], ..) => Expr::bool(target.has(feature)).into(),
                (_, _, Some(lane), Some(ty)) => Expr::int(ty, target.lanes(lane).into()).into(),
                _ => refuse!(
                    call.span,
                    "a lane is a scalar or an element, as in `target.lanes::<f32>()`"
                ),
            },
        )
    }

    pub(super) fn directive(&mut self, call: &Call, receiver: &Value) -> Flow<Value> {
        let span = call.span;
        let subject = handle(call.syntax.receiver.span, receiver)?;
        let made = StageId(self.open_schedule(span)?.made + self.pipeline.stages.len());
        let action = match call.name {
            "inner" => return self.inner(call, subject),
            "update" if subject.update.is_some() => refuse!(
                span,
                "this is already an update: call `update` on the stage"
            ),
            "update" => {
                return Ok(Value::Stage(
                    subject.source,
                    Some(self.count(call.syntax.arguments[0].span, &call.arguments[0])?),
                ));
            }
            "specialize" => self.specialize(call, subject, made)?,
            "allow_races" if !self.is_unsafe => {
                refuse!(span, "`allow_races` needs an `unsafe` block")
            }
            _ => Arguments {
                evaluator: self,
                call,
                next: 0,
            }
            .action(made)?,
        };
        let makes = matches!(
            action,
            Action::Staged { .. }
                | Action::CloneFor { .. }
                | Action::StagedForAll { .. }
                | Action::CloneForAll { .. }
                | Action::Rfactor { .. }
                | Action::AsUpdate { .. }
        );
        let open = self.open_schedule(span)?;
        open.schedule.directives.push(Directive {
            span,
            subject,
            action,
        });
        open.made += usize::from(makes);
        if open.made > limits::STAGES || open.schedule.directives.len() > limits::DIRECTIVES {
            refuse!(
                span,
                "a schedule has at most {} directives, which add at most {} stages",
                limits::DIRECTIVES,
                limits::STAGES
            );
        }
        Ok(if makes {
            Value::Stage(Source::Stage(made), None)
        } else {
            receiver.clone()
        })
    }

    fn inner(&mut self, call: &Call, subject: Handle) -> Flow<Value> {
        let node = &call.syntax.arguments[0];
        let name = node.word().map_or("", |name| name);
        let facts = match subject.source {
            Source::Stage(id) => self.sources.stages.get(id.0),
            _ => None,
        };
        match facts.and_then(|facts| {
            facts
                .scopes
                .iter()
                .find_map(|scope| scope.iter().find(|it| &*it.name == name))
        }) {
            Some(variable) => self.behind(node.span, variable.value()),
            None => refuse!(
                node.span,
                "there is no `{name}` in the scope that defined this stage"
            ),
        }
    }

    /// The stages that the closure makes are numbered from `first_made`.
    fn specialize(&mut self, call: &Call, subject: Handle, first_made: StageId) -> Flow<Action> {
        let (span, at) = (call.span, call.syntax.arguments[0].span);
        let condition = scalar(at, &call.arguments[0])?;
        let condition = self.of_arguments(at, condition)?;
        let outer = std::mem::take(&mut self.open_schedule(span)?.schedule.directives);
        self.call(
            span,
            &call.arguments[1],
            vec![Value::Stage(subject.source, subject.update)],
        )?;
        let directives =
            std::mem::replace(&mut self.open_schedule(span)?.schedule.directives, outer);
        if let Some(stray) = directives.iter().find(|own| {
            let is_new = matches!(own.subject.source, Source::Stage(id) if id.0 >= first_made.0);
            !is_new && (own.subject.source, own.subject.update) != (subject.source, subject.update)
        }) {
            refuse!(
                stray.subject.span,
                "inside `specialize`, directives go to the closure's parameter: give other stages and updates their own `specialize`"
            );
        }
        Ok(Action::Specialize {
            condition,
            directives,
        })
    }

    fn of_arguments(&mut self, span: Span, expr: Expr) -> Flow<Expr> {
        let expr = self.known(expr).unwrap_or(expr);
        if !self.algebra.is_of_arguments(expr) {
            refuse!(
                span,
                "this picks a path on entry, so it can depend only on arguments and on the sizes of buffers"
            );
        }
        Ok(expr)
    }
}

/// The variables that hold a stage or an input and are not shadowed, the newest first.
fn handles(variables: &Variables) -> Vec<(String, Source)> {
    let mut seen = halide_ir::Set::default();
    let visible = variables
        .iter()
        .filter(|variable| seen.insert(&variable.name));
    let stages = visible.filter_map(|variable| match variable.value() {
        Value::Stage(source, None) => Some((variable.name.to_string(), source)),
        _ => None,
    });
    stages.collect()
}

fn handle(span: Span, value: &Value) -> Flow<Handle> {
    match *value {
        Value::Stage(source, update) => Ok(Handle {
            source,
            update,
            span,
        }),
        Value::Closure(..) => refuse!(
            span,
            "this closure is an ordinary function, which has no loops: a stage takes only `i32`s, and is defined outside other stages"
        ),
        Value::Either(..) => refuse!(
            span,
            "which stage this is depends on a value at run time: schedule each by its own name, or define a stage that reads this one"
        ),
        _ => unexpected(span, "a stage"),
    }
}

/// A directive's arguments, taken in order. Inference has checked how many there are.
struct Arguments<'a, 'i> {
    evaluator: &'a mut Evaluator<'i>,
    call: &'a Call<'a>,
    next: usize,
}

impl<'a> Arguments<'a, '_> {
    fn action(mut self, result: StageId) -> Flow<Action> {
        use Action::*;
        Ok(match self.call.name {
            "split" => self.split()?,
            "split_per_thread" => SplitPerThread {
                var: self.name()?,
                outer: self.name()?,
                inner: self.name()?,
                pieces: self.number()?,
            },
            "tile" | "gpu_tile" => self.tile()?,
            "fuse" => Fuse {
                inner: self.name()?,
                outer: self.name()?,
                fused: self.name()?,
            },
            "reorder" => Reorder(self.names()?),
            "rename" => Rename {
                var: self.name()?,
                new: self.name()?,
            },
            "parallel" => Parallel(self.name()?),
            "vectorize" => Vectorize(self.name()?, self.number()?),
            "unroll" => Unroll(self.name()?, self.number()?),
            "vectorize_all" => VectorizeAll(self.name()?),
            "unroll_all" => UnrollAll(self.name()?),
            "partition" => Partition(self.name()?, self.number()? == 1),
            "compute_root" => ComputeRoot,
            "compute_at" => ComputeAt(self.stage()?, self.name()?),
            "compute_inline" => ComputeInline,
            "compute_with" => ComputeWith(self.stage()?, self.name()?),
            "concurrent" => Concurrent,
            "memoize" => Memoize,
            "store_root" => StoreRoot,
            "store_at" => StoreAt(self.stage()?, self.name()?),
            "hoist_storage" => HoistStorage(self.stage()?, self.name()?),
            "hoist_storage_root" => HoistStorageRoot,
            "ring_buffer" => RingBuffer(self.number()?),
            "fold_storage" => FoldStorage(self.name()?, self.number()?),
            "reorder_storage" => ReorderStorage(self.names()?),
            "align_storage" => AlignStorage(self.name()?, self.number()?),
            "align_bounds" => AlignBounds {
                var: self.name()?,
                modulus: self.number()?,
                remainder: self.number()?,
            },
            "prefetch" => Prefetch {
                source: self.stage()?,
                var: self.name()?,
                ahead: self.number()?,
            },
            "stream_stores" => StreamStores,
            "staged" => Staged {
                consumer: None,
                result,
            },
            "staged_for" => Staged {
                consumer: Some(self.stage()?),
                result,
            },
            "clone_for" => CloneFor {
                consumer: self.stage()?,
                result,
            },
            "staged_for_all" => StagedForAll {
                consumers: self.stages()?,
                result,
            },
            "clone_for_all" => CloneForAll {
                consumers: self.stages()?,
                result,
            },
            "dims" => Dims(self.names()?),
            "bound" => self.bound()?,
            "interleaved" => Interleaved {
                dim: self.number()?,
                extent: self.number()?,
            },
            "estimate" => Estimate(self.numbers()?),
            "rfactor" => Rfactor {
                var: self.name()?,
                new: self.name()?,
                result,
            },
            "as_update" => AsUpdate {
                reduction: self.number()?,
                var: self.name()?,
                result,
            },
            "atomic" => Atomic,
            "allow_races" => AllowRaces,
            "gpu_blocks" => GpuBlocks(self.names()?),
            "gpu_threads" => GpuThreads(self.names()?),
            "gpu_lanes" => GpuLanes(self.name()?),
            "tail" => Tail(self.one_of(&TAILS)?),
            "store_in" => StoreIn(self.one_of(&MEMORIES)?),
            _ => return self.call.unknown(),
        })
    }

    fn split(&mut self) -> Flow<Action> {
        let (var, outer, inner) = (self.name()?, self.name()?, self.name()?);
        let (span, value) = self.take();
        let factor = self.factor(span, value)?;
        Ok(match factor.as_i64() {
            Some(factor) => Action::Split {
                var,
                outer,
                inner,
                factor,
            },
            None => Action::SplitAtRunTime {
                vars: vec![var],
                outers: vec![outer],
                inners: vec![inner],
                factors: vec![factor],
            },
        })
    }

    /// The factor of a split, as an `Index`. Only `gpu_tile` needs a constant.
    fn factor(&mut self, span: Span, value: &Value) -> Flow<Expr> {
        let mut factor = scalar(span, value)?;
        let is_constant = self.evaluator.known(factor).is_some_and(Expr::is_constant);
        if is_constant || self.call.name == "gpu_tile" {
            return number(self.evaluator, span, value).map(Expr::index);
        }
        if !self.evaluator.algebra.is_of_arguments(factor) {
            refuse!(
                span,
                "a factor can depend only on arguments and on the sizes of buffers"
            );
        }
        // No loop is longer than this, and a wider value might not fit an `Index`.
        if factor.scalar().limits().1 > i32::MAX.into() {
            factor = factor.min(Expr::int(factor.scalar(), i32::MAX.into()));
        }
        Ok(self.evaluator.algebra.widen(factor))
    }

    fn tile(&mut self) -> Flow<Action> {
        let (vars, outers, inners) = (self.names()?, self.names()?, self.names()?);
        let (span, list) = self.take();
        let mut factors = Vec::new();
        for value in self.evaluator.collect(span, list.clone())?.iter() {
            factors.push(self.factor(span, value)?);
        }
        if [outers.len(), inners.len(), factors.len()] != [vars.len(); 3] || vars.is_empty() {
            refuse!(
                self.call.span,
                "give four lists of one length: `{}([x, y], [xo, yo], [xi, yi], [32, 8])`",
                self.call.name
            );
        }
        let Some(factors) = factors.iter().map(|factor| factor.as_i64()).collect() else {
            return Ok(Action::SplitAtRunTime {
                vars,
                outers,
                inners,
                factors,
            });
        };
        Ok(match self.call.name {
            "tile" => Action::Tile {
                vars,
                outers,
                inners,
                factors,
            },
            _ => Action::GpuTile {
                vars,
                outers,
                inners,
                factors,
            },
        })
    }

    fn bound(&mut self) -> Flow<Action> {
        let var = self.name()?;
        let (span, range) = match self.take() {
            (span, &Value::Range(range)) if range.end.is_some() => (span, range),
            (span, _) => return unexpected(span, "a range with both ends"),
        };
        let (start, end) = self.evaluator.ends(span, range)?;
        Ok(Action::Bound {
            var,
            start: self.evaluator.of_arguments(span, start)?,
            end: self.evaluator.of_arguments(span, end)?,
        })
    }

    fn take(&mut self) -> (Span, &'a Value) {
        self.next += 1;
        (
            self.call.syntax.arguments[self.next - 1].span,
            &self.call.arguments[self.next - 1],
        )
    }

    fn one_of<T: Copy>(&mut self, variants: &[T]) -> Flow<T> {
        match self.take() {
            (span, &Value::Enum(tag, _)) => Ok(variants[self.evaluator.count(span, &tag.into())?]),
            (span, _) => unexpected(span, "a `Tail` or a `Memory`"),
        }
    }

    fn stage(&mut self) -> Flow<Handle> {
        let (span, value) = self.take();
        handle(span, value)
    }

    fn stages(&mut self) -> Flow<Vec<Handle>> {
        let (span, list) = self.take();
        self.evaluator
            .collect(span, list.clone())?
            .iter()
            .map(|value| handle(span, value))
            .collect()
    }

    fn name(&mut self) -> Flow<Name> {
        let (span, value) = self.take();
        name(span, value)
    }

    fn names(&mut self) -> Flow<Vec<Name>> {
        let (span, list) = self.take();
        self.evaluator
            .collect(span, list.clone())?
            .iter()
            .map(|value| name(span, value))
            .collect()
    }

    fn number(&mut self) -> Flow<i64> {
        let (span, value) = self.take();
        number(self.evaluator, span, value)
    }

    fn numbers(&mut self) -> Flow<Vec<i64>> {
        let (span, list) = self.take();
        self.evaluator
            .collect(span, list.clone())?
            .iter()
            .map(|value| number(self.evaluator, span, value))
            .collect()
    }
}

fn name(span: Span, value: &Value) -> Flow<Name> {
    match value {
        Value::Loop(name) => Ok((**name).clone()),
        _ => unexpected(span, "the name of a loop"),
    }
}

fn number(evaluator: &mut Evaluator, span: Span, value: &Value) -> Flow<i64> {
    Ok(evaluator.integer(span, value)?.min(i64::MAX.into()) as i64)
}
