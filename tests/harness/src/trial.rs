//! Compares lowered and native code with the evaluator, and finds the pass that is at fault.

use crate::tile::cropped_like;
use crate::{Failure, Lowered, Program, Setup};
use halide_core::analysis::regions::Graph;
use halide_core::ir::{
    Action, Directive, ErrorCode, Function, InputId, LoopRange, MessagePart, Parameter, Pipeline,
    Schedule, Stage, Stmt, Update, for_each_stmt,
};
use halide_core::with_large_stack;
use halide_interpret::{Arg, Array, FaultKind, Interpreter, Stop, Value};
use halide_rt::Device;
use halide_rt::runtime::Probe;
use std::borrow::Cow;

/// How a call ended, when nothing went wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Computed,
    /// With an error. The outputs are untouched, unless a stage reported it.
    Refused(String),
    /// It was not run to the end.
    OverBudget,
}

impl Outcome {
    pub fn contradicts(&self, other: &Outcome) -> bool {
        use Outcome::{Computed, Refused};
        matches!(
            (self, other),
            (Computed, Refused(_)) | (Refused(_), Computed)
        )
    }
}

/// One call, and what it should do.
struct Trial {
    setup: Setup,
    arguments: Vec<Arg>,
    /// The arguments afterwards, or a reason to refuse them.
    expected: Result<Vec<Arg>, String>,
}

/// How often a setup that is over the budget is made smaller.
const HALVINGS: usize = 2;

impl Lowered<'_> {
    /// Runs each setup on the interpreter, after the first pass and after the last, and natively.
    ///
    /// The runs share the cache of `memoize`. `progress` is told of each step that might crash.
    pub fn check(
        &self,
        setups: &[Setup],
        progress: &mut dyn FnMut(&str),
    ) -> Result<Vec<Outcome>, Failure> {
        progress("the interpreter");
        let (mut interpreter, mut trials) = (self.interpreter(), Vec::new());
        for setup in setups {
            trials.push(self.affordable_trial(setup, &mut interpreter)?);
        }
        let interpret = |(pass, function): &(&str, Function)| {
            let mut interpreter = self.interpreter();
            // Later code also counts its spare lanes and the copies of its indices.
            interpreter.budget *= 8;
            let run = |trial: &Option<Trial>| match trial {
                Some(trial) => trial.interpret(&mut interpreter, pass, function, self.program),
                None => Ok(Outcome::OverBudget),
            };
            trials.iter().map(run).collect::<Result<Vec<_>, _>>()
        };
        let outcomes = interpret(&self.passes[self.passes.len() - 1]).map_err(|last| {
            // Kernels cannot run until the next pass has given them their memory.
            self.passes
                .iter()
                .filter(|(pass, _)| *pass != "cut kernels")
                .find_map(|pass| interpret(pass).err())
                .unwrap_or(last)
        })?;
        let lacks_device = self.has_kernels() && !has_device();
        if lacks_device {
            // Nothing else will run the kernels in the form that devices get.
            let mut function = self.function().clone();
            function.kernels = function.scalar_kernels.opencl.clone();
            interpret(&("the passes for devices", function))?;
        }
        if !self.program.runs_natively || lacks_device {
            return Ok(outcomes);
        }

        progress("code generation");
        let native = self.native()?;
        progress("native code");
        let is_launchable =
            |(_, outcome): &(_, &Outcome)| **outcome != Outcome::OverBudget || !self.has_kernels();
        let launchable = trials.iter().zip(&outcomes).filter(is_launchable);
        for trial in launchable.filter_map(|(trial, _)| trial.as_ref()) {
            for (poison, at_end) in [(0xa5, true), (0x7f, false)] {
                let mut arguments = trial.arguments.clone();
                let probe = Probe {
                    poison: Some(poison),
                    fail_at: None,
                };
                let result = native.probe(&mut arguments, probe, at_end).0;
                let result = sized_as_asked(result, self.function());
                trial.judge("native code", result, &arguments, self.program)?;
            }
        }
        Ok(outcomes)
    }

    fn has_kernels(&self) -> bool {
        !self.function().kernels.is_empty()
    }

    fn interpreter(&self) -> Interpreter {
        let mut interpreter = Interpreter::default();
        interpreter.budget = self.program.budget;
        interpreter.check_races = !waives_races(self.schedule);
        interpreter
    }

    /// A trial that the first pass's code gets right within the budget, if need be at a smaller size.
    fn affordable_trial(
        &self,
        setup: &Setup,
        interpreter: &mut Interpreter,
    ) -> Result<Option<Trial>, Failure> {
        let (mut setup, (pass, function)) = (setup.clone(), &self.passes[0]);
        for _ in 0..=HALVINGS {
            if let Some(trial) = self
                .program
                .trial(&setup)
                .map_err(|failure| failure.under(&setup))?
                && trial.interpret(interpreter, pass, function, self.program)?
                    != Outcome::OverBudget
            {
                return Ok(Some(trial));
            }
            setup = setup.halved();
        }
        Ok(None)
    }
}

/// Whether machine code is to launch its kernels, on the device that `HALIDE_DEVICE` picks.
fn has_device() -> bool {
    cfg!(any(feature = "cuda", feature = "opencl", feature = "sim")) || !Device::list().is_empty()
}

/// Whether only the arguments tell if some launch fits a device, which may then refuse it.
fn has_sized_launch(function: &Function) -> bool {
    let mut found = false;
    for_each_stmt(&function.body, &mut |stmt| {
        if let Stmt::Launch(launch) = stmt {
            let mut sizes = launch.threads.iter().chain([&launch.shared_bytes]);
            found |= sizes.any(|size| !size.is_constant());
        }
    });
    found
}

/// Closes a buffer's gaps and turns its strides upwards, as the runtime does for a device.
fn pack(argument: &mut Arg) {
    if let Arg::Buffer(array) = argument {
        let mut axes: Vec<_> = array.axes.iter_mut().collect();
        axes.sort_by_key(|axis| axis.stride.abs());
        let mut size = array.components as i64;
        array.component_stride = 1;
        for axis in axes {
            (axis.stride, size) = (size, size * axis.extent.max(1));
        }
    }
}

/// Leaves a buffer's strides alone, as Python does on a device. Its lowest scalar is `skipped` from index 0.
fn offset(argument: &mut Arg, skipped: i64) {
    if let Arg::Buffer(array) = argument {
        array.first += skipped - array.span().start;
    }
}

fn waives_races(schedule: &Schedule) -> bool {
    fn waives(directive: &Directive) -> bool {
        match &directive.action {
            Action::Specialize { directives, .. } => directives.iter().any(waives),
            action => matches!(action, Action::AllowRaces),
        }
    }
    schedule.directives.iter().any(waives)
}

impl Program {
    /// `None` if the evaluator is over its budget.
    fn trial(&self, setup: &Setup) -> Result<Option<Trial>, Failure> {
        let whole = self.trial_with(setup, self.arguments(setup)?)?;
        match (whole, setup.tile) {
            (Some(whole), Some(seed)) => self.trial_of_tile(&whole, seed),
            (whole, _) => Ok(whole),
        }
    }

    /// Where the whole call succeeds, the evaluator must give its values for the tile too.
    fn trial_of_tile(&self, whole: &Trial, seed: u64) -> Result<Option<Trial>, Failure> {
        let arguments = self.tile_of(&whole.arguments, &whole.setup, seed)?;
        let Some(tile) = self.trial_with(&whole.setup, arguments)? else {
            return Ok(None);
        };
        // An `InOut` that grows to what its tile requires is a larger tile, which may require more.
        let is_in_place = self
            .pipeline
            .outputs
            .iter()
            .any(|it| it.in_place_of.is_some());
        let may_lack = whole.setup.starved || is_in_place;
        let verdict = match (&whole.expected, &tile.expected) {
            (Ok(all), Ok(part)) => compare(&cropped_like(all, part), part, 0.0),
            (Ok(_), Err(_)) if may_lack && self.shortfall(&tile.arguments)?.is_some() => Ok(()),
            (Ok(_), Err(reason)) => Err(format!("the tile alone is refused: {reason}")),
            (Err(_), _) => Ok(()),
        };
        verdict.map_err(|message| Failure::wrong("tiling", message))?;
        Ok(Some(tile))
    }

    fn trial_with(&self, setup: &Setup, arguments: Vec<Arg>) -> Result<Option<Trial>, Failure> {
        let shortfall = self.shortfall(&arguments)?;
        if shortfall.is_some()
            && self.overstates_required(&arguments)
            && self.evaluate(&arguments).is_ok()
        {
            return Ok(None);
        }
        let expected = match shortfall.map_or_else(|| Ok(self.evaluate(&arguments)), Err) {
            Ok(Ok(expected)) => Ok(expected),
            Ok(Err(Stop::OverBudget)) => return Ok(None),
            Ok(Err(Stop::Refused {
                code: ErrorCode::OutOfBounds,
                message,
            })) if self.is_about_input(&message) => {
                let message = format!("the required regions are too small: {message}");
                return Err(Failure::wrong("required", message));
            }
            Ok(Err(Stop::Refused {
                message: reason, ..
            }))
            | Err(reason) => Err(reason),
            Ok(Err(fault)) => return Err(Failure::wrong("the evaluator", fault)),
        };
        Ok(Some(Trial {
            setup: setup.clone(),
            arguments,
            expected,
        }))
    }

    /// For an empty input, `required` includes the reads that may not happen, which the entry checks let pass.
    fn overstates_required(&self, arguments: &[Arg]) -> bool {
        let is_empty = |input| {
            let array = arguments[self.argument_of(InputId(input))].array();
            array.is_some_and(|array| array.whole().iter().any(|side| side.1 == 0))
        };
        self.pipeline.clearance.is_some_and(|it| it.covers_reads)
            && (0..self.pipeline.inputs.len()).any(is_empty)
    }

    /// Whether the evaluator has read outside an input. `required` says nothing of a table.
    fn is_about_input(&self, message: &str) -> bool {
        let mut inputs = self.pipeline.inputs.iter();
        inputs.any(|input| message.contains(&format!("`{}` has no point", input.name)))
    }

    /// Why every schedule must refuse these arguments, as far as `required` can tell.
    fn shortfall(&self, arguments: &[Arg]) -> Result<Option<String>, Failure> {
        let required = match self.required(arguments)? {
            Ok(required) => required,
            Err(refusal) => return Ok(Some(refusal.to_string())),
        };
        for (input, needed) in required.iter().enumerate() {
            let array = arguments[self.argument_of(InputId(input))].array();
            let given = array.expect("an input is a buffer").region();
            let sticks_out =
                |(a, b): (&(i64, i64), &(i64, i64))| a.0 < b.0 || a.0 + a.1 > b.0 + b.1;
            if needed.iter().all(|side| side.1 > 0) && needed.iter().zip(&given).any(sticks_out) {
                return Ok(Some(format!(
                    "input {input} is {given:?}, and {needed:?} is required"
                )));
            }
        }
        Ok(None)
    }
}

impl Trial {
    fn interpret(
        &self,
        interpreter: &mut Interpreter,
        pass: &str,
        function: &Function,
        program: &Program,
    ) -> Result<Outcome, Failure> {
        let mut arguments = self.arguments.clone();
        interpreter.threads = 1 + (self.setup.seed % 4) as i64;
        for (parameter, argument) in function.parameters.iter().zip(&mut arguments) {
            match parameter {
                Parameter::Buffer { spacing, .. } if spacing.first.is_some() => {
                    offset(argument, (self.setup.seed / 4 % 5) as i64)
                }
                _ if !function.kernels.is_empty() => pack(argument),
                _ => {}
            }
        }
        let result = with_large_stack(|| interpreter.run(function, &mut arguments));
        self.judge(pass, sized_as_asked(result, function), &arguments, program)
    }

    fn judge(
        &self,
        culprit: &str,
        result: Result<(), Stop>,
        after: &[Arg],
        program: &Program,
    ) -> Result<Outcome, Failure> {
        let judged = match (result, &self.expected) {
            (Ok(()), Ok(expected)) => {
                compare(expected, after, program.tolerance).map(|()| Outcome::Computed)
            }
            (Ok(()), Err(reason)) => {
                Err(format!("the call is accepted: it should fail, as {reason}"))
            }
            (
                Err(Stop::Refused {
                    code: ErrorCode::OutOfMemory,
                    ..
                }),
                _,
            ) if self.setup.is_far() => Ok(Outcome::OverBudget),
            (Err(Stop::Refused { message, .. }), Err(_)) => {
                match compare(&self.arguments, after, 0.0) {
                    Ok(()) => Ok(Outcome::Refused(message)),
                    Err(_) if is_reported(&program.pipeline, &message) => {
                        Ok(Outcome::Refused(message))
                    }
                    Err(change) => Err(format!(
                        "a call that is refused with \"{message}\" changes its output: {change}"
                    )),
                }
            }
            (Err(Stop::Refused { message, .. }), Ok(_))
                if is_reported(&program.pipeline, &message)
                    && reports_over_boxes(&program.pipeline) =>
            {
                Ok(Outcome::Refused(message))
            }
            (Err(Stop::OverBudget), _) => Ok(Outcome::OverBudget),
            (Err(stop), _) => Err(stop.to_string()),
        };
        judged.map_err(|message| Failure::wrong(culprit, message).under(&self.setup))
    }
}

/// A schedule may size its blocks at run time, and a call for which they are too large is rightly refused.
fn sized_as_asked(result: Result<(), Stop>, function: &Function) -> Result<(), Stop> {
    match result {
        Err(Stop::Fault {
            kind: FaultKind::OverLimit,
            ..
        }) if has_sized_launch(function) => Err(Stop::OverBudget),
        result => result,
    }
}

/// Whether an error is one that a stage may report as it runs, after outputs were written.
fn is_reported(pipeline: &Pipeline, message: &str) -> bool {
    let mut places = pipeline
        .failures
        .iter()
        .filter_map(|cause| cause.message.last());
    pipeline.stages.iter().any(Stage::reports)
        && places.any(|place| matches!(place, MessagePart::Text(place) if message.ends_with(place)))
}

/// Whether a stage reports failures all over its box, where the evaluator runs only the slices that are read.
fn reports_over_boxes(pipeline: &Pipeline) -> bool {
    let graph = Graph::of(pipeline);
    let is_read = |stage| {
        graph
            .order
            .iter()
            .any(|reader| graph.producers[reader.0].contains(stage))
    };
    let has_slices = |stage: &Stage| {
        !stage.vars.is_empty() && !stage.updates.is_empty() && stage.values[0].has_reports()
    };
    // An update that picks its own points widens the box of a sliced one before it.
    let is_widened = |stage: &Stage| {
        let sliced = |update: &Update| {
            let ranges = update.loops.iter().map(|each| each.range);
            ranges
                .filter(|it| matches!(it, LoopRange::Domain(_)))
                .count()
        };
        let later = stage.updates.iter().skip_while(|it| sliced(it) == 0);
        later.skip(1).any(|it| sliced(it) < stage.vars.len())
    };
    graph.order.iter().any(|id| {
        let stage = pipeline.stage(*id);
        stage.reports() && (is_read(id) || has_slices(stage) || is_widened(stage))
    })
}

/// Says where two lists of arguments first differ. See [`Program::tolerance`].
pub fn compare(expected: &[Arg], found: &[Arg], tolerance: f64) -> Result<(), String> {
    for (number, (expected, found)) in expected.iter().zip(found).enumerate() {
        let (Some(expected), Some(found)) = (contents(expected), contents(found)) else {
            continue;
        };
        if expected.values.len() != found.values.len() {
            return Err(format!(
                "wrong value: the list that is argument {number} has {} scalars, not {}",
                found.values.len(),
                expected.values.len()
            ));
        }
        let scalar = expected.scalar;
        let is_close = |a: Value, b: Value| {
            let (a, b) = (a.as_float(scalar), b.as_float(scalar));
            scalar.is_float() && (a - b).abs() < tolerance * a.abs().max(1.0)
        };
        let pairs = expected.values.iter().zip(&found.values).enumerate();
        let mut wrong = pairs.filter(|&(_, (&a, &b))| !a.matches(b, scalar) && !is_close(a, b));
        if let Some((place, (a, b))) = wrong.next() {
            let ((point, component), others) = (expected.locate(place), wrong.count());
            return Err(format!(
                "wrong value: argument {number} at {point:?}.{component} is {}, not {}; {others} more of {} differ",
                b.show(scalar),
                a.show(scalar),
                expected.values.len(),
            ));
        }
    }
    Ok(())
}

/// A buffer, or a list as a row of its scalars.
fn contents(argument: &Arg) -> Option<Cow<'_, Array>> {
    let Arg::List(scalar, values) = argument else {
        return argument.array().map(Cow::Borrowed);
    };
    let row = [(0, values.len() as i64)];
    let array = Array::from_fn(*scalar, &row, |at| values[at[0] as usize]);
    Some(Cow::Owned(array))
}

impl Failure {
    fn under(mut self, setup: &Setup) -> Failure {
        if let Failure::Wrong { message, .. } = &mut self {
            *message = format!("{message}\n  with {setup}");
        }
        self
    }
}
