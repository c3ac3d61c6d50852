//! Compiles schedules of one program, compares their outputs, and times them in turns.

use crate::programs::Program;
use anyhow::{Error, Result, anyhow, ensure};
use cargo_halide::native::{Code, Memory};
use cargo_halide::sample::Sample;
use halide_core::ir::{Argument, Schedule};
use halide_core::lower::lower;
use halide_core::schedule::auto::Scheduler;
use halide_rt::runtime::Probe;
use rayon::prelude::*;
use std::time::Instant;

/// The least seconds between two readings of the clock.
const BATCH: f64 = 5e-4;
/// Every schedule has this many turns, and the quick ones up to that many.
const TURNS: (usize, usize) = (2, 25);

/// The arguments of one call of a program.
pub struct Call<'a> {
    program: &'a Program,
    memory: Vec<Memory>,
    /// The arguments before any call, and after the first.
    before: Vec<Memory>,
    expected: Option<Vec<Memory>>,
}

pub fn compile(program: &Program, schedules: &[Schedule]) -> Vec<Result<Code>> {
    let compile = |schedule| {
        let function = lower(&program.pipeline, schedule, &program.target, "run")
            .map_err(|it| anyhow!(it.message))?;
        Code::load(function, &program.target).map_err(Error::msg)
    };
    schedules.par_iter().with_max_len(1).map(compile).collect()
}

impl<'a> Call<'a> {
    /// The call that a scheduler plans for.
    pub fn typical(program: &'a Program, scheduler: &Scheduler) -> Result<Self> {
        let mut sample = Sample::typical(&program.pipeline, scheduler);
        sample.fit(&program.pipeline).map_err(Error::msg)?;
        Call::new(program, &sample)
    }

    pub fn new(program: &'a Program, sample: &Sample) -> Result<Self> {
        let memory = Memory::of(&program.pipeline, sample).map_err(Error::msg)?;
        Ok(Call {
            program,
            before: memory.clone(),
            memory,
            expected: None,
        })
    }

    /// An error unless the code gives the outputs of the first that was checked.
    pub fn check(&mut self, code: &Code) -> Result<()> {
        let pipeline = &self.program.pipeline;
        let outputs = (0..self.memory.len())
            .filter(|&it| matches!(pipeline.arguments[it], Argument::Output(_)));
        for place in outputs.clone() {
            self.memory[place]
                .bytes
                .as_mut_slice()
                .copy_from_slice(self.before[place].bytes.as_slice());
        }
        self.run(code, 1)?;
        let expected = self.expected.get_or_insert_with(|| self.memory.clone());
        for (found, expected) in outputs.map(|it| (&self.memory[it], &expected[it])) {
            let is_right = found.contents() == expected.contents()
                || !pipeline.is_exact() && found.is_close(expected)
                || found.is_same(expected);
            ensure!(is_right, "its output differs");
        }
        Ok(())
    }

    /// The most scratch memory that a call holds.
    pub fn scratch_bytes(&mut self, code: &Code) -> Result<usize> {
        let (result, usage) = Probe::default().run(|| self.run(code, 1));
        result.map(|_| usage.peak_bytes)
    }

    fn run(&mut self, code: &Code, calls: u32) -> Result<f64> {
        let start = Instant::now();
        for _ in 0..calls {
            code.call(&self.program.name, &mut self.memory)
                .map_err(Error::msg)?;
        }
        code.finish().map_err(Error::msg)?;
        Ok(start.elapsed().as_secs_f64() / f64::from(calls))
    }

    /// The least seconds of a call of each, which gets about `seconds` in all. Noise only adds time.
    pub fn race(&mut self, codes: &[&Code], threads: usize, seconds: f64) -> Result<Vec<f64>> {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()?
            .install(|| {
                let (mut least, mut spent) = (vec![f64::MAX; codes.len()], vec![0.0; codes.len()]);
                for turn in 0..TURNS.1 {
                    for (at, code) in codes.iter().enumerate() {
                        if turn < TURNS.0 || spent[at] < seconds {
                            let calls = (BATCH / least[at]).clamp(1.0, 1000.0) as u32;
                            let time = self.run(code, calls)?;
                            (least[at], spent[at]) =
                                (least[at].min(time), spent[at] + time * f64::from(calls));
                        }
                    }
                }
                Ok(least)
            })
    }
}
