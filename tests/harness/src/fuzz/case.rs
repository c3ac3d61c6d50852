//! A program with the level and the arguments to try it on.

use super::dice::Dice;
use super::{algorithm, schedule};
use crate::{Failure, Program, Setup, host_targets};
use fastrand::Rng;
use halide_core::ir::{Cpu, Target};
use std::fmt;
use std::str::FromStr;

/// Reads and prints as the program, after comments that give the level and the setups.
#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// A machine that lacks this level uses its best.
    pub level: Cpu,
    pub setups: Vec<Setup>,
    pub source: String,
}

/// Which schedules are drawn. By default they are for the CPU, and a few are automatic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::Args)]
pub struct Style {
    /// Draws GPU schedules. With a device feature they also run on the device.
    #[arg(long)]
    pub gpu: bool,
    /// Draws only schedules that are wholly or partly automatic.
    #[arg(long)]
    pub auto: bool,
    /// Draws lists and returned values for every seed that can have them.
    #[arg(long)]
    pub results: bool,
    /// Cuts each call down to random tiles, whose inputs hold exactly what is required.
    #[arg(long)]
    pub tiles: bool,
}

const SETUPS: usize = 4;
const TILES_PER_SETUP: usize = 2;
/// One seed in so many has `fast_math`. It is prime, so that those take every level in turn too.
const FAST_MATH_PERIOD: u64 = 7;
/// The same for lists and returned values.
const RESULTS_PERIOD: u64 = 11;
/// The same, among tiled cases, for values that depend on the whole output's width.
const MEASURED_PERIOD: u64 = 2;

impl Case {
    /// The program depends only on these two. Successive seeds take this machine's levels in turn.
    pub fn generate(seed: u64, style: Style) -> Case {
        let mut dice = Dice(Rng::with_seed(Rng::with_seed(seed).u64(..)));
        let mut setups: Vec<_> = (0..SETUPS).map(|_| Setup::random(&mut dice.0)).collect();
        // The first is a plain one, of the kind that fast paths are for.
        (setups[0].strided, setups[0].starved) = (false, false);
        let fast_math = seed % FAST_MATH_PERIOD == FAST_MATH_PERIOD - 1;
        // A small error in a float could add an item to a list, so the two are not drawn together.
        let has_results = !fast_math && (style.results || seed % RESULTS_PERIOD == 1);
        let measures_output = style.tiles && seed.is_multiple_of(MEASURED_PERIOD);
        let (nodes, text) = algorithm::generate(&mut dice, fast_math, has_results, measures_output);
        let mut lines = schedule::generate(&mut dice, nodes, &setups[0].outputs[0], style);
        // Left inlined, it has its other directives refused.
        if let Some(stage) = text.stand_in.filter(|_| dice.chance(70)) {
            lines.insert(0, format!("{stage}.compute_root();"));
        }
        let directives: String = lines
            .iter()
            .map(|line| format!("        {line}\n"))
            .collect();
        // The same sizes with other contents show a cache that is stale, and in another layout they reach its version.
        for (directive, interleaved) in [
            (".interleaved(", true),
            (".memoize(", false),
            ("auto()", true),
        ] {
            if directives.contains(directive) {
                setups.push(Setup {
                    interleaved,
                    seed: setups[0].seed + 1,
                    ..setups[0].clone()
                });
            }
        }
        // These are drawn last, so that they change none of the choices above.
        if style.tiles {
            let copies = setups.iter().flat_map(|setup| [setup; TILES_PER_SETUP]);
            let cut = |setup: &Setup| Setup {
                tile: Some(dice.0.u64(..10_000)),
                ..setup.clone()
            };
            setups = copies.map(cut).collect();
        }
        let source = format!(
            "{}    #[schedule]\n    {{\n{directives}    }}\n{}",
            text.before, text.after
        );
        let levels = host_targets();
        Case {
            level: levels[(seed % levels.len() as u64) as usize].cpu,
            setups,
            source,
        }
    }

    /// Half the cases are compiled as for Python, whose kernels take any layout.
    pub fn program(&self, target: &Target) -> Result<Program, Failure> {
        let mut program = Program::parse(&self.source, target)?;
        let first = self.setups.first();
        program.pipeline.kernels_take_any_layout = first.is_some_and(|it| it.seed % 2 == 1);
        Ok(program)
    }

    /// The cases of a text in which each begins with its level.
    pub fn parse_all(text: &str) -> Result<Vec<Case>, String> {
        let cases = text.split("// level: ").skip(1);
        cases
            .map(|rest| format!("// level: {rest}").parse())
            .collect()
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "// level: {}", self.level.name())?;
        self.setups
            .iter()
            .try_for_each(|setup| writeln!(f, "// setup: {setup}"))?;
        f.write_str(&self.source)
    }
}

impl FromStr for Case {
    type Err = String;

    /// With no level it is the highest, and with no setups they are [`Setup::awkward`].
    fn from_str(text: &str) -> Result<Case, String> {
        let mut case = Case {
            level: Cpu::X86V4,
            setups: Vec::new(),
            source: String::new(),
        };
        for line in text.lines() {
            if let Some(name) = line.strip_prefix("// level: ") {
                let mut levels = Cpu::ALL.into_iter();
                let level = levels.find(|level| level.name() == name.trim());
                case.level = level.ok_or_else(|| format!("`{name}` is not a CPU level"))?;
            } else if let Some(setup) = line.strip_prefix("// setup: ") {
                case.setups.push(setup.parse()?);
            } else if !line.trim().is_empty() {
                case.source.extend([line, "\n"]);
            }
        }
        if case.setups.is_empty() {
            case.setups = Setup::awkward();
        }
        Ok(case)
    }
}
