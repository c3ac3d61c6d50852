//! What is known at one place in a program.
//!
//! A pass walks the program, and tells [`Facts`] of each definition, loop and branch that it enters:
//!
//! ```text
//! let mark = facts.mark();
//! facts.range(x, 0, n - 1);       // entering `for x in 0..n`
//! facts.proves(x < n);            // true
//! facts.rewind(mark);             // leaving the loop
//! ```
//!
//! Each change pushes its inverse on a trail, which `rewind` pops. Answers are memoised, and
//! `memo.rs` says how they are kept from outliving the facts that they rest on.

use super::memo::{Clock, Memo, Table, Time};
use super::terms::Shape;
use super::{Congruence, Effort, FloatRange, IntRange, Linear};
use halide_ir::{Expr, Function, Parameter, Scalar, Var};

/// Facts about variables, which are added and taken back in stack order.
///
/// Nothing is kept about an expression that touches memory, so no store makes a fact false. An
/// answer about a vector holds in every lane.
#[derive(Clone, Default)]
pub struct Facts {
    known: Table<Known>,
    /// The values of variables, as sums of terms that are not themselves defined as sums.
    pub(super) sums: Vec<Linear>,
    pub(super) inequalities: Vec<Inequality>,
    mentions: Vec<Mention>,
    trail: Vec<Undo>,
    pub(super) clock: Clock,
    simplified: Memo<Expr>,
    pub(super) ranges: Memo<IntRange>,
    pub(super) float_ranges: Memo<FloatRange>,
    pub(super) congruences: Memo<Congruence>,
    pub(super) shapes: Memo<Shape>,
    /// How many definitions the current walk has looked through.
    open_definitions: u32,
}

/// A point to which [`Facts::rewind`] can return.
#[derive(Clone, Copy, Debug)]
pub struct Mark(usize);

/// What has been said about one expression.
#[derive(Clone, Copy)]
pub(super) struct Known {
    pub range: IntRange,
    pub float_range: FloatRange,
    pub congruence: Congruence,
    pub shape: Shape,
    /// A variable's definition.
    pub value: Option<Expr>,
    /// The place of that definition in `Facts::sums`.
    pub sum: Option<usize>,
    /// What the simplifier writes in a variable's place.
    replacement: Option<Expr>,
    /// A variable that is defined as this expression.
    name: Option<Var>,
    last_mention: Option<usize>,
}

const NOTHING: Known = Known {
    range: IntRange::ALL,
    float_range: FloatRange::ALL,
    congruence: Congruence::ANY,
    shape: Shape::LEAF,
    value: None,
    sum: None,
    replacement: None,
    name: None,
    last_mention: None,
};

/// `sum <= 0`.
#[derive(Clone)]
pub(super) struct Inequality {
    pub sum: Linear,
    /// The term that the prover would eliminate first.
    pub newest: Expr,
}

/// A link in the list of the inequalities that bound a term.
#[derive(Clone, Copy)]
struct Mention {
    inequality: usize,
    previous: Option<usize>,
}

/// How to take back one change.
#[derive(Clone)]
enum Undo {
    Known(Expr, Box<Known>),
    Sum,
    Inequality,
    Constant { inequality: usize, was: i64 },
    Mention,
    Time(Time),
}

/// A definition from loaded data is looked through only if it is no deeper than this.
const SHALLOW_DATA: u32 = 4;

/// A definition with more terms than this is not looked through.
const LONGEST_SUM: usize = 24;

/// How deep a walk looks through definitions for facts that came after them.
const OPEN_DEFINITIONS: u32 = 3;

impl Facts {
    /// What every caller guarantees of a function's parameters.
    pub fn on_entry(function: &Function) -> Facts {
        let mut facts = Facts::default();
        for parameter in &function.parameters {
            if let Parameter::Buffer { dims, .. } = parameter {
                for dim in dims {
                    if let Some(whole) = dim.whole {
                        facts.dimension(whole.min, whole.extent);
                    }
                    facts.dimension(dim.min, dim.extent);
                }
            }
        }
        facts
    }

    /// Learns that a caller's buffer has this dimension, whose min, extent and max fit in `i32`.
    pub fn dimension(&mut self, min: Var, extent: Var) {
        let (least, greatest) = (Expr::index(i32::MIN.into()), Expr::index(i32::MAX.into()));
        self.range(min, least, greatest);
        self.range(extent, Expr::index(0), greatest);
        self.learn((min.expr() + extent - 1).le(greatest), true);
    }

    /// Learns that a scalar condition holds.
    pub fn assume(&mut self, condition: Expr) {
        let condition = self.simplify(condition);
        self.learn(condition, true);
    }

    /// Learns the value of a variable. Of a value that touches memory, only constants are kept.
    pub fn define(&mut self, var: Var, value: Expr) {
        let key = var.expr();
        let mut known = *self.known(key);
        let scalar = value.scalar();
        known.shape = Shape {
            age: self.trail.len() as u32 + 1,
            ..self.shape(value)
        };
        if value.is_constant() {
            known.replacement = Some(value);
        }
        if scalar.is_float() {
            known.float_range = self.float_range(value);
        } else {
            known.range = known.range.meet(self.int_range(value));
        }
        if scalar.is_integer() {
            known.congruence = self.congruence(value);
        }
        if !value.touches_memory() && value != key {
            known.value = Some(value);
            if value.depth() > 1 {
                self.set(
                    value,
                    Known {
                        name: Some(var),
                        ..*self.known(value)
                    },
                );
            }
            let follows = scalar == Scalar::Index
                || scalar.is_integer() && (!known.shape.loaded || value.depth() <= SHALLOW_DATA);
            if let Some(sum) = follows.then(|| self.expand(value)).flatten()
                && sum.terms.len() <= LONGEST_SUM
            {
                known.range = known.range.meet(self.int_range_of_sum(&sum));
                known.sum = Some(self.sums.len());
                self.sums.push(sum);
                self.trail.push(Undo::Sum);
            }
        }
        self.bind(key, known);
    }

    /// Learns that an integer variable is in `min..=max`.
    pub fn range(&mut self, var: Var, min: Expr, max: Expr) {
        let key = var.expr();
        let mut known = *self.known(key);
        let least = self.least(min, Effort::Quick);
        let most = self.most(max, Effort::Quick);
        known.range = known.range.meet(IntRange::new(least, most));
        if !(min.is_constant() && max.is_constant()) {
            known.shape.age = self.trail.len() as u32 + 1;
        }
        self.bind(key, known);
        for (limit, sign) in [(min, -1), (max, 1)] {
            if !limit.is_constant()
                && !limit.touches_memory()
                && let Some(mut sum) = self.expand(limit).and_then(|limit| limit.times(-sign))
                && sum.add_term(key, sign).is_some()
            {
                self.add_inequality(sum, key, &[key]);
            }
        }
    }

    pub fn mark(&mut self) -> Mark {
        Mark(self.trail.len())
    }

    /// Forgets all that was learned since `mark` was made.
    pub fn rewind(&mut self, mark: Mark) {
        while self.trail.len() > mark.0 {
            match self.trail.pop() {
                Some(Undo::Known(key, was)) => self.known.insert(key, *was),
                Some(Undo::Sum) => drop(self.sums.pop()),
                Some(Undo::Inequality) => drop(self.inequalities.pop()),
                Some(Undo::Constant { inequality, was }) => {
                    self.inequalities[inequality].sum.constant = was
                }
                Some(Undo::Mention) => drop(self.mentions.pop()),
                Some(Undo::Time(earlier)) => self.clock.go_back(earlier),
                None => {}
            }
        }
    }

    /// An expression with the same value wherever the facts hold.
    pub fn simplify(&mut self, expr: Expr) -> Expr {
        crate::simplify::simplify_with(expr, self)
    }

    /// Has the simplifier write `value`, which touches no memory, in the place of `var`.
    pub(crate) fn replace(&mut self, var: Var, value: Expr) {
        let key = var.expr();
        self.bind(
            key,
            Known {
                replacement: Some(value),
                ..*self.known(key)
            },
        );
    }

    pub(crate) fn replacement(&self, var: Expr) -> Option<Expr> {
        self.known(var).replacement
    }

    /// The definition of a variable, unless it touches memory.
    pub fn definition(&self, var: Var) -> Option<Expr> {
        self.known(var.expr()).value
    }

    /// A variable whose definition is `value`.
    pub(crate) fn name_of(&self, value: Expr) -> Option<Var> {
        self.known(value).name
    }

    pub(crate) fn recall_simplified(&self, expr: Expr) -> Option<Expr> {
        self.simplified.get(expr, &self.clock)
    }

    pub(crate) fn remember_simplified(&mut self, expr: Expr, simplified: Expr) {
        self.simplified.set(expr, simplified, &self.clock);
    }

    pub(super) fn known(&self, key: Expr) -> &Known {
        match self.known.get(key) {
            Some(known) => known,
            None => &NOTHING,
        }
    }

    /// Adds to what is known of `key`.
    pub(super) fn refine(&mut self, key: Expr, change: impl FnOnce(&mut Known)) {
        let mut known = *self.known(key);
        change(&mut known);
        self.set(key, known);
        self.advance(true);
    }

    /// Records what is known of a new variable. Remembered answers are kept, unless one of them
    /// was about this variable and so could now be better.
    fn bind(&mut self, var: Expr, known: Known) {
        self.set(var, known);
        let asked = self.simplified.ever_had(var)
            || self.ranges.ever_had(var)
            || self.float_ranges.ever_had(var);
        self.advance(asked);
    }

    fn set(&mut self, key: Expr, known: Known) {
        self.trail
            .push(Undo::Known(key, Box::new(*self.known(key))));
        self.known.insert(key, known);
    }

    pub(super) fn advance(&mut self, improves_answers: bool) {
        self.trail.push(Undo::Time(self.clock.time));
        self.clock.advance(improves_answers);
    }

    /// Records `sum <= 0` as a bound on each of `bounded`, which include `newest`.
    pub(super) fn add_inequality(&mut self, sum: Linear, newest: Expr, bounded: &[Expr]) {
        let parallel = self
            .inequalities_on(newest)
            .find(|&at| self.inequalities[at].sum.terms == sum.terms);
        if let Some(inequality) = parallel {
            let was = self.inequalities[inequality].sum.constant;
            self.inequalities[inequality].sum.constant = was.max(sum.constant);
            self.trail.push(Undo::Constant { inequality, was });
            return;
        }
        let inequality = self.inequalities.len();
        self.inequalities.push(Inequality { sum, newest });
        self.trail.push(Undo::Inequality);
        for &term in bounded {
            let mut known = *self.known(term);
            let previous = known.last_mention.replace(self.mentions.len());
            self.mentions.push(Mention {
                inequality,
                previous,
            });
            self.trail.push(Undo::Mention);
            self.set(term, known);
        }
    }

    /// The places of the latest inequalities that bound `term`, latest first.
    pub(super) fn inequalities_on(&self, term: Expr) -> impl Iterator<Item = usize> {
        const MOST: usize = 32;
        std::iter::successors(self.known(term).last_mention, |&at| {
            self.mentions[at].previous
        })
        .take(MOST)
        .map(|at| self.mentions[at].inequality)
    }

    /// Runs `look` on a definition, unless the walk is already inside too many.
    pub(super) fn through_definition<T>(
        &mut self,
        look: impl FnOnce(&mut Facts) -> T,
    ) -> Option<T> {
        if self.open_definitions == OPEN_DEFINITIONS {
            return None;
        }
        self.open_definitions += 1;
        let answer = look(self);
        self.open_definitions -= 1;
        Some(answer)
    }
}
