//! Compares lowered and native code with the evaluator, and finds the pass that is at fault.

use crate::{Failure, Lowered, Program, Setup};
use halide_core::interpret::{Arg, Interpreter, Stop, Value};
use halide_core::ir::{Action, Directive, ErrorCode, Function, InputId, Schedule};
use halide_core::with_large_stack;
use halide_rt::runtime::Probe;

/// How a call ended, when nothing went wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Computed,
    /// With an error, and the outputs untouched.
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
    arguments: Vec<Arg>,
    /// The arguments afterwards, or a reason to refuse them.
    expected: Result<Vec<Arg>, String>,
}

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
        let mut trials = Vec::new();
        for setup in setups {
            trials.push(self.trial(setup).map_err(|failure| failure.under(setup))?);
        }
        let interpret = |function| self.interpret(function, setups, &trials);
        let outcomes = match (interpret(&self.passes[0].1), interpret(self.function())) {
            (Ok(_), Ok(outcomes)) => outcomes,
            _ => {
                let blame =
                    |(pass, function)| Some(Failure::wrong(pass, interpret(function).err()?));
                let mut passes = self.passes.iter().map(|(pass, function)| (*pass, function));
                return Err(passes
                    .find_map(blame)
                    .expect("the interpreter is deterministic"));
            }
        };
        if !self.program.runs_natively {
            return Ok(outcomes);
        }

        progress("code generation");
        let native = self.native()?;
        progress("native code");
        for ((setup, trial), outcome) in setups.iter().zip(&trials).zip(&outcomes) {
            let (Some(trial), false) = (trial, *outcome == Outcome::OverBudget) else {
                continue;
            };
            for (poison, at_end) in [(0xa5, true), (0x7f, false)] {
                let mut arguments = trial.arguments.clone();
                let probe = Probe {
                    poison: Some(poison),
                    fail_at: None,
                };
                let result = native.probe(&mut arguments, probe, at_end).0;
                let judged = trial.judge(result, &arguments, self.program.tolerance);
                judged.map_err(|message| Failure::wrong("native code", message).under(setup))?;
            }
        }
        Ok(outcomes)
    }

    /// `None` if the evaluator is over its budget.
    fn trial(&self, setup: &Setup) -> Result<Option<Trial>, Failure> {
        let program = self.program;
        let arguments = program.arguments(setup)?;
        if let Some(reason) = program.shortfall(&arguments)? {
            return Ok(Some(Trial {
                arguments,
                expected: Err(reason),
            }));
        }
        let expected = match program.evaluate(&arguments) {
            Ok(expected) => Ok(expected),
            Err(Stop::OverBudget) => return Ok(None),
            Err(Stop::Refused {
                code: ErrorCode::OutOfBounds,
                message,
            }) => {
                let message = format!("the required regions are too small: {message}");
                return Err(Failure::wrong("required", message));
            }
            Err(Stop::Refused { message, .. }) => Err(message),
            Err(fault) => return Err(Failure::wrong("the evaluator", fault)),
        };
        Ok(Some(Trial {
            arguments,
            expected,
        }))
    }

    fn interpret(
        &self,
        function: &Function,
        setups: &[Setup],
        trials: &[Option<Trial>],
    ) -> Result<Vec<Outcome>, String> {
        let mut interpreter = Interpreter::default();
        (interpreter.budget, interpreter.check_races) =
            (self.program.budget, !waives_races(self.schedule));
        let run = |(setup, trial): (&Setup, &Option<Trial>)| {
            let Some(trial) = trial else {
                return Ok(Outcome::OverBudget);
            };
            let mut arguments = trial.arguments.clone();
            interpreter.threads = 1 + (setup.seed % 4) as i64;
            let result = interpreter.run(function, &mut arguments);
            let judged = trial.judge(result, &arguments, self.program.tolerance);
            judged.map_err(|message| format!("{message}\n  with {setup}"))
        };
        with_large_stack(|| setups.iter().zip(trials).map(run).collect())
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
    fn judge(
        &self,
        result: Result<(), Stop>,
        after: &[Arg],
        tolerance: f64,
    ) -> Result<Outcome, String> {
        match (result, &self.expected) {
            (Ok(()), Ok(expected)) => {
                compare(expected, after, tolerance).map(|()| Outcome::Computed)
            }
            (Ok(()), Err(reason)) => Err(format!("the call is accepted, although {reason}")),
            (Err(Stop::Refused { message, .. }), Err(_)) => {
                match compare(&self.arguments, after, 0.0) {
                    Ok(()) => Ok(Outcome::Refused(message)),
                    Err(change) => Err(format!("a refused call changes its output: {change}")),
                }
            }
            (
                Err(
                    Stop::OverBudget
                    | Stop::Refused {
                        code: ErrorCode::OutOfMemory,
                        ..
                    },
                ),
                _,
            ) => Ok(Outcome::OverBudget),
            (Err(stop), _) => Err(stop.to_string()),
        }
    }
}

/// Says where two lists of arguments first differ. See [`Program::tolerance`].
pub fn compare(expected: &[Arg], found: &[Arg], tolerance: f64) -> Result<(), String> {
    for (number, (expected, found)) in expected.iter().zip(found).enumerate() {
        let (Some(expected), Some(found)) = (expected.array(), found.array()) else {
            continue;
        };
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

impl Failure {
    fn under(mut self, setup: &Setup) -> Failure {
        if let Failure::Wrong { message, .. } = &mut self {
            *message = format!("{message}\n  with {setup}");
        }
        self
    }
}
