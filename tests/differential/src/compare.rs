//! Runs a case as a pipeline, and compares its values with rustc's.

use crate::arguments::{self, Arguments};
use crate::case::{Answers, Case};
use crate::pipeline::{self, Passing};
use crate::verdict::{Outcome, Verdict};
use halide_core::diagnostic::Diagnostic;
use halide_core::ir::{Cpu, Scalar, Target};
use halide_core::syntax::parse_pipeline;
use halide_interpret::{Arg, Array, Stop, Value, evaluate_within};
use std::fmt::Display;

/// The most operations that the evaluator may take for one call.
const BUDGET: u64 = 2_000_000;

/// Words of the errors that a pipeline may give where Rust does not panic.
const OWN_LIMITS: [&str; 2] = ["overflows", "over its budget"];

#[derive(Clone, Debug, clap::Args)]
pub struct Method {
    /// The ways in which the arguments reach the body.
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "inputs,parameters,constants"
    )]
    pub passing: Vec<Passing>,
    /// How many sets of arguments are tried as parameters, and as constants. Inputs take them all.
    #[arg(long, default_value_t = 2)]
    pub sets: usize,
    /// Runs machine code in place of the evaluator. It needs the feature `jit`.
    #[arg(long)]
    pub jit: bool,
}

/// Arguments, and the value that Rust gives for them.
#[derive(Clone, Copy)]
pub struct Row {
    /// Its place in [`arguments::all`].
    pub number: usize,
    pub arguments: Arguments,
    /// `None` if it panics.
    pub expected: Option<i64>,
}

/// The sets of arguments that a pipeline is held to.
pub fn rows(answers: &[Option<i64>]) -> Vec<Row> {
    let row = |(number, arguments): (usize, _)| {
        Some(Row {
            number,
            arguments,
            expected: *answers.get(number)?,
        })
    };
    arguments::all()
        .into_iter()
        .enumerate()
        .filter_map(row)
        .collect()
}

/// Needs a large stack.
pub fn compare(case: &Case, method: &Method) -> Verdict {
    let rows = match case.answers.as_ref().expect("rustc has answered") {
        Answers::Values(answers) => rows(answers),
        Answers::Invalid(reason) => return Outcome::Invalid.because(reason, ""),
    };
    // The same rows for a case and for what it shrinks to.
    let seed = case.name.bytes().fold(0u64, |seed, byte| {
        seed.wrapping_mul(31).wrapping_add(byte.into())
    });
    let mut sample = rows.clone();
    fastrand::Rng::with_seed(seed).shuffle(&mut sample);
    sample.truncate(method.sets);

    let mut verdict = Verdict::agrees();
    for &passing in &method.passing {
        let groups = match passing {
            Passing::Inputs => vec![&rows[..]],
            Passing::Parameters => vec![&sample[..]],
            Passing::Constants => sample.chunks(1).collect(),
        };
        for rows in groups {
            let source = pipeline::source(case, passing, &rows[0].arguments);
            let built = if method.jit {
                compile(&source)
            } else {
                elaborate(&source)
            };
            let mut found =
                built.map_or_else(|refusal| refusal, |code| check(&code, passing, rows));
            if found.message.starts_with("this always panics")
                && rows.iter().all(|row| row.expected.is_none())
            {
                found = Verdict::agrees();
            }
            found.place = format!("{passing}: {}", found.place);
            verdict = verdict.or_worse(found);
            if verdict.outcome.is_failure() {
                return verdict;
            }
        }
    }
    verdict
}

/// A pipeline that can be called.
type Code = Box<dyn Fn(&mut [Arg]) -> Result<(), Stop>>;

fn elaborate(source: &str) -> Result<Code, Verdict> {
    let (pipeline, _) =
        parse_pipeline(source, &Target::x86(Cpu::X86V3)).map_err(|error| refusal(source, error))?;
    Ok(Box::new(move |arguments| {
        evaluate_within(&pipeline, arguments, BUDGET).map(drop)
    }))
}

fn refusal(source: &str, Diagnostic { span, message, .. }: Diagnostic) -> Verdict {
    const SHOWN: usize = 60;
    let line = source
        .lines()
        .nth((span.start.line as usize).wrapping_sub(1));
    let end = if span.end.line == span.start.line {
        span.end.column as usize
    } else {
        usize::MAX
    };
    let tokens = line
        .unwrap_or_default()
        .chars()
        .take(end)
        .skip(span.start.column as usize);
    Outcome::Refused.because(
        message,
        format!("at `{}`", String::from_iter(tokens.take(SHOWN))),
    )
}

#[cfg(feature = "jit")]
fn compile(source: &str) -> Result<Code, Verdict> {
    use halide_harness::{Failure, Program, host_targets};
    let target = host_targets().pop().expect("the baseline runs");
    let native = Program::parse(source, &target).and_then(|program| program.lower(0)?.native());
    match native {
        Ok(native) => Ok(Box::new(move |arguments| native.run(arguments))),
        Err(Failure::Refused {
            tokens, message, ..
        }) => Err(Outcome::Refused.because(message, format!("at `{tokens}`"))),
        Err(failure) => Err(Outcome::Crashed.because(failure, "")),
    }
}

#[cfg(not(feature = "jit"))]
fn compile(_: &str) -> Result<Code, Verdict> {
    Err(Outcome::Crashed.because("`--jit` needs the feature `jit`", ""))
}

fn check(code: &Code, passing: Passing, rows: &[Row]) -> Verdict {
    let share_a_call = |left: &Row, right: &Row| {
        passing == Passing::Inputs && left.arguments.x.checked_add(1) == Some(right.arguments.x)
    };
    let mut results = Vec::new();
    for run in rows.chunk_by(share_a_call) {
        match call(code, passing, run) {
            Ok(values) => results.extend(values.into_iter().map(Ok)),
            // One row may have spoiled the call for the others.
            Err(_) => results.extend(run.chunks(1).map(|row| Ok(call(code, passing, row)?[0]))),
        }
    }
    let judge = |(row, result): (&Row, Result<i64, Stop>)| match result {
        Err(fault @ Stop::Fault { .. }) => Outcome::Crashed.because(fault, row.arguments),
        result => judge(row, result.map_err(|stop| stop.to_string())),
    };
    let verdicts = rows.iter().zip(results).map(judge);
    match passing {
        Passing::Inputs => overall(verdicts.collect()),
        _ => verdicts.fold(Verdict::agrees(), Verdict::or_worse),
    }
}

/// From the verdicts on all of a case's rows. An `Err` for each is no better than a compile error.
pub fn overall(mut verdicts: Vec<Verdict>) -> Verdict {
    if verdicts
        .iter()
        .all(|verdict| verdict.outcome == Outcome::Declines)
    {
        verdicts[0].outcome = Outcome::Refused;
    }
    verdicts
        .into_iter()
        .fold(Verdict::agrees(), Verdict::or_worse)
}

/// The verdict on a pipeline's value, or its error, for one row.
pub fn judge(row: &Row, result: Result<i64, String>) -> Verdict {
    let Row {
        arguments,
        expected,
        ..
    } = *row;
    let differs = |found: &dyn Display| {
        let expected = expected.map_or("a panic".to_owned(), |value| value.to_string());
        Outcome::Differs.because(
            "",
            format!("{arguments}: rustc gives {expected}, the pipeline {found}"),
        )
    };
    match (result, expected) {
        (Ok(found), _) if Some(found) == expected => Verdict::agrees(),
        (Ok(found), _) => differs(&found),
        (Err(error), _) if OWN_LIMITS.iter().any(|limit| error.contains(limit)) => {
            Outcome::Declines.because(error, arguments)
        }
        (Err(_), None) => Verdict::agrees(),
        (Err(error), Some(_)) => differs(&error),
    }
}

/// The rows have consecutive `x`.
fn call(code: &Code, passing: Passing, rows: &[Row]) -> Result<Vec<i64>, Stop> {
    let first = i64::from(rows[0].arguments.x);
    let region = [(first, rows.len() as i64)];
    let values = |row: &Row| {
        let Arguments { a, b, c, f, g, .. } = row.arguments;
        let [a, b, c] = [a, b, c].map(|value| Value::int(Scalar::I32, value.into()));
        [a, b, c, f.into(), g.into()]
    };
    let input = |(column, scalar): (usize, Scalar)| {
        Array::from_fn(scalar, &region, |x| {
            values(&rows[(x[0] - first) as usize])[column]
        })
        .into()
    };
    let scalars = [
        Scalar::I32,
        Scalar::I32,
        Scalar::I32,
        Scalar::F32,
        Scalar::F32,
    ];
    let mut arguments: Vec<Arg> = match passing {
        Passing::Inputs => scalars.into_iter().enumerate().map(input).collect(),
        Passing::Parameters => values(&rows[0]).map(Arg::scalar).into(),
        Passing::Constants => Vec::new(),
    };
    arguments.push(Array::blank(Scalar::I64, 1, &region).into());
    code(&mut arguments)?;
    let output = arguments
        .last()
        .and_then(Arg::array)
        .expect("it was just added");
    Ok(output
        .values
        .iter()
        .map(|value| value.bits() as i64)
        .collect())
}
