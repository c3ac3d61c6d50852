//! Ranges and iterators. Whatever consumes one is a loop over a hidden variable.

use super::calls::Call;
use super::loops::{Purpose, Sink};
use super::value::{Range, Value};
use super::{Evaluator, Flow, scalar, unexpected};
use halide_ir::numerics::{self, Operator};
use halide_ir::{Expr, Scalar};
use halide_manifest::diagnostic::Span;
use halide_manifest::refuse;
use std::rc::Rc;

#[derive(Clone)]
pub enum Iter {
    Run(Run),
    Maybe(Expr, Rc<Value>),
    Map(Rc<Iter>, Value),
    Filter(Rc<Iter>, Value),
    TakeWhile(Rc<Iter>, Value),
    /// With whether each item is run through backwards.
    Flatten(Rc<Iter>, bool),
    Chain(Rc<Iter>, Rc<Iter>),
}

/// One item for each `Index` in `start..end`.
#[derive(Clone)]
pub struct Run {
    pub start: Expr,
    pub end: Expr,
    pub reversed: bool,
    /// A type that holds every such `Index`.
    pub scalar: Scalar,
    /// The items come from an array, so the loop is best unrolled.
    pub listed: bool,
    pub item: Rc<ItemAt>,
}

type ItemAt = dyn Fn(&mut Evaluator, Expr) -> Flow<Value>;

impl Iter {
    pub fn listing(span: Span, array: Value) -> Iter {
        let end = Expr::index(array.parts().map_or(0, |items| items.len() as i64));
        Iter::Run(Run::counting(
            end,
            true,
            Rc::new(move |this, at| this.item(span, &array, at)),
        ))
    }
}

impl Run {
    fn counting(end: Expr, listed: bool, item: Rc<ItemAt>) -> Run {
        Run {
            start: Expr::index(0),
            end,
            reversed: false,
            scalar: Scalar::I64,
            listed,
            item,
        }
    }

    /// Negative for some empty runs.
    fn length(&self) -> Expr {
        self.end - self.start
    }

    /// The item that comes after `count` others.
    fn nth(&self, this: &mut Evaluator, count: Expr) -> Flow<Value> {
        let at = this.algebra.tidy(if self.reversed {
            self.end - 1 - count
        } else {
            self.start + count
        });
        (self.item)(this, at)
    }
}

impl Evaluator<'_> {
    pub(super) fn iterator(&mut self, span: Span, items: &Value) -> Flow<Rc<Iter>> {
        Ok(Rc::new(match items {
            Value::Iter(iter) => return Ok(iter.clone()),
            Value::Array(_) => Iter::listing(span, items.clone()),
            Value::Maybe(present, content) => Iter::Maybe(*present, content.clone()),
            Value::Range(range) => {
                let (start, end, scalar) = self.ends(span, *range)?;
                let item: Rc<ItemAt> =
                    Rc::new(move |this, at| Ok(this.algebra.tidy(at.cast(scalar)).into()));
                Iter::Run(Run {
                    start,
                    end,
                    reversed: false,
                    scalar,
                    listed: false,
                    item,
                })
            }
            Value::Reference(place) => {
                let length = self
                    .load(span, place)?
                    .parts()
                    .map_or(0, |items| items.len());
                let items = items.clone();
                Iter::Run(Run::counting(
                    Expr::index(length as i64),
                    true,
                    Rc::new(move |this, at| this.item(span, &items, at)),
                ))
            }
            Value::Domain(_) => refuse!(
                span,
                "`domain()` stands alone after `for … in`: put other loops and conditions inside"
            ),
            _ => return unexpected(span, "a range, an array or an iterator"),
        }))
    }

    /// A range of integers as `start..end`, two `Index`es, and the type of its items.
    pub(super) fn ends(&mut self, span: Span, range: Range) -> Flow<(Expr, Expr, Scalar)> {
        let Some(start) = range.start.filter(|start| start.scalar().is_integer()) else {
            return unexpected(span, "a range of integers that has a start");
        };
        // Far enough from the limits of `Index` that lengths and sums fit.
        const FARTHEST: i128 = 1 << 61;
        let scalar = start.scalar();
        let [start, end] = [
            start,
            range.end.unwrap_or(Expr::int(scalar, scalar.limits().1)),
        ]
        .map(|end| match self.known(end).and_then(Expr::as_int) {
            Some(constant) => Expr::index(constant.clamp(-FARTHEST, FARTHEST) as i64),
            None => self.algebra.index(end),
        });
        Ok((
            start,
            self.algebra.tidy(end + i64::from(range.inclusive)),
            scalar,
        ))
    }

    /// Passes each item to `sink`.
    pub(super) fn drive(&mut self, iter: &Iter, purpose: Purpose, sink: Sink) -> Flow<()> {
        let span = purpose.span;
        match iter {
            Iter::Run(run) => self.run(run, purpose, sink),
            Iter::Maybe(present, content) => {
                self.when(span, *present, &mut |this| sink(this, (**content).clone()))
            }
            Iter::Map(inner, function) => self.drive(inner, purpose, &mut |this, item| {
                let mapped = this.call(span, function, vec![item])?;
                sink(this, mapped)
            }),
            Iter::Filter(inner, predicate) => self.drive(inner, purpose, &mut |this, item| {
                let kept = this.test(span, predicate, &item)?;
                this.when(span, kept, &mut |this| sink(this, item.clone()))
            }),
            Iter::TakeWhile(inner, predicate) => {
                let going = self.state.cell(Expr::bool(true).into());
                self.drive(inner, purpose, &mut |this, item| {
                    this.when(span, scalar(span, &going.get())?, &mut |this| {
                        let kept = this.test(span, predicate, &item)?;
                        this.state.replace(&going, kept.into());
                        this.when(span, kept, &mut |this| sink(this, item.clone()))
                    })
                })
            }
            Iter::Flatten(inner, reversed) => self.drive(inner, purpose, &mut |this, items| {
                let items = this.iterator(span, &items)?;
                let items = if *reversed {
                    this.reversed(span, &items)?
                } else {
                    items
                };
                this.drive(&items, purpose, sink)
            }),
            Iter::Chain(first, second) => self
                .drive(first, purpose, sink)
                .and_then(|()| self.drive(second, purpose, sink)),
        }
    }

    pub(super) fn when(
        &mut self,
        span: Span,
        condition: Expr,
        work: &mut dyn FnMut(&mut Self) -> Flow<()>,
    ) -> Flow<()> {
        self.branch(span, condition, &mut |this, holds| {
            if holds { work(this) } else { Ok(()) }.map(|()| Value::unit())
        })
        .map(drop)
    }

    pub(super) fn collect(&mut self, span: Span, items: &Value) -> Flow<Vec<Value>> {
        let (iter, tests, mut collected) = (
            self.iterator(span, items)?,
            self.state.tests().len(),
            Vec::new(),
        );
        self.drive(&iter, Purpose { unrolls: true, ..Purpose::values(span) }, &mut |this, item| {
            if this.state.tests().len() > tests {
                refuse!(span, "the number of items here is known only at run time: filter last, just before `sum` or `fold`");
            }
            collected.push(this.bounded(span, item)?);
            Ok(())
        })?;
        Ok(collected)
    }

    /// The items in a form that can be counted and skipped.
    fn as_run(&mut self, span: Span, items: &Value) -> Flow<Run> {
        match &*self.iterator(span, items)? {
            Iter::Run(run) => Ok(run.clone()),
            _ => self
                .collect(span, items)
                .and_then(|items| self.as_run(span, &Value::array(items))),
        }
    }

    fn reversed(&mut self, span: Span, iter: &Rc<Iter>) -> Flow<Rc<Iter>> {
        Ok(Rc::new(match &**iter {
            Iter::Map(inner, function) => Iter::Map(self.reversed(span, inner)?, function.clone()),
            Iter::Filter(inner, predicate) => {
                Iter::Filter(self.reversed(span, inner)?, predicate.clone())
            }
            Iter::Flatten(inner, reversed) => Iter::Flatten(self.reversed(span, inner)?, !reversed),
            Iter::Chain(first, second) => {
                Iter::Chain(self.reversed(span, second)?, self.reversed(span, first)?)
            }
            Iter::Maybe(..) => return Ok(iter.clone()),
            _ => self.as_run(span, &Value::Iter(iter.clone())).map(|run| {
                Iter::Run(Run {
                    reversed: !run.reversed,
                    ..run
                })
            })?,
        }))
    }

    pub(super) fn zip(&mut self, span: Span, a: &Value, b: &Value) -> Flow<Value> {
        let (a, b) = (self.as_run(span, a)?, self.as_run(span, b)?);
        let (length, listed) = (
            self.algebra.tidy(a.length().min(b.length())),
            a.listed || b.listed,
        );
        let item: Rc<ItemAt> =
            Rc::new(move |this, at| Ok(Value::tuple(vec![a.nth(this, at)?, b.nth(this, at)?])));
        Ok(Value::Iter(Rc::new(Iter::Run(Run::counting(
            length, listed, item,
        )))))
    }

    pub(super) fn iterator_method(&mut self, call: &Call, items: &Value) -> Flow<Value> {
        let span = call.span;
        if let ("contains", Value::Range(range), [value]) = (call.name, items, call.arguments) {
            return self.contains(span, *range, value).map(Value::from);
        }
        let iter = self.iterator(span, items)?;
        let mapped = |function: &Value| match (&*iter, function.clone()) {
            (Iter::Run(run), function) => {
                let inner = run.item.clone();
                let item: Rc<ItemAt> = Rc::new(move |this, at| {
                    inner(this, at).and_then(|item| this.call(span, &function, vec![item]))
                });
                Iter::Run(Run {
                    item,
                    ..run.clone()
                })
            }
            (_, function) => Iter::Map(iter.clone(), function),
        };
        Ok(Value::Iter(Rc::new(match (call.name, call.arguments) {
            ("copied" | "cloned" | "into_iter", _) => return Ok(Value::Iter(iter)),
            ("rev", _) => return self.reversed(span, &iter).map(Value::Iter),
            ("zip", [other]) => return self.zip(span, items, other),
            ("map", [function]) => mapped(function),
            ("flat_map" | "filter_map", [function]) => {
                Iter::Flatten(Rc::new(mapped(function)), false)
            }
            ("flatten", _) => Iter::Flatten(iter, false),
            ("filter", [predicate]) => Iter::Filter(iter, predicate.clone()),
            ("take_while", [predicate]) => Iter::TakeWhile(iter, predicate.clone()),
            ("chain", [other]) => Iter::Chain(iter, self.iterator(span, other)?),
            ("enumerate" | "skip" | "take" | "step_by", _) => Iter::Run(
                self.as_run(span, items)
                    .and_then(|run| self.respace(call, run))?,
            ),
            _ => return self.consume(call, items, &iter),
        })))
    }

    fn respace(&mut self, call: &Call, run: Run) -> Flow<Run> {
        let (length, listed) = (run.length(), run.listed);
        let count = call
            .arguments
            .first()
            .map(|count| scalar(call.span, count))
            .transpose()?
            .map(|count| self.position(count));
        let mut spaced = match (call.name, count, run.reversed) {
            ("skip", Some(count), false) => Run {
                start: run.start + count,
                ..run
            },
            ("skip", Some(count), true) => Run {
                end: run.end - count,
                ..run
            },
            ("take", Some(count), false) => Run {
                end: run.end.min(run.start + count),
                ..run
            },
            ("take", Some(count), true) => Run {
                start: run.start.max(run.end - count),
                ..run
            },
            (_, Some(step), _) if step.as_int() == Some(0) => {
                refuse!(call.span, "the step cannot be 0")
            }
            (_, Some(step), _) => Run::counting(
                (length + step - 1).div_euclid(step),
                listed,
                Rc::new(move |this, at| run.nth(this, at * step)),
            ),
            (_, None, _) => {
                let item: Rc<ItemAt> = Rc::new(move |this, at| {
                    Ok(Value::tuple(vec![
                        this.algebra.tidy(at.cast(Scalar::U64)).into(),
                        run.nth(this, at)?,
                    ]))
                });
                Run::counting(length, listed, item)
            }
        };
        (spaced.start, spaced.end) = (
            self.algebra.tidy(spaced.start),
            self.algebra.tidy(spaced.end),
        );
        Ok(spaced)
    }

    fn accumulate(
        &mut self,
        span: Span,
        iter: &Iter,
        initial: Value,
        step: &mut dyn FnMut(&mut Evaluator, Value, Value) -> Flow<Value>,
    ) -> Flow<Value> {
        let total = self.state.cell(initial);
        self.drive(iter, Purpose::values(span), &mut |this, item| {
            let item = this.dereference(span, item)?;
            let next = step(this, total.get(), item)?;
            this.state.replace(&total, next);
            Ok(())
        })?;
        Ok(total.get())
    }

    /// Combines each item with those before it, if there are any.
    fn reduce(
        &mut self,
        span: Span,
        iter: &Iter,
        combine: &mut dyn FnMut(&mut Evaluator, Value, Value) -> Flow<Value>,
    ) -> Flow<Value> {
        self.accumulate(span, iter, Value::none(), &mut |this, so_far, item| {
            let Value::Maybe(started, so_far) = so_far else {
                return unexpected(span, "an `Option`");
            };
            let mut arm = |this: &mut Evaluator, started| {
                if started {
                    combine(this, (*so_far).clone(), item.clone())
                } else {
                    Ok(item.clone())
                }
            };
            this.branch(span, started, &mut arm).map(Value::some)
        })
    }

    fn consume(&mut self, call: &Call, items: &Value, iter: &Iter) -> Flow<Value> {
        let span = call.span;
        let mut total =
            |operator, initial: Expr, term: &dyn Fn(&mut Evaluator, Value) -> Flow<Value>| {
                self.accumulate(span, iter, initial.into(), &mut |this, so_far, item| {
                    let term = term(this, item)?;
                    this.binary(span, operator, &so_far, &term).map(Value::from)
                })
            };
        match (call.name, call.arguments, call.result.scalar()) {
            ("sum", _, Some(ty)) if ty.is_integer() => {
                total(Operator::Add, Expr::zero(ty), &|_, item| Ok(item))
            }
            ("product", _, Some(ty)) if ty.is_integer() => {
                total(Operator::Mul, Expr::int(ty, 1), &|_, item| Ok(item))
            }
            ("sum", _, Some(ty)) if ty != Scalar::Bool => {
                total(Operator::Add, numerics::literal(ty, -0.0), &|_, item| {
                    Ok(item)
                })
            }
            ("product", _, Some(ty)) if ty != Scalar::Bool => {
                total(Operator::Mul, numerics::literal(ty, 1.0), &|_, item| {
                    Ok(item)
                })
            }
            ("sum" | "product", ..) => {
                refuse!(span, "`{}` applies to numbers: use `fold`", call.name)
            }
            ("any", [test], _) => total(Operator::Or, Expr::bool(false), &|this, item| {
                this.call(span, test, vec![item])
            }),
            ("all", [test], _) => total(Operator::And, Expr::bool(true), &|this, item| {
                this.call(span, test, vec![item])
            }),
            ("count" | "len" | "is_empty", ..) => {
                let count = match iter {
                    Iter::Run(run) => self.algebra.tidy(run.length().max(0).cast(Scalar::U64)),
                    _ => scalar(
                        span,
                        &total(Operator::Add, Expr::zero(Scalar::U64), &|_, _| {
                            Ok(Value::size(1))
                        })?,
                    )?,
                };
                Ok(if call.name == "is_empty" {
                    self.algebra.tidy(count.equals(0))
                } else {
                    count
                }
                .into())
            }
            ("fold", [initial, step], _) => {
                self.accumulate(span, iter, initial.clone(), &mut |this, so_far, item| {
                    this.call(span, step, vec![so_far, item])
                })
            }
            ("for_each", [work], _) => {
                self.drive(iter, Purpose::values(span), &mut |this, item| {
                    this.call(span, work, vec![item]).map(drop)
                })?;
                Ok(Value::unit())
            }
            ("collect", ..) => self
                .collect(span, items)
                .and_then(|items| self.bounded(span, Value::array(items))),
            _ => self.search(call, iter),
        }
    }

    /// The methods that give an `Option`.
    fn search(&mut self, call: &Call, iter: &Iter) -> Flow<Value> {
        let span = call.span;
        let content = |found: &Value, field: usize| match found {
            Value::Maybe(present, pair) => Value::Maybe(
                *present,
                Rc::new(
                    pair.parts()
                        .map_or(Value::Unset, |pair| pair[field].clone()),
                ),
            ),
            _ => Value::none(),
        };
        match (call.name, call.arguments) {
            ("reduce", [combine]) => self.reduce(span, iter, &mut |this, a, b| {
                this.call(span, combine, vec![a, b])
            }),
            ("last", _) => self.reduce(span, iter, &mut |_, _, item| Ok(item)),
            ("min" | "max", _) => {
                let Some(ty) = call
                    .result
                    .parts()
                    .first()
                    .and_then(|ty| ty.scalar())
                    .filter(|ty| ty.is_integer() || *ty == Scalar::Bool)
                else {
                    refuse!(
                        span,
                        "`{0}` applies to integers: for floats write `fold(…, f32::{0})`",
                        call.name
                    );
                };
                let identity = Expr::int(
                    ty,
                    if call.name == "min" {
                        ty.limits().1
                    } else {
                        ty.limits().0
                    },
                );
                self.accumulate(
                    span,
                    iter,
                    Value::Maybe(Expr::bool(false), Rc::new(identity.into())),
                    &mut |this, so_far, item| match so_far {
                        Value::Maybe(started, so_far) if !started.is_false() => this
                            .numeric_method(span, call.name, &[(*so_far).clone(), item])
                            .map(Value::some),
                        _ => Ok(Value::some(item)),
                    },
                )
            }
            ("min_by_key" | "max_by_key", [key]) => {
                // Among equals, Rust takes the first least and the last greatest.
                let replaces = if call.name == "min_by_key" {
                    Operator::Lt
                } else {
                    Operator::Ge
                };
                let best =
                    self.accumulate(span, iter, Value::none(), &mut |this, best, item| {
                        let own = this.call(span, key, vec![item.clone()])?;
                        let better = match content(&best, 0) {
                            Value::Maybe(started, least) if !started.is_false() => this
                                .binary(span, replaces, &own, &least)
                                .map(|better| this.algebra.tidy(!started | better))?,
                            _ => Expr::bool(true),
                        };
                        this.choose(
                            span,
                            better,
                            &Value::some(Value::tuple(vec![own, item])),
                            &best,
                        )
                    })?;
                Ok(content(&best, 1))
            }
            ("find" | "position", [predicate]) => {
                let seen = self.state.cell(Value::size(0));
                self.accumulate(span, iter, Value::none(), &mut |this, found, item| {
                    let (Value::Maybe(done, _), mut wanted) = (&found, item.clone()) else {
                        return unexpected(span, "an `Option`");
                    };
                    if call.name == "position" {
                        let next =
                            this.binary(span, Operator::Add, &seen.get(), &Value::size(1))?;
                        wanted = this.state.replace(&seen, next.into());
                    }
                    let here = Value::Maybe(this.test(span, predicate, &item)?, Rc::new(wanted));
                    this.choose(span, *done, &found, &here)
                })
            }
            _ => call.unknown(),
        }
    }
}
