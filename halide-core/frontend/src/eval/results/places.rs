//! Lays the items of an iterator out on grids, so that each can be found with no regard to the others.
//!
//! Each point of a grid is a *place*, and has one item or none. The iterator's order is that of
//! the places, with the last coordinate changing fastest, and then that of the grids.
//!
//! ```text
//! (0..h)                              y in 0..h                the item y
//!     .flat_map(|y| (0..w)            y in 0..h, x in 0..w     the item x
//!         .filter(|&x| f(x, y) > 9)   the same                 x if f(x, y) > 9, else none
//!         .map(|x| [x, y]))           the same                 [x, y] if so
//!     .chain(once([0, 0]))            and a second grid, with one place
//! ```
//!
//! An inner range that varies, such as `y..w`, gets as many places as it has items at its longest,
//! and the spare ones are empty. Adapters that count, such as `take` after a `filter`, ask a
//! [tally](super::tally) how many items come before a place. They visit a place only if Rust would
//! get there, so the last grids meet just the panics that Rust does, and the tallies before need not.

use super::super::adapters::{Adapter, COUNT, FUNCTION, INNER};
use super::super::loops::Sink;
use super::super::runs::{Ends, Reach};
use super::super::state::OpenLoop;
use super::super::value::Value;
use super::super::{Evaluator, Flow, scalar};
use halide_analysis::bounds::{Bounds, Interval};
use halide_analysis::simplify::simplify;
use halide_ir::{Expr, Scalar, StageId, Var};
use halide_manifest::diagnostic::Span;
use halide_manifest::{limits, refuse};
use std::rc::Rc;

/// `start..end`, two `Index`es.
#[derive(Clone, Copy, PartialEq)]
pub struct Side {
    pub start: Expr,
    pub end: Expr,
}

/// Passes the item at a point to the sink, under the conditions on which there is one.
type Visit = dyn Fn(&mut Evaluator, &[Expr], Sink) -> Flow<()>;

/// Passes on what becomes of an item, given its point too.
type Change = dyn Fn(&mut Evaluator, &[Expr], Value, Sink) -> Flow<()>;

#[derive(Clone)]
pub struct Grid {
    /// Outermost first, as the coordinates of its points are.
    pub sides: Vec<Side>,
    pub visit: Rc<Visit>,
}

/// Where an iterator stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Where stages are defined.
    Outermost,
    /// It is an item of another, which is flattened.
    Nested,
}

impl Side {
    fn counting(end: Expr) -> Side {
        let start = Expr::index(0);
        Side { start, end }
    }

    pub fn length(self) -> Expr {
        simplify((self.end - self.start).max(0))
    }
}

impl Grid {
    fn then(&self, change: Rc<Change>) -> Grid {
        let visit = self.visit.clone();
        let visit: Rc<Visit> = Rc::new(move |this, point, sink| {
            visit(this, point, &mut |this, item| {
                change(this, point, item, sink)
            })
        });
        let sides = self.sides.clone();
        Grid { sides, visit }
    }

    /// The grid with no items, and no closures called, at the places where a condition fails.
    pub fn only_where(&self, span: Span, condition: impl Fn(&[Expr]) -> Expr + 'static) -> Grid {
        let visit = self.visit.clone();
        let visit: Rc<Visit> = Rc::new(move |this, point, sink| {
            let condition = this.algebra.tidy(condition(point));
            this.when(span, condition, &mut |this| visit(this, point, sink))
        });
        let sides = self.sides.clone();
        Grid { sides, visit }
    }

    fn reversed(self) -> Grid {
        let sides = self.sides.clone();
        let visit: Rc<Visit> = Rc::new(move |this, point, sink| {
            let mirror = |(side, &at): (&Side, &Expr)| side.start + side.end - 1 - at;
            let mirrored: Vec<Expr> = self.sides.iter().zip(point).map(mirror).collect();
            (self.visit)(this, &mirrored, sink)
        });
        Grid { sides, visit }
    }

    /// Its sides, after enough of length 1 to make `rank` in all.
    fn padded_sides(&self, rank: usize) -> Vec<Side> {
        let padding = vec![Side::counting(Expr::index(1)); rank - self.sides.len()];
        [padding, self.sides.clone()].concat()
    }
}

fn change_all(grids: &[Grid], change: Rc<Change>) -> Vec<Grid> {
    grids.iter().map(|grid| grid.then(change.clone())).collect()
}

impl Evaluator<'_> {
    /// The grids of an iterator that has no effects.
    pub(super) fn places(&mut self, span: Span, items: &Value, depth: Depth) -> Flow<Vec<Grid>> {
        if let Some(run) = self.as_run(span, items, false, Ends::Exact)? {
            if run.reach == Reach::Endless {
                refuse!(span, "a list's range needs an end: give it one");
            }
            let (start, end, is_reversed) = (run.start, run.end, run.reversed);
            if self.algebra.tidy(start.lt(end)).is_false() {
                return Ok(Vec::new());
            }
            let visit: Rc<Visit> = Rc::new(move |this, point, sink| {
                let at = this.algebra.tidy(point[0]);
                (run.item)(this, at).and_then(|item| sink(this, item))
            });
            let sides = vec![Side { start, end }];
            let grid = Grid { sides, visit };
            return Ok(vec![if is_reversed { grid.reversed() } else { grid }]);
        }
        let is_flag_clear = |parts: &[Value]| parts[COUNT].as_scalar().is_some_and(Expr::is_false);
        let (adapter, parts) = match items {
            Value::Iter(adapter, parts) if !items.has_effects() => (*adapter, parts),
            _ => refuse!(
                span,
                "a list's items are made in parallel, so an iterator in it cannot be chosen at run time, `scan` or change a variable: use `filter`, and keep running values in a stage with an update"
            ),
        };
        if adapter == Adapter::Optional {
            return Ok(Vec::from_iter(parts[0].content().map(|(present, item)| {
                let item = item.clone();
                let visit: Rc<Visit> = Rc::new(move |this, _, sink| {
                    this.when(span, present, &mut |this| sink(this, item.clone()))
                });
                let sides = Vec::new();
                Grid { sides, visit }
            })));
        }
        let inner = self.places(span, &parts[INNER], depth)?;
        let function = parts.get(FUNCTION).cloned().unwrap_or(Value::Unset);
        let call = move |this: &mut Evaluator, item: &Value| {
            this.call(span, &function, vec![item.clone()])
        };
        let change: Rc<Change> = match adapter {
            Adapter::Fuse if is_flag_clear(parts) => return Ok(inner),
            Adapter::Rev => return Ok(inner.into_iter().rev().map(Grid::reversed).collect()),
            Adapter::Chain => return Ok([inner, self.places(span, &parts[1], depth)?].concat()),
            Adapter::Flatten if parts[1].content().or(parts[2].content()).is_none() => {
                let mut flattened = Vec::new();
                for outer in inner {
                    flattened.extend(self.flatten(span, outer)?);
                }
                return Ok(flattened);
            }
            Adapter::Map => Rc::new(move |this, _, item, sink| {
                call(this, &item).and_then(|item| sink(this, item))
            }),
            Adapter::Inspect => {
                Rc::new(move |this, _, item, sink| call(this, &item).and_then(|_| sink(this, item)))
            }
            Adapter::Filter => Rc::new(move |this, _, item, sink| {
                let is_kept = scalar(span, &call(this, &item)?)?;
                this.when(span, is_kept, &mut |this| sink(this, item.clone()))
            }),
            Adapter::Zip => refuse!(
                span,
                "a list cannot `zip` iterators that filter, flatten or chain: `zip` the ranges first, or use `enumerate`"
            ),
            Adapter::Peekable if parts[1].content().is_none() => return Ok(inner),
            Adapter::Fuse | Adapter::Flatten | Adapter::Peekable => return refuse_started(span),
            _ if depth == Depth::Nested => refuse!(
                span,
                "inside a list's `flat_map`, an adapter cannot count filtered items or end early: find where the row ends in a stage, and make that the end of its range"
            ),
            Adapter::TakeWhile | Adapter::SkipWhile if !is_flag_clear(parts) => {
                return refuse_started(span);
            }
            Adapter::TakeWhile | Adapter::SkipWhile | Adapter::MapWhile => {
                return self.until_failure(span, adapter, inner, Rc::new(call));
            }
            _ => return self.counting(span, adapter, inner, parts),
        };
        Ok(change_all(&inner, change))
    }

    /// `enumerate`, `skip`, `take` or `step_by`, which go by how many items came before.
    fn counting(
        &mut self,
        span: Span,
        adapter: Adapter,
        inner: Vec<Grid>,
        parts: &[Value],
    ) -> Flow<Vec<Grid>> {
        let count = scalar(span, &parts[COUNT])?;
        let step = parts.get(FUNCTION).and_then(Value::as_scalar);
        let tally = Rc::new(self.tally(span, inner)?);
        let counted = tally.grids().enumerate().map(|(number, grid)| {
            let tally = tally.clone();
            if adapter == Adapter::Take {
                return grid.only_where(span, move |at| tally.items_before(number, at).lt(count));
            }
            grid.then(Rc::new(move |this, point, item, sink| {
                let before = tally.items_before(number, point);
                let is_kept = match (adapter, step) {
                    (Adapter::Enumerate, _) => {
                        let place = this.algebra.tidy(before + count);
                        return sink(this, Value::tuple(vec![place.into(), item]));
                    }
                    (_, None) => count.le(before),
                    (_, Some(step)) => count.le(before).and(((before - count) % step).equals(0)),
                };
                this.when(span, is_kept, &mut |this| sink(this, item.clone()))
            }))
        });
        Ok(counted.collect())
    }

    /// `take_while`, `map_while` or `skip_while`, which go by whether an earlier item failed the test.
    fn until_failure(
        &mut self,
        span: Span,
        adapter: Adapter,
        inner: Vec<Grid>,
        test: Rc<Test>,
    ) -> Flow<Vec<Grid>> {
        // Where the item passes, and what is then made of it.
        let outcome = move |this: &mut Evaluator, item: Value| -> Flow<(Expr, Value)> {
            Ok(match test(this, &item)? {
                Value::Scalar(passes) => (passes, item),
                option => match option.content() {
                    Some((passes, made)) => (passes, made.clone()),
                    None => (Expr::bool(false), Value::Unset),
                },
            })
        };
        let inner = self.boxed(span, inner)?;
        let judge = outcome.clone();
        let only_failures: Rc<Change> = Rc::new(move |this, _, item, sink| {
            let (passes, _) = judge(this, item)?;
            let fails = this.algebra.tidy(!passes);
            this.when(span, fails, &mut |this| sink(this, Value::unit()))
        });
        let failures = Rc::new(self.tally(span, change_all(&inner, only_failures))?);
        let counted = inner.iter().enumerate().map(|(number, grid)| {
            let (failures, outcome) = (failures.clone(), outcome.clone());
            let is_tested = move |point: &[Expr]| failures.items_before(number, point).equals(0);
            if adapter == Adapter::SkipWhile {
                return grid.then(Rc::new(move |this, point, item, sink| {
                    let mut skips = |this: &mut Evaluator, is_tested| match is_tested {
                        true => Ok(outcome(this, item.clone())?.0.into()),
                        false => Ok(Expr::bool(false).into()),
                    };
                    let skips = scalar(span, &this.branch(span, is_tested(point), &mut skips)?)?;
                    let is_kept = this.algebra.tidy(!skips);
                    this.when(span, is_kept, &mut |this| sink(this, item.clone()))
                }));
            }
            let reached = grid.only_where(span, is_tested);
            reached.then(Rc::new(move |this, _, item, sink| {
                let (passes, made) = outcome(this, item)?;
                this.when(span, passes, &mut |this| sink(this, made.clone()))
            }))
        });
        Ok(counted.collect())
    }

    /// One grid for the items of all the iterators in `outer`, unless they have none.
    ///
    /// It has the sides of `outer`, one that counts an inner iterator's grids if it has several, and
    /// then sides that hold any of those grids.
    fn flatten(&mut self, span: Span, outer: Grid) -> Flow<Option<Grid>> {
        let grids_in = move |this: &mut Evaluator, item: Value| {
            let items = this.iterator(span, item)?;
            this.places(span, &items, Depth::Nested)
        };
        let (mut seen, mut most_grids) = (Vec::new(), 0);
        self.look_at(span, &outer, &mut |this, item| {
            let grids = grids_in(this, item)?;
            most_grids = most_grids.max(grids.len());
            seen.extend(grids);
            Ok(())
        })?;
        if seen.is_empty() {
            return Ok(None);
        }
        let frame = self.frame_around(span, &seen, 0)?;
        let turns = (most_grids > 1).then(|| Side::counting(Expr::index(most_grids as i64)));
        let sides = [&outer.sides[..], turns.as_slice(), &frame].concat();
        if sides.len() > limits::DIMENSIONS {
            refuse!(
                span,
                "a list has at most {} loops inside each other: make two of them one range",
                limits::DIMENSIONS
            );
        }
        let visit: Rc<Visit> = Rc::new(move |this, point, sink| {
            let (outer_point, rest) = point.split_at(outer.sides.len());
            let (turn, inner_point) = rest.split_at(rest.len() - frame.len());
            (outer.visit)(this, outer_point, &mut |this, item| {
                for (number, grid) in grids_in(this, item)?.iter().enumerate() {
                    let is_turn = Expr::all(turn.iter().map(|turn| turn.equals(number as i64)));
                    this.when(span, is_turn, &mut |this| {
                        this.visit_in_frame(span, grid, (&frame, inner_point), sink)
                    })?;
                }
                Ok(())
            })
        });
        Ok(Some(Grid { sides, visit }))
    }

    /// Evaluates the item at any place, only to learn its form.
    fn look_at(&mut self, span: Span, grid: &Grid, sink: Sink) -> Flow<()> {
        let stages = self.pipeline.stages.len();
        self.define_over(span, "list", grid, &mut |this, point| {
            (grid.visit)(this, point, sink)?;
            Ok(Expr::bool(true).into())
        })?;
        self.pipeline.stages.truncate(stages);
        self.sources.stages.truncate(stages);
        Ok(())
    }

    /// The same items, on grids that have a side or more, whose ends depend only on the arguments.
    pub(super) fn boxed(&mut self, span: Span, grids: Vec<Grid>) -> Flow<Vec<Grid>> {
        let mut boxed = Vec::new();
        for grid in grids {
            let sides = self.frame_around(span, std::slice::from_ref(&grid), 1)?;
            let frame = sides.clone();
            let visit: Rc<Visit> = Rc::new(move |this, point, sink| {
                this.visit_in_frame(span, &grid, (&frame, point), sink)
            });
            boxed.push(Grid { sides, visit });
        }
        Ok(boxed)
    }

    /// At least `least_rank` sides, which depend only on the arguments and have room for any of the grids.
    fn frame_around(&mut self, span: Span, grids: &[Grid], least_rank: usize) -> Flow<Vec<Side>> {
        let ranks = grids.iter().map(|grid| grid.sides.len());
        let rank = ranks.fold(least_rank, usize::max);
        let all: Vec<_> = grids.iter().map(|grid| grid.padded_sides(rank)).collect();
        let mut frame = Vec::new();
        for (level, &first) in all[0].iter().enumerate() {
            let is_fixed = |end| self.algebra.is_of_arguments(end);
            let is_shared = all.iter().all(|sides| sides[level] == first);
            if is_shared && is_fixed(first.start) && is_fixed(first.end) {
                frame.push(first);
                continue;
            }
            let mut longest = Expr::index(0);
            for sides in &all {
                longest = longest.max(self.longest(span, sides[level])?);
            }
            frame.push(Side::counting(simplify(longest)));
        }
        Ok(frame)
    }

    /// Visits the place of a grid that lies at a point of a frame around it, if one does.
    fn visit_in_frame(
        &mut self,
        span: Span,
        grid: &Grid,
        (frame, point): (&[Side], &[Expr]),
        sink: Sink,
    ) -> Flow<()> {
        // The frame left this grid out, so it was found to be unreachable.
        if grid.sides.len() > frame.len() {
            return Ok(());
        }
        let (mut own_point, mut is_inside) = (Vec::new(), Expr::bool(true));
        let sides = grid.padded_sides(frame.len());
        for ((&side, &around), &at) in sides.iter().zip(frame).zip(point) {
            if side == around {
                own_point.push(at);
                continue;
            }
            let step = self.algebra.tidy(at - around.start);
            let own = self.algebra.tidy(side.start + step);
            // The first test and the clamp change no item. They tell bounds inference what the
            // second test means, so that no more of an input is needed than the range covers.
            let may_be_inside = step.lt(self.longest(span, side)?);
            is_inside = is_inside.and(may_be_inside).and(own.lt(side.end));
            own_point.push(own.min(self.interval(span, side.end)?.max - 1));
        }
        let own_point = &own_point[frame.len() - grid.sides.len()..];
        let is_inside = self.algebra.tidy(is_inside);
        self.when(span, is_inside, &mut |this| {
            (grid.visit)(this, own_point, sink)
        })
    }

    /// The most places that a side can have. It may be negative.
    fn longest(&mut self, span: Span, side: Side) -> Flow<Expr> {
        let hull = self.interval(span, side.end)?.max - self.interval(span, side.start)?.min;
        let length = self.interval(span, side.end - side.start)?.max;
        Ok(simplify(length.min(hull)))
    }

    /// Bounds on the end of a range, in terms of the arguments.
    fn interval(&mut self, span: Span, end: Expr) -> Flow<Interval> {
        if self.algebra.is_of_arguments(end) {
            return Ok(Interval::point(end));
        }
        match Bounds::new(&self.pipeline).of(end, &self.results.intervals) {
            Ok(interval) => Ok(interval),
            Err(_) => refuse!(
                span,
                "the end of a range in this list is unbounded: bound it with `.clamp(low, high)`, a mask or a remainder"
            ),
        }
    }

    /// A stage with a point for each place of a grid. Its first coordinate is the grid's innermost.
    pub(super) fn define_over(
        &mut self,
        span: Span,
        name: &str,
        grid: &Grid,
        body: &mut dyn FnMut(&mut Self, &[Expr]) -> Flow<Value>,
    ) -> Flow<StageId> {
        let mut loops = Vec::new();
        let names = Self::plain_vars(grid.sides.len());
        for (&Side { start, end }, name) in grid.sides.iter().rev().zip(names) {
            let var = self.algebra.loop_var(name.name(), start, end, Scalar::I32);
            let first = self.interval(span, start)?.min;
            let last = self.interval(span, end)?.max - 1;
            self.results
                .intervals
                .push((var, Interval::new(first, last)));
            loops.push(OpenLoop { var, start, end });
        }
        let vars = loops.iter().map(|each| each.var).collect();
        self.define_hidden(span, name, vars, &mut |this, vars| {
            // It is needed nowhere else, so its reads can be proved inside as a loop's are.
            this.state.loops.extend(loops.iter().rev());
            body(this, &point_of(vars))
        })
    }
}

/// Calls the closure of `take_while` or its kin.
type Test = dyn Fn(&mut Evaluator, &Value) -> Flow<Value>;

/// The point of a grid at which a stage's variables are.
pub fn point_of(vars: &[Var]) -> Vec<Expr> {
    vars.iter().rev().map(|var| var.expr()).collect()
}

fn refuse_started<T>(span: Span) -> Flow<T> {
    refuse!(
        span,
        "this iterator has already given items, so it cannot make a list: use `skip`"
    )
}
