//! What a pipeline returns besides grids: values, and lists from `collect()`.
//!
//! Both become outputs, one for each part of their layout: see [`OutputForm`].
//!
//! | Module | Job |
//! |---|---|
//! | [`places`] | lays an iterator's items out on a grid |
//! | [`tally`] | the stages that test that grid and count its items, and the loops that gather them |
//! | [`reductions`] | cuts a fold over a whole image into rows |
//! | [`terms`], [`selection`] | the two kinds of fold for which that gives the same result |

mod places;
mod reductions;
mod selection;
mod tally;
mod terms;

use super::layouts::Direction;
use super::value::Value;
use super::{Context, Evaluator, Flow, Stop, unexpected};
use crate::ast::{Type, TypeForm};
use crate::infer::{Instance, Ty, VEC};
use halide_analysis::bounds::Interval;
use halide_ir::{BufferArgument, Duty, Expr, OutputForm, Scalar, Source, StageId, Var};
use halide_manifest::diagnostic::Span;
use halide_manifest::{Passed, limits, refuse};
use std::rc::Rc;
use tally::Tally;

/// A `collect()` that might be returned is tried at build time for this many steps.
const TRIAL_STEPS: usize = 20_000;
/// A `Vec` of more items than this, unless they are constants, is better built by loops.
const FEW_ITEMS: usize = 64;

/// The error for any other use of a list.
pub const ONLY_RETURNED: &str = "the items of this `Vec` exist only once it is returned, so a pipeline can ask only for its `len()`: do the rest with the iterator, before `collect`";

#[derive(Default)]
pub struct Results {
    /// The scalars of an item of each list that the pipeline returns.
    item_types: Vec<Vec<Scalar>>,
    /// Where each coordinate of a grid of places lies, in terms of the arguments.
    intervals: Vec<(Var, Interval)>,
}

/// A `Vec` whose items exist only at run time.
pub struct List {
    tally: Tally,
    /// For each grid of the tally, the stage that gives the item at a place.
    items: Vec<StageId>,
}

/// One result of the pipeline, as its signature has it.
pub struct Wanted {
    form: OutputForm,
    /// Zeros of the type of the value, or of an item.
    blank: Value,
    passed: Passed,
    span: Span,
}

impl List {
    /// As a `usize`.
    pub fn length(&self) -> Expr {
        self.tally.length
    }
}

impl<'i> Evaluator<'i> {
    /// Reads the type of a result that is not an `Out`.
    pub(super) fn wanted(
        &mut self,
        name: &str,
        written: &'i Type,
        generics: &Instance,
    ) -> Flow<Wanted> {
        let is_vec = self.written(written, generics)?.shape() == Some(VEC);
        let (form, written) = match content_of(written, "Vec").filter(|_| is_vec) {
            Some(item) => (OutputForm::List, item),
            None => (OutputForm::Value, written),
        };
        let (span, ty) = (written.span, self.written(written, generics)?);
        let (layout, blank) = self.layout_of(span, &ty, Direction::Result)?;
        if form == OutputForm::List {
            if blank.leaves().is_empty() {
                refuse!(
                    span,
                    "the items of a list hold nothing: return their `count()`"
                );
            }
            self.results.item_types.push(scalars_of(&blank));
        }
        let name = name.to_owned();
        Ok(Wanted {
            form,
            blank,
            passed: Passed { name, layout },
            span,
        })
    }

    /// Adds the outputs of one result.
    pub(super) fn return_result(&mut self, wanted: Wanted, result: &Value) -> Flow<()> {
        let span = wanted.span;
        let list = match (wanted.form, result) {
            (OutputForm::List, Value::List(list)) => Some(list.clone()),
            (OutputForm::List, Value::Array(_)) => {
                let items = Value::listing(result.clone());
                Some(Rc::new(self.list(span, &items, &wanted.blank)?))
            }
            (OutputForm::List, _) => return unexpected(span, "a `Vec`"),
            _ => None,
        };
        let (Passed { name, layout }, blank) = (&wanted.passed, &wanted.blank);
        let values = self.take_apart(layout, blank, list.as_ref().map_or(result, |_| blank));
        for (place, (part, mut values)) in layout.parts(name).into_iter().zip(values).enumerate() {
            let buffer = BufferArgument {
                name: part.name,
                span,
                scalar: values[0].scalar(),
                components: values.len(),
                dims: Vec::new(),
                part: Vec::new(),
            };
            values.extend(list.iter().map(|list| list.length()));
            let stage = self.define_as(span, &buffer.name, Vec::new(), &values)?;
            if let Some(list) = &list {
                self.gather(stage, &list.tally, &list.items, blank, &|this, item| {
                    this.take_apart(layout, blank, item).swap_remove(place)
                });
            }
            let stage = Value::Stage(Source::Stage(stage), None);
            self.add_output(buffer, None, &stage, wanted.form, part.variants);
        }
        self.pipeline.results.push(wanted.passed);
        Ok(())
    }

    /// Follows the last result.
    pub(super) fn finish_results(&mut self) -> Flow<()> {
        let outputs = self.pipeline.outputs.iter();
        let values = outputs.filter(|output| output.form == OutputForm::Value);
        let hidden = self.pipeline.duties.iter().map(|&(stage, _)| stage);
        self.share_out_folds(&Vec::from_iter(hidden.chain(values.map(|it| it.stage))))
    }

    /// `collect()` into a `Vec` of `item`s. It is a list if the pipeline returns such a `Vec`,
    /// unless it is short and its length is known.
    pub(super) fn collect_vec(&mut self, span: Span, items: Value, item: &Ty) -> Flow<Value> {
        let at_build_time = |this: &mut Self| {
            let collected = this.collect(span, items.clone())?;
            this.bounded(span, Value::array(collected))
        };
        let may_be_list = self.context == Context::Stages && !self.results.item_types.is_empty();
        let blank = may_be_list.then(|| self.zero(span, item).ok()).flatten();
        let Some(blank) = blank.filter(|it| self.results.item_types.contains(&scalars_of(it)))
        else {
            return at_build_time(self);
        };
        if items.has_effects() {
            return at_build_time(self).or_else(|stop| match stop {
                Stop::Error(_) => refuse!(
                    span,
                    "a list's items are made in parallel, so its iterator cannot be borrowed, `scan` or change a variable: keep running values in a stage with an update, and read that"
                ),
                Stop::Left => Err(Stop::Left),
            });
        }
        let (steps, prints) = (self.steps, self.prints.len());
        let (failures, checks) = (
            self.failures.pending.len(),
            self.pipeline.preconditions.len(),
        );
        let start = steps.max(limits::STEPS - TRIAL_STEPS);
        self.steps = start;
        let known = at_build_time(self);
        self.steps = steps + (self.steps - start);
        let is_worth_keeping = |array: &Value| {
            array.parts().is_some_and(|items| items.len() <= FEW_ITEMS)
                || array.leaves().iter().all(|leaf| leaf.is_constant())
        };
        if let Some(array) = known.ok().filter(is_worth_keeping) {
            return Ok(array);
        }
        self.prints.truncate(prints);
        self.failures.pending.truncate(failures);
        self.pipeline.preconditions.truncate(checks);
        Ok(Value::List(Rc::new(self.list(span, &items, &blank)?)))
    }

    fn list(&mut self, span: Span, items: &Value, blank: &Value) -> Flow<List> {
        let grids = self.places(span, items, places::Depth::Outermost)?;
        let reached = self.all_hold(&self.state.tests());
        let grids = grids
            .iter()
            .map(|grid| grid.only_where(span, move |_| reached));
        let tally = self.tally(span, grids.collect())?;
        self.report_panics(span, &tally)?;
        let items = tally.grids().map(|grid| self.items_of(span, grid, blank));
        let items = items.collect::<Flow<_>>()?;
        Ok(List { tally, items })
    }

    /// A stage with these components, which are already worked out.
    fn define_as(
        &mut self,
        span: Span,
        name: &str,
        vars: Vec<Var>,
        values: &[Expr],
    ) -> Flow<StageId> {
        let value = Value::tuple(values.iter().map(|&value| value.into()).collect());
        self.define_hidden(span, name, vars, &mut |_, _| Ok(value.clone()))
    }

    /// A stage that no variable holds.
    pub(super) fn define_hidden(
        &mut self,
        span: Span,
        name: &str,
        vars: Vec<Var>,
        body: &mut dyn FnMut(&mut Self, &[Var]) -> Flow<Value>,
    ) -> Flow<StageId> {
        let stage = self.define(span, name, vars, body)?;
        self.name_stage(&stage, name);
        let Value::Stage(Source::Stage(id), _) = stage else {
            return unexpected(span, "a stage");
        };
        self.sources.stages[id.0].is_formula = false;
        Ok(id)
    }

    fn with_duty(&mut self, stage: StageId, duty: Duty) -> StageId {
        self.pipeline.duties.push((stage, duty));
        stage
    }
}

fn scalars_of(value: &Value) -> Vec<Scalar> {
    value.leaves().iter().map(|leaf| leaf.scalar()).collect()
}

/// The `T` of `Name<T>`.
fn content_of<'a>(written: &'a Type, name: &str) -> Option<&'a Type> {
    match &written.form {
        TypeForm::Named(path) if written.name() == Some(name) => path.generics.last()?.first(),
        _ => None,
    }
}
