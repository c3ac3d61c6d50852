//! Steps of inference that wait for a type.
//!
//! In `let root = |v| v.sqrt(); root(2.0f32)` the method cannot be found until the call gives `v` its
//! type. So the step is put aside, its result is a fresh unknown, and it runs when `v` is bound.
//!
//! When the whole body has been seen and steps still wait, the open types are decided in this order:
//!
//! 1. Closures' parameters, later closures first, since those call the earlier ones. A step that can
//!    guess, as `v * 2.0` can, does so; otherwise the parameter is an `i32`.
//! 2. Every other step that can guess.
//! 3. Numbers take their defaults, `i32` and `f64`.

use super::types::{I32, Shape};
use super::unify::Class;
use super::{Around, Inference, Ty};
use halide_ir::Map;
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;

/// A step that gives a type.
type TypeStep<'a, 'i> = Box<dyn FnOnce(&mut Inference<'a, 'i>) -> Result<Ty> + 'a>;

/// How much of a type a step needs.
#[derive(Clone, Copy)]
pub enum Need {
    /// Its outermost level, or that it is a number.
    Head,
    /// The same, of what is behind its references.
    Pointee,
    /// Its outermost level, even of a number.
    Exact,
}

/// What a step does if its type is never decided for it.
#[derive(Clone, Copy, PartialEq)]
pub enum Otherwise {
    /// It is an error, as it is for rustc if the type is not known at once.
    Fails,
    /// It runs on the unknown type.
    Guesses,
    /// It is dropped.
    Lapses,
}

/// Its flag says that it is run without what it waited for.
type Step<'a, 'i> = Box<dyn FnOnce(&mut Inference<'a, 'i>, bool) -> Result<()> + 'a>;

struct Waiting<'a, 'i> {
    span: Span,
    unknowns: Vec<Ty>,
    otherwise: Otherwise,
    around: Around,
    step: Step<'a, 'i>,
}

#[derive(Default)]
pub struct Queue<'a, 'i> {
    /// `None` for those that have run.
    steps: Vec<Option<Waiting<'a, 'i>>>,
    /// Places in `steps`, by unknown.
    waiters: Map<usize, Vec<usize>>,
    /// How many of the unifier's changes have been acted on.
    changes_seen: usize,
    is_waking: bool,
    /// The parameters of the closures, in the order in which those end.
    pub parameters: Vec<Ty>,
    /// How many steps have had to wait where rustc could not.
    pub liberties: usize,
}

impl<'a, 'i> Inference<'a, 'i> {
    /// The type that `step` gives, now or once enough of `subject` is known.
    pub(super) fn after(
        &mut self,
        span: Span,
        subject: &Ty,
        terms: (Need, Otherwise),
        step: impl FnOnce(&mut Self) -> Result<Ty> + 'a,
    ) -> Result<Ty> {
        self.after_boxed(span, subject, terms, Box::new(step))
    }

    /// Not generic, so that rustc compiles it once and not for each of the many callers.
    fn after_boxed(
        &mut self,
        span: Span,
        subject: &Ty,
        (need, otherwise): (Need, Otherwise),
        step: TypeStep<'a, 'i>,
    ) -> Result<Ty> {
        let head = match need {
            Need::Pointee => self.unifier.pointee(subject),
            Need::Head | Need::Exact => self.unifier.head(subject),
        };
        let unknown = match (&head, need) {
            (Ty::Made(Shape::Coordinates, count), _) => self.unifier.head(&count[0]),
            (Ty::Unknown(_), Need::Exact) => head,
            _ if self.unifier.is_open(&head) => head,
            _ => return step(self),
        };
        let (result, subject) = (self.unifier.fresh(Class::Pending), subject.clone());
        let promised = result.clone();
        self.wait(span, vec![unknown], otherwise, move |this, is_forced| {
            let found = match is_forced {
                true => step(this)?,
                false => this.after_boxed(span, &subject, (need, otherwise), step)?,
            };
            this.agree(span, &found, &promised)
        });
        Ok(result)
    }

    /// Runs `step` when any of the unknowns changes.
    pub(super) fn wait(
        &mut self,
        span: Span,
        unknowns: Vec<Ty>,
        otherwise: Otherwise,
        step: impl FnOnce(&mut Self, bool) -> Result<()> + 'a,
    ) {
        if self.trials > 0 {
            return;
        }
        for unknown in &unknowns {
            if let Ty::Unknown(place) = *unknown {
                let waiters = self.queue.waiters.entry(place).or_default();
                waiters.push(self.queue.steps.len());
            }
        }
        self.queue.liberties += usize::from(otherwise == Otherwise::Fails);
        self.queue.steps.push(Some(Waiting {
            span,
            unknowns,
            otherwise,
            around: self.around.clone(),
            step: Box::new(step),
        }));
    }

    /// Runs the steps whose unknowns have changed.
    pub(super) fn wake(&mut self) -> Result<()> {
        if self.trials > 0 || std::mem::replace(&mut self.queue.is_waking, true) {
            return Ok(());
        }
        while let Some(unknown) = self.unifier.changed(self.queue.changes_seen) {
            self.queue.changes_seen += 1;
            for place in self.queue.waiters.remove(&unknown).unwrap_or_default() {
                self.resume(place, false)?;
            }
        }
        self.queue.is_waking = false;
        Ok(())
    }

    fn resume(&mut self, place: usize, is_forced: bool) -> Result<()> {
        match self.queue.steps[place].take() {
            Some(Waiting { around, step, .. }) => {
                self.surrounded(around, |this| step(this, is_forced))
            }
            None => Ok(()),
        }
    }

    fn can_guess(&self, place: usize) -> bool {
        let step = self.queue.steps[place].as_ref();
        step.is_some_and(|step| step.otherwise == Otherwise::Guesses)
    }

    /// Decides what is still open, as the head of this file says.
    pub(super) fn solve(&mut self) -> Result<()> {
        // The parameters that are the result of a waiting step, which should get its chance.
        let mut postponed = Vec::new();
        let (mut guessed, mut settled) = (0, 0);
        loop {
            self.wake()?;
            if let Some(parameter) = self.queue.parameters.pop() {
                match self.unifier.class(&parameter) {
                    Some(Class::Any) => self.decide_parameter(parameter)?,
                    Some(Class::Pending) => postponed.push(parameter),
                    _ => {}
                }
            } else if guessed < self.queue.steps.len() {
                guessed += 1;
                if self.can_guess(guessed - 1) {
                    self.resume(guessed - 1, true)?;
                }
            } else if settled < self.queue.steps.len() {
                let step = self.queue.steps[settled].as_ref();
                let unknowns = step.map_or_else(Vec::new, |step| step.unknowns.clone());
                unknowns.iter().any(|unknown| self.unifier.settle(unknown));
                settled += 1;
            } else if let Some(parameter) = postponed.pop() {
                if self.unifier.is_open(&parameter) {
                    self.unifier.unify(&parameter, &I32);
                }
            } else {
                break;
            }
        }
        let mut left = self.queue.steps.iter().flatten();
        match left.find(|step| step.otherwise != Otherwise::Lapses) {
            Some(step) => refuse!(
                step.span,
                "the type here is not known: write it where the value is defined"
            ),
            None => Ok(()),
        }
    }

    fn decide_parameter(&mut self, parameter: Ty) -> Result<()> {
        let waiters = match self.unifier.head(&parameter) {
            Ty::Unknown(unknown) => self.queue.waiters.get(&unknown),
            _ => None,
        };
        match waiters
            .into_iter()
            .flatten()
            .find(|&&place| self.can_guess(place))
        {
            Some(&place) => {
                self.queue.parameters.push(parameter);
                self.resume(place, true)
            }
            None => {
                self.unifier.unify(&parameter, &I32);
                Ok(())
            }
        }
    }
}
