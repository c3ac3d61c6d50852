//! A pipeline from source text, and its code after each pass.

use crate::Native;
use halide_core::diagnostic::{Diagnostic, Position};
use halide_core::ir::{BlockText, Function, Pipeline, Scalar, Schedule, Target};
use halide_core::{ir, lower, syntax, with_large_stack};
use halide_interpret::{Arg, Array, Interpreter, Region, Stop, evaluate_within};
use std::fmt;
use std::sync::OnceLock;

pub struct Program {
    pub source: String,
    pub target: Target,
    pub pipeline: Pipeline,
    /// The unnamed schedule, and then the named ones.
    pub schedules: Vec<Schedule>,
    /// The error allowed in a float, relative to 1 or more. It is 0 unless floats are reordered.
    pub tolerance: f64,
    /// The most operations that one run of the evaluator or the interpreter may take.
    pub budget: u64,
    /// Whether [`Lowered::check`] goes on from the interpreter to machine code.
    pub runs_natively: bool,
    required: [OnceLock<Result<Function, Diagnostic>>; 2],
}

/// One schedule of a program.
pub struct Lowered<'a> {
    pub program: &'a Program,
    pub schedule: &'a Schedule,
    /// Each pass's name and result, in order.
    pub passes: Vec<(&'static str, Function)>,
    /// With the stages that the schedule adds.
    pipeline: Pipeline,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// A compile error, with the text that it points at and that text's line, counted from 1.
    Refused {
        line: usize,
        tokens: String,
        message: String,
    },
    /// A fault of ours. The culprit is a pass, or another part of the compiler.
    Wrong { culprit: String, message: String },
}

impl Program {
    /// Reads the last `#[pipeline]` in the text.
    pub fn parse(source: &str, target: &Target) -> Result<Program, Failure> {
        let parsed = with_large_stack(|| syntax::parse_pipeline(source, target));
        let (pipeline, schedules) = parsed.map_err(|error| Failure::refused(source, error))?;
        let source = source.to_owned();
        Ok(Program {
            source,
            ..Program::new(pipeline, schedules, target)
        })
    }

    pub fn new(pipeline: Pipeline, schedules: Vec<Schedule>, target: &Target) -> Program {
        let mut updates = pipeline.stages.iter().flat_map(|stage| &stage.updates);
        let is_loose = pipeline.fast_math || updates.any(|update| update.reassociate);
        Program {
            source: String::new(),
            target: target.clone(),
            pipeline,
            schedules,
            tolerance: if is_loose { 1e-3 } else { 0.0 },
            budget: 1 << 28,
            runs_natively: true,
            required: Default::default(),
        }
    }

    /// Lowers one of `schedules`, and verifies the result of each pass.
    pub fn lower(&self, schedule: usize) -> Result<Lowered<'_>, Failure> {
        self.lower_under(&self.schedules[schedule])
    }

    pub fn lower_under<'a>(&'a self, schedule: &'a Schedule) -> Result<Lowered<'a>, Failure> {
        let (mut passes, mut pipeline, mut invalid) = (Vec::new(), None, None);
        let mut observe = |step: &lower::Step| {
            if let (None, Err(message)) = (&invalid, ir::verify(step.function)) {
                invalid = Some(Failure::wrong(
                    step.pass,
                    format!("invalid code: {message}"),
                ));
            }
            passes.push((step.pass, step.function.clone()));
            pipeline = Some(step.pipeline.clone());
        };
        let result = with_large_stack(|| {
            lower::lower_observed(&self.pipeline, schedule, &self.target, "run", &mut observe)
        });
        invalid.map_or(Ok(()), Err)?;
        let function = result.map_err(|error| Failure::refused(&self.source, error))?;
        with_large_stack(|| ir::verify_scalar_kernels(&function)).map_err(|message| {
            Failure::wrong("the passes for devices", format!("invalid code: {message}"))
        })?;
        let pipeline = pipeline.unwrap_or_default();
        Ok(Lowered {
            program: self,
            schedule,
            passes,
            pipeline,
        })
    }

    /// The arguments as the evaluator leaves them.
    pub fn evaluate(&self, arguments: &[Arg]) -> Result<Vec<Arg>, Stop> {
        let mut arguments = arguments.to_vec();
        with_large_stack(|| evaluate_within(&self.pipeline, &mut arguments, self.budget))?;
        Ok(arguments)
    }

    /// The region that is needed of each of [`Pipeline::inputs`], or why the call is refused.
    pub fn required(&self, arguments: &[Arg]) -> Result<Result<Vec<Region>, Stop>, Failure> {
        self.regions_for(arguments, false)
    }

    /// As [`Program::required`], or if `is_clear` what would keep every doubtful read inside.
    pub(crate) fn regions_for(
        &self,
        arguments: &[Arg],
        is_clear: bool,
    ) -> Result<Result<Vec<Region>, Stop>, Failure> {
        let lower = || {
            let mut pipeline = self.pipeline.clone();
            if is_clear {
                pipeline.assume_reads_clear();
            }
            lower::lower_required(&pipeline, &self.target, "required")
        };
        let function = self.required[usize::from(is_clear)]
            .get_or_init(|| with_large_stack(lower))
            .as_ref();
        let function = function.map_err(|error| Failure::refused(&self.source, error.clone()))?;

        let inputs = self.pipeline.inputs.iter().map(|input| input.dims.len());
        let bounds = Array::blank(
            Scalar::I64,
            1,
            &[(0, 2 * inputs.clone().sum::<usize>() as i64)],
        );
        // Only the regions count, and no output is to be written.
        let hollow = |argument: &Arg| match argument {
            Arg::Buffer(array) => Array {
                values: Vec::new(),
                axes: array.axes.clone(),
                within: array.within.clone(),
                ..*array
            }
            .into(),
            scalars => scalars.clone(),
        };
        let mut arguments: Vec<Arg> = arguments
            .iter()
            .map(hollow)
            .chain([bounds.into()])
            .collect();
        match with_large_stack(|| Interpreter::default().run(function, &mut arguments)) {
            Ok(()) => {}
            Err(refusal @ Stop::Refused { .. }) => return Ok(Err(refusal)),
            Err(stop) => return Err(Failure::wrong("required", stop)),
        }
        let bounds = arguments
            .last()
            .and_then(Arg::array)
            .expect("it was just added");
        let mut sides = bounds
            .values
            .chunks(2)
            .map(|side| (side[0].as_index(), side[1].as_index()));
        Ok(Ok(inputs
            .map(|dims| sides.by_ref().take(dims).collect())
            .collect()))
    }
}

impl Lowered<'_> {
    /// The code that goes to LLVM.
    pub fn function(&self) -> &Function {
        &self.passes.last().expect("lowering has passes").1
    }

    /// The code after the first pass of this name.
    #[track_caller]
    pub fn after(&self, pass: &str) -> &Function {
        match self.passes.iter().find(|(name, _)| *name == pass) {
            Some((_, function)) => function,
            None => {
                let names: Vec<_> = self.passes.iter().map(|(name, _)| name).collect();
                panic!("no pass is called `{pass}`; there are {names:?}")
            }
        }
    }

    #[track_caller]
    pub fn text_after(&self, pass: &str) -> String {
        self.text(self.after(pass))
    }

    /// The body of one of `passes`, with the stages' names.
    pub fn text(&self, function: &Function) -> String {
        with_large_stack(|| match function.kernels.is_empty() {
            true => BlockText(&function.body, Some(&self.pipeline)).to_string(),
            false => function.to_string(),
        })
    }

    pub fn native(&self) -> Result<Native, Failure> {
        Native::new(self.function(), &self.program.target)
    }
}

impl Failure {
    pub fn wrong(culprit: &str, message: impl ToString) -> Failure {
        Failure::Wrong {
            culprit: culprit.to_owned(),
            message: message.to_string(),
        }
    }

    fn refused(source: &str, Diagnostic { span, message }: Diagnostic) -> Failure {
        let line = source
            .lines()
            .nth((span.start.line as usize).wrapping_sub(1));
        let Position {
            line: last_line,
            column,
        } = span.end;
        let end = if last_line == span.start.line {
            column as usize
        } else {
            usize::MAX
        };
        let tokens = line
            .unwrap_or_default()
            .chars()
            .take(end)
            .skip(span.start.column as usize);
        Failure::Refused {
            line: span.start.line as usize,
            tokens: tokens.collect(),
            message,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Failure::Refused {
                tokens, message, ..
            } => write!(f, "at `{tokens}`: {message}"),
            Failure::Wrong { culprit, message } => write!(f, "[{culprit}] {message}"),
        }
    }
}

impl std::error::Error for Failure {}
