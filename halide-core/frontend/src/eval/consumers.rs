//! The methods of iterators. Each one that consumes is a loop over a hidden variable.

use super::adapters::{Adapter, Drive};
use super::compare::Orders;
use super::failures::{Cause, CauseKind};
use super::loops::Purpose;
use super::state::Cell;
use super::value::{Value, size};
use super::{Evaluator, Flow, scalar, unexpected};
use crate::infer::{Meaning, Ty};
use halide_ir::numerics::{self, Operator};
use halide_ir::{Expr, Scalar};
use halide_manifest::diagnostic::Span;
use halide_manifest::refuse;
use std::rc::Rc;

/// From the value so far and an item to the next value.
type Step<'a> = &'a mut dyn FnMut(&mut Evaluator, Value, Value) -> Flow<Value>;

impl Evaluator<'_> {
    /// `generics` are the iterator's type, and then the method's own.
    pub(super) fn iterator_method(
        &mut self,
        span: Span,
        name: &str,
        generics: &[Ty],
        mut arguments: Vec<Value>,
    ) -> Flow<Value> {
        let items = self.iterator(span, arguments.remove(0))?;
        let (given, unset) = (
            arguments.first().cloned().unwrap_or(Value::Unset),
            Value::from(Expr::bool(false)),
        );
        let fused = |items| Value::adapted(Adapter::Fuse, [items, Expr::bool(false).into()]);
        let flat = |items, each: &Ty| {
            let length = match each.pointee().parts() {
                &[_, Ty::Count(length)] if each.pointee().element().is_some() => {
                    Value::size(length as usize)
                }
                _ => Value::Unset,
            };
            Value::adapted(
                Adapter::Flatten,
                [items, Value::none(), Value::none(), length],
            )
        };
        let calling =
            |adapter| Value::adapted(adapter, [items.clone(), unset.clone(), given.clone()]);
        Ok(match name {
            "copied" => items,
            "cloned" => match item_type(&generics[0]).as_reference() {
                Some((_, ty)) if self.has_own_code(ty) => {
                    let clone = Meaning::Function(
                        self.index.known_method("Clone", "clone"),
                        vec![ty.clone()],
                    );
                    Value::adapted(
                        Adapter::Map,
                        [items, unset, self.function_value(clone, Ty::unit())],
                    )
                }
                _ => items,
            },
            "map" => calling(Adapter::Map),
            "inspect" => calling(Adapter::Inspect),
            "filter" => calling(Adapter::Filter),
            "map_while" => calling(Adapter::MapWhile),
            "take_while" => calling(Adapter::TakeWhile),
            "skip_while" => calling(Adapter::SkipWhile),
            "filter_map" => flat(calling(Adapter::Map), &Ty::unit()),
            "flat_map" => flat(
                fused(self.of_iterators(calling(Adapter::Map), &generics[1])),
                &generics[1],
            ),
            "flatten" => {
                let each = item_type(&generics[0]);
                flat(fused(self.of_iterators(items, each)), each)
            }
            "fuse" => fused(items),
            "rev" => Value::adapted(Adapter::Rev, [items]),
            "enumerate" => Value::adapted(Adapter::Enumerate, [items, Value::size(0)]),
            "skip" => Value::adapted(Adapter::Skip, [items, given]),
            "take" => Value::adapted(Adapter::Take, [items, given]),
            "step_by" if given.as_scalar() == Some(size(0)) => {
                refuse!(span, "the step cannot be 0")
            }
            "step_by" => {
                let cause = Cause::saying(span, CauseKind::Other, "assertion failed: step != 0");
                self.fail_if(super::scalar(span, &given)?.equals(0), cause)?;
                Value::adapted(Adapter::StepBy, [items, Value::size(0), given])
            }
            "zip" => Value::adapted(
                Adapter::Zip,
                [items, self.iterator_of(span, given, &generics[1])?],
            ),
            "chain" => Value::adapted(
                Adapter::Chain,
                [fused(items), self.iterator_of(span, given, &generics[1])?],
            ),
            "sum" | "product" | "collect" if Self::is_gathered_by_impl(name, generics) => {
                let method = match name {
                    "sum" => ("Sum", name),
                    "product" => ("Product", name),
                    _ => ("FromIterator", "from_iter"),
                };
                let item = item_type(&generics[0]).clone();
                let types = [generics[1].clone(), item, generics[0].clone()];
                self.call_trait(span, method, &types, vec![items])?
            }
            _ => {
                // A function is always the last argument.
                let function = arguments.pop().map(|last| self.kept(last));
                arguments.extend(function);
                self.consume(span, name, generics, items, &arguments)?
            }
        })
    }

    /// Whether `sum`, `product` or `collect` leads to an `impl`.
    fn is_gathered_by_impl(name: &str, generics: &[Ty]) -> bool {
        let is_record = |ty: &Ty| ty.pointee().record().is_some();
        is_record(&generics[1]) || name != "collect" && is_record(item_type(&generics[0]))
    }

    fn consume(
        &mut self,
        span: Span,
        name: &str,
        generics: &[Ty],
        items: Value,
        arguments: &[Value],
    ) -> Flow<Value> {
        let drive = Drive::new(Purpose::values(span));
        let backward = Drive {
            backward: true,
            ..drive.clone()
        };
        match (name, arguments) {
            ("len", []) => self.length_of(span, &items.into()).map(Value::from),
            ("count", []) => match self
                .remaining(span, &items)?
                .filter(|_| !items.has_effects())
            {
                Some(length) => Ok(length.into()),
                None => self.accumulate(items, &drive, Value::size(0), &mut |this, count, _| {
                    this.binary(span, Operator::Add, &count, &Value::size(1))
                        .map(Value::from)
                }),
            },
            ("next" | "next_back" | "nth" | "nth_back", _) => {
                if name == "nth_back" {
                    self.drain_empty_take(&items, &backward)?;
                }
                let items = if name.ends_with("_back") {
                    Value::adapted(Adapter::Rev, [items])
                } else {
                    items
                };
                let items = arguments.iter().fold(items, |items, count| {
                    Value::adapted(Adapter::Skip, [items, count.clone()])
                });
                let place = self.temporary(items);
                self.pull(&place, &drive)
            }
            ("sum" | "product", []) => {
                let (operator, integer, float) = if name == "sum" {
                    (Operator::Add, 0, -0.0)
                } else {
                    (Operator::Mul, 1, 1.0)
                };
                let initial = match generics[1].scalar() {
                    Some(ty) if ty.is_integer() => Expr::int(ty, integer),
                    Some(ty) if ty != Scalar::Bool => numerics::literal(ty, float),
                    _ => refuse!(span, "`{name}` applies to numbers: use `fold`"),
                };
                self.accumulate(items, &drive, initial.into(), &mut |this, total, item| {
                    this.binary(span, operator, &total, &item).map(Value::from)
                })
            }
            ("fold", [initial, step]) => {
                self.accumulate(items, &drive, initial.clone(), &mut |this, so_far, item| {
                    this.call(span, step, vec![so_far, item])
                })
            }
            ("reduce", [combine]) => self.reduce(items, &drive, &mut |this, a, b| {
                this.call(span, combine, vec![a, b])
            }),
            ("min" | "max", []) => self.extreme(name, items, item_type(&generics[0]), &drive),
            ("min_by_key" | "max_by_key", [key]) => {
                self.extreme_by_key(name == "min_by_key", items, (key, &generics[1]), &drive)
            }
            ("collect", []) => self.collect_vec(span, items, item_type(&generics[0])),
            ("any" | "all", [test]) => {
                // The flag that ends the search is its whole state, so the loop is a plain reduction.
                let (is_decided, drive) = self.searching(&items, test, &drive);
                let turned = |value: Expr| if name == "all" { !value } else { value };
                self.drive(items, &drive, &mut |this, item| {
                    let decides = turned(scalar(span, &this.call(span, test, vec![item])?)?);
                    this.set(&is_decided, scalar(span, &is_decided.get())?.or(decides));
                    Ok(())
                })?;
                let result = turned(scalar(span, &is_decided.get())?);
                Ok(self.built(span, result)?.into())
            }
            ("find" | "rfind" | "find_map", [test]) => self.find(
                items,
                test,
                if name == "rfind" { &backward } else { &drive },
                &mut |_, item| Ok(item),
            ),
            ("position" | "rposition", [test]) => {
                let (first, step, drive) = match name {
                    "position" => (size(0), size(1), &drive),
                    _ => (
                        self.length_of(span, &items.clone().into())? - 1,
                        size(usize::MAX),
                        &backward,
                    ),
                };
                let next = self.flag(first);
                self.find(items, test, drive, &mut |this, _| {
                    let at = scalar(span, &next.get())?;
                    this.set(&next, at + step);
                    Ok(at.into())
                })
            }
            _ => refuse!(span, "in a pipeline, this has no method `{name}`"),
        }
    }

    pub(super) fn collect(&mut self, span: Span, items: Value) -> Flow<Vec<Value>> {
        let (tests, mut collected) = (self.state.tests().len(), Vec::new());
        let mut drive = Drive::new(Purpose {
            unrolls: true,
            ..Purpose::values(span)
        });
        // A `Vec` folds only an iterator whose length it trusts.
        if !self.has_trusted_length(span, &items)? {
            drive = drive.pulling_first(&Value::size(1).into());
        }
        self.drive(items, &drive, &mut |this, item| {
            if this.state.tests().len() > tests {
                refuse!(span, "the number of items here is known only at run time: return the `Vec` from the pipeline, or use `sum`, `fold` or `for`");
            }
            collected.push(this.bounded(span, item)?);
            Ok(())
        })?;
        Ok(collected)
    }

    fn accumulate(
        &mut self,
        items: Value,
        drive: &Drive,
        initial: Value,
        step: Step,
    ) -> Flow<Value> {
        let total = self.state.cell(initial);
        self.drive(items, drive, &mut |this, item| {
            let next = step(this, total.get(), item)?;
            this.state.replace(&total, next);
            Ok(())
        })?;
        Ok(total.get())
    }

    /// The same, where Rust starts from the first item.
    fn accumulate_from_first(
        &mut self,
        items: Value,
        drive: &Drive,
        initial: Value,
        step: Step,
    ) -> Flow<Value> {
        let (left, is_seen) = (self.temporary(Value::size(1)), items.has_effects());
        self.accumulate(
            items,
            &drive.pulling_first(&left),
            initial,
            &mut |this, so_far, item| {
                if is_seen {
                    this.store(drive.purpose.span, &left, Value::size(0))?;
                }
                step(this, so_far, item)
            },
        )
    }

    /// A flag for the result's being decided, and a drive that it stops. If nothing has effects, the
    /// items after that may be looked at too, which spares each pass a condition.
    fn searching<'a>(
        &mut self,
        items: &Value,
        test: &Value,
        drive: &Drive<'a>,
    ) -> (Rc<Cell>, Drive<'a>) {
        let (is_decided, mut drive) = (self.flag(Expr::bool(false)), drive.clone());
        if items.has_effects() || test.has_effects() {
            &mut drive.stops.binding
        } else {
            &mut drive.stops.hints
        }
        .push(is_decided.clone());
        (is_decided, drive)
    }

    /// The first item that passes a test, as `wanted` gives it, or the first `Some` that the test gives.
    fn find(
        &mut self,
        items: Value,
        test: &Value,
        drive: &Drive,
        wanted: &mut dyn FnMut(&mut Evaluator, Value) -> Flow<Value>,
    ) -> Flow<Value> {
        let span = drive.purpose.span;
        let is_found = |found: &Value| {
            found
                .content()
                .map_or(Expr::bool(false), |(present, _)| present)
        };
        let (is_decided, drive) = self.searching(&items, test, drive);
        self.accumulate(items, &drive, Value::none(), &mut |this, found, item| {
            let own = wanted(this, item.clone())?;
            let here = match this.call(span, test, vec![item])? {
                Value::Scalar(passes) => Value::maybe(passes, own),
                option => option,
            };
            let next = this.choose(span, is_found(&found), &found, &here)?;
            this.set(&is_decided, is_found(&next));
            Ok(next)
        })
    }

    /// Combines each item with those before it, if there are any.
    fn reduce(&mut self, items: Value, drive: &Drive, combine: Step) -> Flow<Value> {
        self.accumulate_from_first(items, drive, Value::none(), &mut |this, so_far, item| {
            let Some((has_started, so_far)) = so_far.content() else {
                return Ok(Value::some(item));
            };
            let mut arm = |this: &mut Evaluator, has_started| match has_started {
                true => combine(this, so_far.clone(), item.clone()),
                false => Ok(item.clone()),
            };
            this.branch(drive.purpose.span, has_started, &mut arm)
                .map(Value::some)
        })
    }

    /// `min` or `max`. Among equals, Rust takes the first least and the last greatest.
    fn extreme(&mut self, name: &str, items: Value, ty: &Ty, drive: &Drive) -> Flow<Value> {
        let (span, is_min) = (drive.purpose.span, name == "min");
        let integer = ty
            .pointee()
            .scalar()
            .filter(|it| it.is_integer() && !items.has_effects());
        let Some(integer) = integer else {
            if ty
                .pointee()
                .scalar()
                .is_some_and(|it| it.is_float() || it.is_half())
            {
                refuse!(
                    span,
                    "`{name}` applies to integers: for floats write `fold(…, f32::{name})`"
                );
            }
            return self.reduce(items, drive, &mut |this, best, item| {
                let is_less = this
                    .order(
                        span,
                        (item.clone(), ty),
                        (best.clone(), ty),
                        Orders::Totally,
                    )?
                    .less;
                if is_min {
                    this.choose(span, is_less, &item, &best)
                } else {
                    this.choose(span, is_less, &best, &item)
                }
            });
        };
        let (least, greatest) = integer.limits();
        let identity = Expr::int(integer, if is_min { greatest } else { least });
        self.accumulate(
            items,
            drive,
            Value::maybe(Expr::bool(false), identity.into()),
            &mut |this, best, item| match best.content() {
                Some((_, best)) => this
                    .numeric_method(span, name, &[best.clone(), item])
                    .map(Value::some),
                None => Ok(Value::some(item)),
            },
        )
    }

    fn extreme_by_key(
        &mut self,
        is_min: bool,
        items: Value,
        (key, ty): (&Value, &Ty),
        drive: &Drive,
    ) -> Flow<Value> {
        let span = drive.purpose.span;
        let field = |pair: &Value, place: usize| match pair.parts() {
            Some(pair) => Ok(pair[place].clone()),
            None => unexpected(span, "a key and an item"),
        };
        let best =
            self.accumulate_from_first(items, drive, Value::none(), &mut |this, best, item| {
                let own = this.call(span, key, vec![item.clone()])?;
                let mut is_better = Expr::bool(true);
                if let Some((has_started, pair)) = best.content() {
                    let is_less = this
                        .order(
                            span,
                            (own.clone(), ty),
                            (field(pair, 0)?, ty),
                            Orders::Totally,
                        )?
                        .less;
                    is_better = this
                        .algebra
                        .tidy(!has_started | if is_min { is_less } else { !is_less });
                }
                this.choose(
                    span,
                    is_better,
                    &Value::some(Value::tuple(vec![own, item])),
                    &best,
                )
            })?;
        best.content().map_or(Ok(Value::none()), |(present, pair)| {
            Ok(Value::maybe(present, field(pair, 1)?))
        })
    }
}

/// Each iterator's type has that of its items as its one part.
fn item_type(items: &Ty) -> &Ty {
    items.pointee().parts().first().unwrap_or(items)
}
