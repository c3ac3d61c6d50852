//! Iterators whose items can be counted and skipped by arithmetic.
//!
//! `(2..9).step_by(3).map(f)` is the run `0..3` whose item at `i` is `f(2 + 3 * i)`. A loop over it
//! carries no counter, so it can be an update's, and bounds inference sees what it reads. That holds
//! only while nothing in the chain has effects, and nothing asks later where the iterator stands.

use super::adapters::{Adapter, COUNT, FUNCTION, INNER, ITEMS_IN_EACH};
use super::value::{Range, Value, size};
use super::{Evaluator, Flow, scalar, unexpected};
use halide_ir::{Expr, Scalar};
use halide_manifest::diagnostic::Span;
use std::rc::Rc;

/// More items than any loop could finish, and far enough from the limits of `Index` that sums fit.
pub const FARTHEST: i64 = halide_ir::Fold::ENDLESS;
/// A count that can be multiplied by any that a loop reaches.
const MODEST: i128 = 1 << 24;

/// One item for each `Index` in `start..end`.
#[derive(Clone)]
pub struct Run {
    pub start: Expr,
    pub end: Expr,
    pub reversed: bool,
    pub reach: Reach,
    /// A type that holds every such `Index`.
    pub scalar: Scalar,
    /// The items come from an array, so the loop is best unrolled.
    pub listed: bool,
    pub item: Rc<ItemAt>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Whole,
    /// It may go on past `end`, where no loop will get.
    Cut,
    /// It is made from `a..`, which wraps round.
    Endless,
}

/// How the ends of ranges are worked out.
#[derive(Clone, Copy, PartialEq)]
pub enum Ends {
    /// As Rust does in a release build.
    Wrapping,
    /// As an index is, for a loop whose items index a stage.
    Exact,
}

type ItemAt = dyn Fn(&mut Evaluator, Expr) -> Flow<Value>;

impl Run {
    pub fn counting(
        end: Expr,
        like: &Run,
        item: impl Fn(&mut Evaluator, Expr) -> Flow<Value> + 'static,
    ) -> Run {
        Run {
            start: Expr::index(0),
            end,
            reversed: false,
            scalar: Scalar::I64,
            item: Rc::new(item),
            ..like.clone()
        }
    }

    /// Negative for some empty runs.
    fn length(&self) -> Expr {
        self.end - self.start
    }

    /// The item that comes after `count` others.
    pub fn nth(&self, this: &mut Evaluator, count: Expr) -> Flow<Value> {
        let at = if self.reversed {
            self.end - 1 - count
        } else {
            self.start + count
        };
        let at = this.algebra.tidy(at);
        (self.item)(this, at)
    }

    pub fn skip(self, count: Expr) -> Run {
        match self.reversed {
            false => Run {
                start: self.start + count,
                ..self
            },
            true => Run {
                end: self.end - count,
                ..self
            },
        }
    }

    fn take(self, count: Expr) -> Run {
        match (self.reversed, self.reach) {
            (false, Reach::Endless) => Run {
                end: self.start + count,
                reach: Reach::Cut,
                ..self
            },
            (false, _) => Run {
                end: self.end.min(self.start + count),
                ..self
            },
            (true, _) => Run {
                start: self.start.max(self.end - count),
                ..self
            },
        }
    }
}

impl Evaluator<'_> {
    /// The items of an iterator, or with `backward` from the last to the first, if they make a run.
    pub(super) fn as_run(
        &mut self,
        span: Span,
        items: &Value,
        backward: bool,
        ends: Ends,
    ) -> Flow<Option<Run>> {
        let (adapter, parts) = match items {
            Value::Range(range) => return self.range_run(span, *range, backward, ends).map(Some),
            Value::Iter(adapter, parts) => (*adapter, parts),
            _ => return Ok(None),
        };
        let inner = |this: &mut Self, backward| this.as_run(span, &parts[INNER], backward, ends);
        let run = match adapter {
            Adapter::Listing(_) => self.listed_run(span, parts)?,
            Adapter::Rev => return inner(self, !backward),
            Adapter::Fuse if parts[COUNT].as_scalar().is_some_and(Expr::is_false) => {
                return inner(self, backward);
            }
            Adapter::Map if !items.has_effects() => {
                return Ok(inner(self, backward)?.map(|run| {
                    let (item, change) = (run.item.clone(), parts[FUNCTION].clone());
                    let item: Rc<ItemAt> = Rc::new(move |this, at| {
                        item(this, at).and_then(|item| this.call(span, &change, vec![item]))
                    });
                    Run { item, ..run }
                }));
            }
            Adapter::Zip => match (
                inner(self, false)?,
                self.as_run(span, &parts[1], false, ends)?,
            ) {
                (Some(a), Some(b)) => zip(a, b),
                _ => return Ok(None),
            },
            Adapter::Enumerate | Adapter::Skip | Adapter::Take | Adapter::StepBy => {
                let Some(run) = inner(self, false)? else {
                    return Ok(None);
                };
                match self.respaced(span, adapter, run, parts, ends)? {
                    Some(run) => run,
                    None => return Ok(None),
                }
            }
            _ => return Ok(None),
        };
        let (start, end) = (self.algebra.tidy(run.start), self.algebra.tidy(run.end));
        let is_short = self.algebra.limits(end - start).1 < i128::from(FARTHEST) / 2;
        let reach = if run.reach == Reach::Cut && is_short {
            Reach::Whole
        } else {
            run.reach
        };
        let reversed = run.reversed != backward;
        Ok((reach == Reach::Whole || !backward).then_some(Run {
            start,
            end,
            reversed,
            reach,
            ..run
        }))
    }

    fn listed_run(&mut self, span: Span, parts: &[Value]) -> Flow<Run> {
        let [
            Value::Array(items),
            Value::Scalar(front),
            Value::Scalar(back),
        ] = parts
        else {
            return unexpected(span, "an array");
        };
        let (items, has_moved) = (items.clone(), !(front.is_constant() && back.is_constant()));
        let [start, end] = [*front, *back].map(|end| {
            let end = self.algebra.tidy(end.min(size(items.len())));
            self.algebra.widen(end)
        });
        let item = move |this: &mut Evaluator, at: Expr| {
            // Bounds inference cannot tell that a position which has moved is still inside.
            let at = if has_moved {
                at.clamp(0, items.len().saturating_sub(1) as i64)
            } else {
                at
            };
            let at = this.algebra.tidy(at.cast(Scalar::U64));
            this.item_inside(span, &items, at)
        };
        Ok(Run {
            start,
            end,
            reversed: false,
            reach: Reach::Whole,
            scalar: Scalar::I64,
            listed: true,
            item: Rc::new(item),
        })
    }

    fn respaced(
        &mut self,
        span: Span,
        adapter: Adapter,
        run: Run,
        parts: &[Value],
        ends: Ends,
    ) -> Flow<Option<Run>> {
        let count = scalar(span, &parts[COUNT])?;
        let (length, most) = (run.length(), self.algebra.limits(count).1);
        let steps = self.steps_in(count, ends);
        Ok(Some(match adapter {
            Adapter::Take => run.take(steps),
            Adapter::Enumerate => Run::counting(length, &run.clone(), move |this, at| {
                let place = this.algebra.tidy(at.cast(Scalar::U64) + count);
                Ok(Value::tuple(vec![place.into(), run.nth(this, at)?]))
            }),
            Adapter::Skip if run.reach == Reach::Whole && most > MODEST => {
                run.skip(steps.min(length.max(0)))
            }
            Adapter::Skip if most <= MODEST => run.skip(steps),
            _ => {
                let step = parts
                    .get(FUNCTION)
                    .map_or(Ok(size(1)), |step| scalar(span, step))?;
                let is_modest = most.max(self.algebra.limits(step).1) <= MODEST;
                match (run.reach, &parts[INNER]) {
                    (Reach::Cut, &Value::Range(range)) => {
                        return self.counted(span, range, count, step, false).map(Some);
                    }
                    (Reach::Whole, _) => {}
                    (Reach::Endless, _) if is_modest => {}
                    _ => return Ok(None),
                }
                let (step, run) = (self.steps_in(step, ends), run.skip(steps));
                let length = match run.reach {
                    Reach::Endless => run.length(),
                    _ => (run.length() + step - 1).div_euclid(step),
                };
                Run::counting(length, &run.clone(), move |this, at| {
                    run.nth(this, at * step)
                })
            }
        }))
    }

    /// A `usize` as an `Index` from 0 to [`FARTHEST`].
    fn steps_in(&mut self, count: Expr, ends: Ends) -> Expr {
        let count = self.known(count).unwrap_or(count);
        let steps = if ends == Ends::Exact {
            self.algebra.unwrapped_index(count)
        } else {
            self.algebra.widen(count)
        };
        let ((low, high), farthest) = (self.algebra.limits(steps), Expr::index(FARTHEST));
        let steps = if high > FARTHEST.into() {
            steps.min(farthest)
        } else {
            steps
        };
        self.algebra.tidy(if low < 0 {
            steps.lt(0).select(farthest, steps)
        } else {
            steps
        })
    }

    /// How many items are left, as a `usize`, if that is known without running through them.
    pub(super) fn remaining(&mut self, span: Span, items: &Value) -> Flow<Option<Expr>> {
        if let Some(run) = self
            .as_run(span, items, false, Ends::Wrapping)?
            .filter(|run| run.reach == Reach::Whole)
        {
            return Ok(Some(
                self.algebra.tidy(run.length().max(0).cast(Scalar::U64)),
            ));
        }
        let (adapter, parts) = match self.behind(span, items.clone())? {
            Value::Range(Range { end: None, .. }) => return Ok(Some(size(usize::MAX))),
            Value::Range(range) => {
                let (has_items, last) = self.last_place(span, range)?;
                return Ok(Some(self.algebra.select(has_items, last + 1, size(0))));
            }
            Value::Either(condition, arms) => {
                let lengths = self
                    .remaining(span, &arms[0])?
                    .zip(self.remaining(span, &arms[1])?);
                return Ok(lengths.map(|(a, b)| self.algebra.select(condition, a, b)));
            }
            Value::Iter(Adapter::Listing(_), parts) => {
                return Ok(Some(
                    self.algebra
                        .tidy(scalar(span, &parts[2])? - scalar(span, &parts[1])?),
                ));
            }
            Value::Iter(Adapter::Optional, parts) => {
                let present = parts[0]
                    .content()
                    .map_or(Expr::bool(false), |(present, _)| present);
                return Ok(Some(self.algebra.tidy(present.cast(Scalar::U64))));
            }
            Value::Iter(adapter, parts) => (adapter, parts),
            _ => return Ok(None),
        };
        let Some(inner) = self.remaining(span, &parts[INNER])? else {
            return Ok(None);
        };
        let number = |place: usize| scalar(span, &parts[place]);
        let length = match adapter {
            Adapter::Map | Adapter::Inspect | Adapter::Enumerate | Adapter::Rev | Adapter::Fuse => {
                Some(inner)
            }
            Adapter::Skip => Some(inner - inner.min(number(COUNT)?)),
            Adapter::Take => Some(inner.min(number(COUNT)?)),
            Adapter::StepBy => {
                let (gap, step) = (number(COUNT)?, number(FUNCTION)?);
                Some(gap.lt(inner).select((inner - gap - 1) / step + 1, size(0)))
            }
            Adapter::Flatten => {
                let mut length = parts[ITEMS_IN_EACH].as_scalar().map(|each| inner * each);
                for (present, started) in parts[1..ITEMS_IN_EACH].iter().filter_map(Value::content)
                {
                    let own = self.remaining(span, started)?;
                    length = length
                        .zip(own)
                        .map(|(length, own)| length + present.select(own, size(0)));
                }
                length
            }
            Adapter::Peekable => Some(self.peekable_length(span, &parts, inner)?),
            Adapter::Zip => self
                .remaining(span, &parts[1])?
                .map(|other| inner.min(other)),
            Adapter::Chain => self
                .remaining(span, &parts[1])?
                .map(|other| (inner + other).max(other).max(inner)),
            _ => None,
        };
        Ok(length.map(|length| self.algebra.tidy(length)))
    }
}

fn zip(a: Run, b: Run) -> Run {
    let (length, reach) = match (a.reach, b.reach) {
        (Reach::Endless, Reach::Endless) => (a.length().max(b.length()), Reach::Endless),
        (Reach::Endless, reach) => (b.length(), reach),
        (reach, Reach::Endless) => (a.length(), reach),
        (first, second) => (a.length().min(b.length()), first.min(second)),
    };
    let like = Run {
        reach,
        listed: a.listed || b.listed,
        ..a.clone()
    };
    Run::counting(length, &like, move |this, at| {
        Ok(Value::tuple(vec![a.nth(this, at)?, b.nth(this, at)?]))
    })
}
