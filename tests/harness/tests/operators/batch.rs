//! Compiles several cases into one function, runs it, and compares.

use crate::case::Case;
use crate::operands;
use fastrand::Rng;
use halide_core::ir::{Scalar, Target};
use halide_harness::{Arg, Array, Failure, Program, Value};
use std::fmt::Write;

const NAMES: [&str; 3] = ["a", "b", "c"];

/// Where the operands come from. Those not mentioned are read from inputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operands {
    Inputs,
    /// The last is a scalar argument.
    LastUniform,
    LastConstant,
    FirstConstant,
    AllConstant,
}

impl Operands {
    pub const ALL: [Operands; 5] = {
        use Operands::*;
        [
            Inputs,
            LastUniform,
            LastConstant,
            FirstConstant,
            AllConstant,
        ]
    };

    pub fn suits(self, count: usize) -> bool {
        count > 1 || matches!(self, Operands::Inputs | Operands::AllConstant)
    }

    fn is_constant(self, place: usize, count: usize) -> bool {
        match self {
            Operands::Inputs | Operands::LastUniform => false,
            Operands::LastConstant => place + 1 == count,
            Operands::FirstConstant => place == 0,
            Operands::AllConstant => true,
        }
    }
}

pub struct Form {
    pub target: Target,
    pub is_vectorised: bool,
    pub operands: Operands,
}

pub struct Plan<'a> {
    pub form: &'a Form,
    /// Cases with the same parameters, each with the values of its constant operands.
    pub cases: Vec<(&'a Case, Vec<Option<Value>>)>,
}

impl<'a> Plan<'a> {
    pub fn random(cases: &[&'a Case], form: &'a Form, rng: &mut Rng) -> Plan<'a> {
        let types = &cases[0].parameters;
        let mut constant = |(place, &scalar)| {
            let value = rng.choice(operands::edges(scalar));
            value.filter(|_| form.operands.is_constant(place, types.len()))
        };
        let with_constants = |&case| (case, types.iter().enumerate().map(&mut constant).collect());
        let cases = cases.iter().map(with_constants).collect();
        Plan { form, cases }
    }

    /// One line for each case that goes wrong.
    pub fn faults(&self, rng: &mut Rng) -> Vec<String> {
        let Form {
            target,
            is_vectorised,
            operands,
        } = self.form;
        let form = format!(
            "{}, vectorised: {is_vectorised}, {operands:?}",
            target.cpu.name()
        );
        let faults = self.run(rng);
        let faults = faults.unwrap_or_else(|failure| vec![format!("{failure}\n{}", self.source())]);
        faults
            .iter()
            .map(|fault| format!("{form}: {fault}"))
            .collect()
    }

    /// The places and types of the operands that are read from inputs.
    fn inputs(&self) -> Vec<(usize, Scalar)> {
        let (case, constants) = &self.cases[0];
        let count = case.parameters.len() - usize::from(self.uniform().is_some());
        let places = (0..count).filter(|&place| constants[place].is_none());
        places
            .map(|place| (place, case.parameters[place]))
            .collect()
    }

    fn uniform(&self) -> Option<Scalar> {
        let last = self.cases[0].0.parameters.last().copied();
        last.filter(|_| self.form.operands == Operands::LastUniform)
    }

    fn source(&self) -> String {
        let inputs = self.inputs();
        let parameters = inputs
            .iter()
            .map(|(place, scalar)| format!("in{place}: In<{scalar}, 1>"));
        let uniform = self.uniform().map(|scalar| format!("uniform: {scalar}"));
        let parameters = parameters.chain(uniform).collect::<Vec<_>>().join(", ");
        let [mut results, mut stages, mut schedule, mut names] = [const { String::new() }; 4];
        let is_on_device = std::env::var_os("HALIDE_DEVICE").is_some();
        let stage = if is_on_device { "case" } else { "out" };
        for (number, (case, constants)) in self.cases.iter().enumerate() {
            write!(stages, "    let {stage}{number} = |x: i32| {{ ").unwrap();
            for (place, &scalar) in case.parameters.iter().enumerate() {
                let value = match constants[place] {
                    Some(value) => operands::literal(value, scalar),
                    None if inputs.contains(&(place, scalar)) => format!("in{place}(x)"),
                    None => "uniform".to_owned(),
                };
                write!(stages, "let {}: {scalar} = {value}; ", NAMES[place]).unwrap();
            }
            writeln!(stages, "{} }};", case.text).unwrap();
            if self.form.is_vectorised && !is_on_device {
                let lanes = self.form.target.lanes(case.parameters[0]);
                write!(schedule, "out{number}.vectorize(x, {lanes}); ").unwrap();
            }
            write!(results, "Out<{}, 1>, ", case.result).unwrap();
            write!(names, "out{number}, ").unwrap();
        }
        if is_on_device {
            self.gather_in_kernel(&mut stages, &mut schedule);
        }
        format!(
            "#[pipeline]\nfn p({parameters}) -> ({results}) {{\n{stages}    \
             #[schedule] {{ {schedule}}}\n    ({names})\n}}"
        )
    }

    /// One kernel computes every case, since a driver takes long over each kernel.
    fn gather_in_kernel(&self, stages: &mut String, schedule: &mut String) {
        let numbers = 0..self.cases.len();
        let cases: String = numbers.clone().map(|it| format!("case{it}(x), ")).collect();
        writeln!(stages, "    let all = |x: i32| ({cases});").unwrap();
        for number in numbers {
            writeln!(stages, "    let out{number} = |x: i32| all(x).{number};").unwrap();
        }
        if self.form.is_vectorised {
            schedule.push_str("all.vectorize(x, 2); ");
        }
        schedule.push_str("all.compute_root().gpu_tile([x], [xo], [xi], [32]); ");
    }

    fn run(&self, rng: &mut Rng) -> Result<Vec<String>, Failure> {
        let program = Program::parse(&self.source(), &self.form.target)?;
        let native = program.lower(0)?.native()?;
        let inputs = self.inputs();
        let types: Vec<_> = inputs.iter().map(|input| input.1).collect();
        let mut rows = operands::rows(&types, rng);
        let uniforms = match self.uniform() {
            Some(scalar) => {
                rng.shuffle(&mut rows);
                rows.truncate(301);
                operands::representatives(scalar)
                    .into_iter()
                    .map(Some)
                    .collect()
            }
            None => vec![None],
        };
        let region = [(0, rows.len() as i64)];
        let mut faults = vec![None; self.cases.len()];
        for uniform in uniforms {
            let column = |(at, &scalar): (usize, _)| {
                Arg::from(Array::from_fn(scalar, &region, |x| rows[x[0] as usize][at]))
            };
            let mut arguments: Vec<_> = types.iter().enumerate().map(column).collect();
            arguments.extend(uniform.map(Arg::scalar));
            let first_output = arguments.len();
            let outputs = self
                .cases
                .iter()
                .map(|(case, _)| Array::blank(case.result, 1, &region));
            arguments.extend(outputs.map(Arg::from));
            let evaluated = match self.cases.iter().all(|(case, _)| case.oracle.is_some()) {
                true => Vec::new(),
                false => program
                    .evaluate(&arguments)
                    .map_err(|e| Failure::wrong("evaluator", e))?,
            };
            native
                .run(&mut arguments)
                .map_err(|stop| Failure::wrong("native code", stop))?;

            for (number, (case, constants)) in self.cases.iter().enumerate() {
                let output =
                    |all: &[Arg], x: usize| all[first_output + number].array().unwrap().values[x];
                let fixed = constants
                    .iter()
                    .map(|constant| constant.or(uniform).unwrap_or_default());
                let mut values: Vec<_> = fixed.collect();
                for (x, row) in rows.iter().enumerate() {
                    for (input, &value) in inputs.iter().zip(row) {
                        values[input.0] = value;
                    }
                    let expected = case
                        .oracle
                        .map_or_else(|| output(&evaluated, x), |f| f(&values));
                    let found = output(&arguments, x);
                    if !found.matches(expected, case.result) {
                        faults[number] = Some(describe(case, &values, expected, found));
                        break;
                    }
                }
            }
        }
        Ok(faults.into_iter().flatten().collect())
    }
}

fn describe(case: &Case, values: &[Value], expected: Value, found: Value) -> String {
    let operand = |(value, &scalar): (&Value, _)| format!("{} as {scalar}", value.show(scalar));
    let operands: Vec<_> = values.iter().zip(&case.parameters).map(operand).collect();
    let (expected, found) = (expected.show(case.result), found.show(case.result));
    format!("`{}` of {operands:?} is {expected}, not {found}", case.text)
}
