//! Where Rust would panic, the call fails.
//!
//! Each place that can panic is a *cause*, with a code. Evaluation notes, for each, the condition under which
//! Rust gets there and fails. When the definition around it ends, a failure goes one of three ways:
//!
//! | Its condition | It is |
//! |---|---|
//! | depends only on arguments | raised again by each reader, and so ends up as a check on entry |
//! | any other, in a pure definition | a last component of the stage, which each reader raises in turn |
//! | any other, in an output or an update | reported where it is computed |
//!
//! So with `inverse = |x| 240 / input(x)`, that stage also holds `select(input(x) == 0, CODE, 0)`. A schedule may
//! compute it anywhere. The call fails only if the output reads a point whose code is not 0.

use super::{Context, Evaluator, Flow};
use halide_analysis::regions::sources_read;
use halide_ir::{
    BinOp, Clearance, ErrorCode, Expr, FAILURE, FailureCause, Fold, Kind, Map, MessagePart,
    OutputForm, Precondition, Read, Scalar, Source, StageId, Var,
};
use halide_manifest::diagnostic::Span;
use halide_manifest::refuse;

#[derive(Default)]
pub struct Failures {
    /// Those that no definition has taken yet.
    pub pending: Vec<Failure>,
    /// Where those of the present definition begin.
    first: usize,
    causes: Vec<Cause>,
    /// The causes of the present definition, by their places in `causes`.
    unowned: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Failure {
    when: Expr,
    /// Of type [`FAILURE`]. It is 0 where nothing has failed after all.
    code: Expr,
    /// A condition on the arguments that `when` implies.
    needs: Expr,
}

#[derive(PartialEq)]
pub struct Cause {
    pub span: Span,
    pub kind: CauseKind,
    pub message: Vec<MessagePart>,
    stage: Option<StageId>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CauseKind {
    /// `assert!` or `panic!`.
    Assertion,
    Index,
    Other,
}

/// How reading a stage can fail.
#[derive(Clone, Default)]
pub struct StageFailures {
    /// These are the same at every point.
    uniform: Vec<Failure>,
    /// The stage's last component, as a failure whose code is not yet a read of it.
    carried: Option<Failure>,
}

impl Cause {
    pub fn new(span: Span, kind: CauseKind, message: Vec<MessagePart>) -> Cause {
        Cause {
            span,
            kind,
            message,
            stage: None,
        }
    }

    pub fn saying(span: Span, kind: CauseKind, text: &str) -> Cause {
        Cause::new(span, kind, vec![text.into()])
    }

    fn text(&self) -> String {
        let texts = self.message.iter().map(|part| match part {
            MessagePart::Text(text) => &text[..],
            MessagePart::Value(_) => "…",
        });
        texts.collect()
    }
}

impl Evaluator<'_> {
    /// Fails the call if Rust gets here and `bad` holds. It is an error if that is sure to happen.
    pub(super) fn fail_if(&mut self, bad: Expr, mut cause: Cause) -> Flow<()> {
        cause.span = self.located(cause.span);
        let bad = self.algebra.tidy(bad);
        let bad = self.known(bad).unwrap_or(bad);
        if bad.is_true() && self.state.tests().is_empty() {
            refuse!(cause.span, "this always panics: {}", cause.text());
        }
        if bad.is_false() || self.context == Context::BuildTime || self.is_impossible(bad) {
            return Ok(());
        }
        let mut parts = bad.conjuncts();
        parts.retain(|&part| self.algebra.is_of_arguments(part));
        let code = self.code_for(cause);
        self.raise(Failure {
            when: bad,
            code,
            needs: Expr::all(parts),
        });
        // Later proofs and bounds may rest on a check that is made on entry.
        if self.context == Context::Stages && self.point.is_empty() && !self.is_in_step() {
            self.check_on_entry(Expr::bool(true));
        }
        Ok(())
    }

    fn code_for(&mut self, cause: Cause) -> Expr {
        let Failures {
            causes, unowned, ..
        } = &mut self.failures;
        let known = unowned
            .iter()
            .copied()
            .find(|&place| causes[place] == cause);
        FailureCause::code_at(known.unwrap_or_else(|| {
            unowned.push(causes.len());
            causes.push(cause);
            causes.len() - 1
        }))
    }

    /// Notes a failure that counts if Rust gets here.
    fn raise(&mut self, failure: Failure) {
        let mut tests = self.state.tests();
        // A test that narrows a read is exact, so it must be for that read's failures too.
        for (test, _) in &mut tests {
            *test = self.algebra.lift_condition(*test).0;
        }
        tests.push((failure.when, true));
        let failure = Failure {
            when: self.all_hold(&tests),
            ..failure
        };
        let recent = &self.failures.pending[self.failures.first..];
        if !failure.when.is_false()
            && !recent
                .iter()
                .rev()
                .take(RECENT)
                .any(|other| *other == failure)
        {
            self.failures.pending.push(failure);
        }
    }

    /// Makes the failures from `first` on count only where a condition holds.
    pub(super) fn restrict_failures(&mut self, first: usize, condition: Expr) {
        for failure in self.failures.pending.iter_mut().skip(first) {
            failure.when = self
                .algebra
                .select(condition, failure.when, Expr::bool(false));
        }
    }

    /// Where the present definition has not failed so far.
    pub(super) fn has_not_failed(&mut self) -> Expr {
        let mut fine = Expr::bool(true);
        for failure in &self.failures.pending[self.failures.first..] {
            let fails = self.algebra.tidy(failure.code.differs(0));
            let fails = self.algebra.select(failure.when, fails, Expr::bool(false));
            fine = fine.and(self.algebra.tidy(!fails));
        }
        fine
    }

    /// Removes the pending failures from `first` on that pass a test, and returns them.
    fn take_failures(
        &mut self,
        first: usize,
        test: impl Fn(&Self, &Failure) -> bool,
    ) -> Vec<Failure> {
        let recent = self
            .failures
            .pending
            .split_off(first.min(self.failures.pending.len()));
        let (taken, left): (Vec<_>, Vec<_>) =
            recent.into_iter().partition(|failure| test(self, failure));
        self.failures.pending.extend(left);
        taken
    }

    fn is_uniform(&self, failure: &Failure) -> bool {
        failure.code.is_constant() && self.algebra.is_of_arguments(failure.when)
    }

    /// The variable that holds in a call where the entry checks have ruled out all doubtful failures.
    pub(super) fn all_clear(&mut self) -> &mut Clearance {
        self.pipeline.clearance.get_or_insert_with(|| {
            let var = Var::fresh("all_clear", Scalar::Bool);
            Clearance {
                var,
                condition: Expr::bool(true),
                covers_reads: false,
            }
        })
    }

    /// One failure for all of these, if there are any. Of several codes, that of the earliest cause wins.
    fn one_failure_for(&mut self, failures: &[Failure]) -> Option<Failure> {
        let (mut code, mut is_doubtful) = (None, true);
        for failure in failures {
            let mut own = failure.code;
            if failure.needs.is_true() {
                is_doubtful = false;
            } else {
                let (ruled_out, clearance) = (self.algebra.tidy(!failure.needs), self.all_clear());
                let clear = clearance.var.expr();
                if ruled_out != clear {
                    clearance.condition = Expr::all(clearance.condition.and(ruled_out).conjuncts());
                }
                own = clear.select(Expr::zero(FAILURE), own);
            }
            let own = only_where(failure.when, own);
            code = Some(code.map_or(own, |code: Expr| code.max(own)));
        }
        let code = code?;
        let needs = match is_doubtful {
            true => !self.all_clear().var.expr(),
            false => Expr::bool(true),
        };
        Some(Failure {
            when: Expr::bool(true),
            code,
            needs,
        })
    }

    /// As [`Self::fail_if`], for a read that is known to be inside in a call that is all clear.
    pub(super) fn fail_unless_clear(&mut self, bad: Expr, cause: Cause) {
        let clearance = self.all_clear();
        clearance.covers_reads = true;
        let (needs, code) = (!clearance.var.expr(), self.code_for(cause));
        self.raise(Failure {
            when: bad,
            code,
            needs,
        });
    }

    /// Whether a failure from `first` on is ruled out only by the box of a read.
    pub(super) fn rests_on_boxes(&self, first: usize) -> bool {
        let mut recent = self.failures.pending.iter().skip(first);
        recent.any(|failure| self.rests_on_a_box(failure))
    }

    fn rests_on_a_box(&self, failure: &Failure) -> bool {
        let clearance = self.pipeline.clearance;
        clearance.is_some_and(|clear| failure.needs == !clear.var.expr())
    }

    /// Gives a fold an accumulator for the failures from `first` on that differ from pass to pass.
    /// The result stands for them once the loop has run, with that accumulator for its code.
    pub(super) fn carry_failures(&mut self, first: usize, fold: &mut Fold) -> Option<Failure> {
        let bound = Vec::from_iter(fold.bound_vars());
        let varying = self.take_failures(first, |_, it| {
            it.when.uses_any(&bound) || it.code.uses_any(&bound)
        });
        let has_passes = self.algebra.tidy(fold.start.lt(fold.end));
        self.restrict_failures(first, has_passes);
        let step = self.one_failure_for(&varying)?;
        let so_far = Var::fresh("failure", FAILURE);
        let is_fine = so_far.expr().equals(0);
        // A pass that works on what a failed one left may fail in a way that Rust would not.
        fold.next
            .push(match step.code.uses_any(&fold.accumulators) {
                true => is_fine.select(step.code, so_far),
                false => so_far.expr().max(step.code),
            });
        fold.accumulators.push(so_far);
        fold.initial.push(Expr::zero(FAILURE));
        if fold.may_stop_early() {
            fold.goes_on = fold.goes_on.and(is_fine);
        }
        Some(Failure {
            code: so_far.expr(),
            ..step
        })
    }

    pub(super) fn raise_carried(&mut self, failure: Failure, code: impl FnOnce(Expr) -> Expr) {
        self.raise(Failure {
            code: code(failure.code),
            ..failure
        });
    }

    /// Evaluates a pure definition. The failures that it meets are those of a stage, which is the next to be added.
    pub(super) fn with_own_failures<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Flow<T>,
    ) -> Flow<(T, StageFailures)> {
        let first = self.failures.pending.len();
        let outer_first = std::mem::replace(&mut self.failures.first, first);
        let outer_causes = std::mem::take(&mut self.failures.unowned);
        let result = work(self);
        let varying = self.take_failures(first, |this, failure| !this.is_uniform(failure));
        let uniform = self.failures.pending.split_off(first);
        self.own_causes(StageId(self.pipeline.stages.len()));
        (self.failures.first, self.failures.unowned) = (outer_first, outer_causes);
        let carried = self.one_failure_for(&varying);
        Ok((result?, StageFailures { uniform, carried }))
    }

    fn own_causes(&mut self, stage: StageId) {
        for place in self.failures.unowned.drain(..) {
            self.failures.causes[place].stage = Some(stage);
        }
    }

    /// Raises what reading a stage at a point does.
    pub(super) fn raise_read(&mut self, stage: StageId, read: &Read) {
        let StageFailures { uniform, carried } = self.sources.stages[stage.0].failures.clone();
        for mut failure in uniform {
            // If nothing uses the value, the stage has no box to rule this out. The arguments still can.
            if self.rests_on_a_box(&failure) {
                failure.needs = failure.when;
            }
            self.raise(failure);
        }
        if let Some(failure) = carried {
            let component = self.pipeline.stage(stage).values.len() - 1;
            let code = Expr::new(
                Kind::Read(Read {
                    component,
                    ..read.clone()
                }),
                FAILURE.into(),
            );
            self.raise(Failure { code, ..failure });
        }
    }

    /// Makes a stage report its failures where it is computed, instead of holding them for its readers.
    pub(super) fn report_in_place(&mut self, stage: StageId) {
        let failures = &mut self.sources.stages[stage.0].failures;
        let values = &mut self.pipeline.stages[stage.0].values;
        if let Some(code) = failures.carried.take().and_then(|_| values.pop()) {
            values[0] = values[0].reporting(code);
            let component = values.len();
            self.forget_component(Source::Stage(stage), component);
        }
    }

    /// For a stage that Rust computes whole, here and now: any failure in it fails the call.
    pub(super) fn report_everywhere(&mut self, stage: StageId) {
        self.report_in_place(stage);
        let uniform = self.sources.stages[stage.0].failures.uniform.clone();
        uniform.into_iter().for_each(|failure| self.raise(failure));
    }

    /// The conditions and the codes of the failures that no definition has taken.
    pub(super) fn pending_exprs(&mut self) -> impl Iterator<Item = &mut Expr> {
        let pending = self.failures.pending.iter_mut();
        pending.flat_map(|failure| [&mut failure.when, &mut failure.code])
    }

    /// As [`Self::report_in_place`], for a stage that no reader will raise even uniform failures for.
    pub(super) fn report_all_in_place(&mut self, stage: StageId) {
        self.report_in_place(stage);
        let uniform = std::mem::take(&mut self.sources.stages[stage.0].failures.uniform);
        if let Some(failure) = self.one_failure_for(&uniform) {
            let value = &mut self.pipeline.stages[stage.0].values[0];
            *value = value.reporting(failure.code);
        }
    }

    /// Removes all the pending failures from `first` on, and returns their code.
    pub(super) fn take_code(&mut self, first: usize) -> Option<Expr> {
        let taken = self.take_failures(first, |_, _| true);
        self.one_failure_for(&taken).map(|failure| failure.code)
    }

    /// The code that a step of an update reports, for the failures from `first` on that entry checks cannot find.
    pub(super) fn failure_of_step(&mut self, first: usize, stage: StageId) -> Option<Expr> {
        self.own_causes(stage);
        let varying = self.take_failures(first, |this, failure| !this.is_uniform(failure));
        self.one_failure_for(&varying).map(|failure| failure.code)
    }

    /// Turns the pending failures that depend only on arguments into checks, made where `matters` holds.
    fn check_on_entry(&mut self, matters: Expr) {
        for failure in self.take_failures(self.failures.first, Self::is_uniform) {
            let condition = self.algebra.tidy(!matters.and(failure.when));
            let preconditions = &self.pipeline.preconditions;
            if preconditions
                .iter()
                .all(|earlier| earlier.condition != condition)
            {
                let cause = &self.failures.causes[FailureCause::place_of(failure.code)];
                let code = match cause.kind {
                    CauseKind::Assertion => ErrorCode::Precondition,
                    _ => error_code(cause),
                };
                let message = self.message_of(cause);
                self.pipeline.preconditions.push(Precondition {
                    condition,
                    code,
                    message,
                });
            }
        }
    }

    fn message_of(&self, cause: &Cause) -> Vec<MessagePart> {
        let stage = cause
            .stage
            .and_then(|stage| self.pipeline.stages.get(stage.0));
        let stage = stage
            .map(|stage| format!("in `{}`, ", stage.name))
            .unwrap_or_default();
        let place = format!(" ({stage}at {})", self.index.place_of(cause.span));
        [&cause.message[..], &[place.into()]].concat()
    }

    /// Hands each failure that is left to the entry checks or to a stage that reports it.
    pub(super) fn finish_failures(&mut self) {
        self.check_on_entry(Expr::bool(true));
        let outside_stages = std::mem::take(&mut self.failures.pending);
        let outside_stages = self.one_failure_for(&outside_stages);
        let mut reporting = Vec::new();
        for output in self.pipeline.outputs.clone() {
            let extents = output.buffer.dims.iter().map(|dim| dim.extent.expr());
            self.failures.pending = self.sources.stages[output.stage.0].failures.uniform.clone();
            self.check_on_entry(Expr::all(extents.map(|extent| extent.gt(0))));
            reporting.push(Source::Stage(output.stage));
        }
        // An outside function is handed whole boxes of plain values.
        for stage in self
            .pipeline
            .stages
            .iter()
            .filter(|stage| stage.external().is_some())
        {
            reporting.extend(sources_read(&stage.values[..1]));
        }
        if let Some(mut failure) = outside_stages {
            self.touch_with(0, std::slice::from_mut(&mut failure.code));
            // A value or a list is computed in every call, and the code cannot depend on it, as
            // it may on a grid. So one of those reports alone.
            let outputs = &self.pipeline.outputs[..];
            let result = outputs.iter().find(|it| it.form != OutputForm::Grid);
            for output in result.map_or(outputs, std::slice::from_ref) {
                let stage = &mut self.pipeline.stages[output.stage.0];
                match stage
                    .updates
                    .first_mut()
                    .filter(|_| output.in_place_of.is_some())
                {
                    Some(update) => {
                        let condition = &mut update.assignments[0].condition;
                        *condition = Expr::bool(true).reporting(failure.code).and(*condition);
                    }
                    None => stage.values[0] = stage.values[0].reporting(failure.code),
                }
            }
        }
        for source in reporting {
            if let Source::Stage(stage) = source {
                self.report_in_place(stage);
            }
        }
        let carries = |id: &StageId| self.sources.stages[id.0].failures.carried.is_some();
        let stages = (0..self.sources.stages.len()).map(StageId);
        self.pipeline.carriers = stages.filter(carries).collect();
        let cause = |cause: &Cause| FailureCause {
            code: error_code(cause),
            message: self.message_of(cause),
        };
        self.pipeline.failures = self.failures.causes.iter().map(cause).collect();
    }

    /// Puts 0 in the place of each read of a component.
    fn forget_component(&mut self, source: Source, component: usize) {
        let mut changes = Map::default();
        for expr in self.pipeline.stages.iter().flat_map(|stage| stage.exprs()) {
            expr.walk(&mut |node| {
                if matches!(node.kind(), Kind::Read(read) if (read.source, read.component) == (source, component)) {
                    changes.insert(node, Expr::zero(FAILURE));
                }
                node.has_reads()
            });
        }
        self.replace_in_stages(changes);
    }
}

/// A new failure is compared with this many before it, which finds the repeats that a stencil makes.
const RECENT: usize = 32;

/// A code under selects that nest as the tests in `when` do, so that it shares their branches.
fn only_where(when: Expr, code: Expr) -> Expr {
    match *when.kind() {
        _ if when.is_true() => code,
        Kind::Select(first, rest, otherwise) if otherwise.is_false() => {
            only_where(first, only_where(rest, code))
        }
        Kind::Binary(BinOp::And, first, rest) if when.tree_size() < 1 << 10 => {
            only_where(first, only_where(rest, code))
        }
        _ => when.select(code, 0),
    }
}

fn error_code(cause: &Cause) -> ErrorCode {
    match cause.kind {
        CauseKind::Index => ErrorCode::OutOfBounds,
        CauseKind::Assertion | CauseKind::Other => ErrorCode::Panic,
    }
}

impl StageFailures {
    pub fn is_empty(&self) -> bool {
        self.uniform.is_empty() && self.carried.is_none()
    }

    /// For an extern stage, whose producers report their own.
    pub fn leave_to_producers(&mut self) {
        self.carried = None;
    }

    /// The value of the stage's last component, if it has one for failures.
    pub fn component(&self) -> Option<Expr> {
        self.carried.map(|failure| failure.code)
    }
}
