//! Variables that change, under conditions that are known only at run time.
//!
//! Both arms of such a condition are evaluated, and what they did is merged with selects. So are
//! the ways out of a function or of a loop's body.

use super::runs::Run;
use super::value::{Value, Zipper};
use super::{Evaluator, Flow, Stop, algebra::Algebra, places};
use crate::ast::NodeId;
use halide_ir::{Expr, Var};
use halide_manifest::diagnostic::Span;
use halide_manifest::refuse;
use std::cell::RefCell;
use std::rc::Rc;

/// A mutable variable.
pub struct Cell {
    age: usize,
    value: RefCell<Value>,
}

pub type Changes = Vec<(Rc<Cell>, Value)>;

/// A condition, and whether it holds or fails.
pub type Test = (Expr, bool);

#[derive(Default)]
pub struct State {
    cells: usize,
    /// For each open recording: the age of the first cell after it, and older cells' old values.
    recordings: Vec<(usize, Changes)>,
    /// The run-time conditions around the present place.
    path: Vec<Test>,
    frames: Vec<Frame>,
    /// The loops around the present place that run at run time, outermost first.
    pub loops: Vec<OpenLoop>,
    /// How many of the loops around it may have found what they seek, though no test says so.
    pub searches: usize,
}

#[derive(Clone, Copy)]
pub struct OpenLoop {
    pub var: Var,
    pub start: Expr,
    pub end: Expr,
}

/// Something that `return`, `break` or `continue` can leave.
struct Frame {
    kind: FrameKind,
    path: usize,
    recording: usize,
    exits: Vec<(Expr, Outcome)>,
}

/// Where control is sent.
#[derive(Clone, Copy, PartialEq)]
pub enum Jump {
    Return,
    /// Out of this loop or labelled block.
    Break(NodeId),
    Continue(NodeId),
}

pub enum FrameKind {
    /// It ends where this jump leads.
    Target(Jump),
    /// One pass through the body of a `for` loop.
    Iteration(Rc<LoopExits>),
    /// The body of a loop that runs at run time, which nothing can leave.
    Sealed,
}

/// How a `for` loop learns that it was left.
pub struct LoopExits {
    /// The loop that a `break` or a `continue` names, unless those too must wait.
    pub id: Option<NodeId>,
    /// The flag that `break` sets.
    pub done: Rc<Cell>,
    /// The jumps to further out that must wait until the loop has run at run time. Each has an
    /// `Option` of its value.
    pub pending: RefCell<Vec<(Jump, Rc<Cell>)>>,
}

impl LoopExits {
    fn pending(&self, jump: Jump) -> Rc<Cell> {
        let mut pending = self.pending.borrow_mut();
        if let Some((_, cell)) = pending.iter().find(|(own, _)| *own == jump) {
            return cell.clone();
        }
        // It belongs to the loop, so it counts as having been there from the start.
        let (age, value) = (self.done.age, RefCell::new(Value::none()));
        pending.push((jump, Rc::new(Cell { age, value })));
        pending[pending.len() - 1].1.clone()
    }
}

/// Merges two values by a condition.
struct Choice<'a> {
    algebra: &'a mut Algebra,
    condition: Expr,
    selects: usize,
}

impl Zipper for Choice<'_> {
    fn scalars(&mut self, a: Expr, b: Expr) -> Expr {
        self.selects += 1;
        self.algebra.select(self.condition, a, b)
    }

    fn unlike(&mut self, a: &Value, b: &Value) -> Option<Value> {
        let can_wait = |value: &Value| {
            use Value::*;
            places::is_reference(value)
                || matches!(value, Stage(..) | Text(_))
                || matches!(value, Closure(..) | Function(_) | Iter(..) | Either(..))
        };
        (can_wait(a) && can_wait(b))
            .then(|| Value::Either(self.condition, Rc::new(vec![a.clone(), b.clone()])))
    }
}

struct Outcome {
    value: Value,
    changes: Changes,
}

impl Cell {
    pub fn get(&self) -> Value {
        self.value.borrow().clone()
    }
}

pub fn find<'a>(changes: &'a Changes, cell: &Rc<Cell>) -> Option<&'a Value> {
    changes
        .iter()
        .find(|(changed, _)| Rc::ptr_eq(changed, cell))
        .map(|(_, value)| value)
}

impl State {
    pub fn cell(&mut self, value: Value) -> Rc<Cell> {
        self.cells += 1;
        Rc::new(Cell {
            age: self.cells,
            value: RefCell::new(value),
        })
    }

    /// Returns the old value.
    pub fn replace(&mut self, cell: &Rc<Cell>, value: Value) -> Value {
        for (newest, saved) in self.recordings.iter_mut().rev() {
            if cell.age > *newest || find(saved, cell).is_some() {
                break;
            }
            saved.push((cell.clone(), cell.get()));
        }
        cell.value.replace(value)
    }

    pub fn commit(&mut self, changes: Changes) {
        changes
            .into_iter()
            .for_each(|(cell, value)| drop(self.replace(&cell, value)));
    }

    pub fn record(&mut self) {
        self.recordings.push((self.cells, Vec::new()));
    }

    /// Keeps what was assigned since [`State::record`].
    pub fn commit_recording(&mut self) {
        self.recordings.pop();
    }

    /// Undoes what was assigned since [`State::record`], and returns it.
    pub fn rewind(&mut self) -> Changes {
        let (_, saved) = self.recordings.pop().unwrap_or_default();
        saved
            .into_iter()
            .map(|(cell, old)| (cell.clone(), cell.value.replace(old)))
            .collect()
    }

    /// Starts on work that [`State::undo`] can take back, jumps included.
    pub fn try_out(&mut self) -> Vec<usize> {
        self.record();
        self.frames.iter().map(|frame| frame.exits.len()).collect()
    }

    pub fn undo(&mut self, exits: Vec<usize>) {
        self.rewind();
        self.frames
            .iter_mut()
            .zip(exits)
            .for_each(|(frame, count)| frame.exits.truncate(count));
    }

    pub fn keep(&mut self) {
        self.recordings.pop();
    }

    /// What must hold for evaluation to get here.
    pub fn tests(&self) -> Vec<Test> {
        self.tests_since(0, 0)
    }

    fn tests_since(&self, path: usize, frame: usize) -> Vec<Test> {
        let exits = self.frames[frame..].iter().flat_map(|frame| &frame.exits);
        exits
            .map(|&(condition, _)| (condition, false))
            .chain(self.path[path..].iter().copied())
            .collect()
    }
}

impl Evaluator<'_> {
    /// Runs `work` as if under no condition and in no function, and refuses its assignments.
    pub(super) fn detached<T>(
        &mut self,
        span: Span,
        work: impl FnOnce(&mut Self) -> Flow<T>,
    ) -> Flow<T> {
        let outer = (
            std::mem::take(&mut self.state.path),
            std::mem::take(&mut self.state.frames),
            std::mem::take(&mut self.state.loops),
        );
        self.state.record();
        let result = work(self);
        let changes = self.state.rewind();
        (self.state.path, self.state.frames, self.state.loops) = outer;
        match result {
            Err(Stop::Left) => refuse!(span, "this always panics: give it a value"),
            Ok(_) if !changes.is_empty() => {
                refuse!(
                    span,
                    "a stage cannot assign to a variable outside it: declare the variable inside the closure"
                )
            }
            result => result,
        }
    }

    pub(super) fn inside_loop<T>(
        &mut self,
        var: Var,
        run: &Run,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.state.loops.push(OpenLoop {
            var,
            start: run.start,
            end: run.end,
        });
        let result = work(self);
        self.state.loops.pop();
        result
    }

    /// Where Rust would get to the present place.
    pub(super) fn reached(&mut self) -> Expr {
        let mut reached = self
            .all_hold(&self.state.tests())
            .and(self.has_not_failed());
        for open in &self.state.loops {
            reached = reached.and(self.algebra.tidy(open.start.lt(open.end)));
        }
        reached
    }

    pub(super) fn all_hold(&mut self, tests: &[Test]) -> Expr {
        tests
            .iter()
            .rfold(Expr::bool(true), |rest, &(condition, holds)| {
                let condition = if holds {
                    condition
                } else {
                    self.algebra.tidy(!condition)
                };
                self.algebra.select(condition, rest, Expr::bool(false))
            })
    }

    /// Runs `arm(true)` where the condition holds, and `arm(false)` where it does not.
    pub(super) fn branch(
        &mut self,
        span: Span,
        condition: Expr,
        arm: &mut dyn FnMut(&mut Self, bool) -> Flow<Value>,
    ) -> Flow<Value> {
        if let Some(known) = self.known_condition(condition) {
            return arm(self, known);
        }
        let mut outcomes = Vec::new();
        for holds in [true, false] {
            self.state.path.push((condition, holds));
            self.state.record();
            let result = arm(self, holds);
            let changes = self.state.rewind();
            self.state.path.pop();
            if self.has_stored_arrays {
                self.keep_writes(&changes, (condition, holds));
            }
            match result {
                Ok(value) => outcomes.push((condition, Outcome { value, changes })),
                Err(Stop::Left) => {}
                Err(error) => return Err(error),
            }
        }
        self.settle(span, outcomes)
    }

    /// Runs `work`, which assigns to no variable, where a test holds.
    pub(super) fn under<T>(&mut self, test: Test, work: impl FnOnce(&mut Self) -> T) -> T {
        self.state.path.push(test);
        let result = work(self);
        self.state.path.pop();
        result
    }

    /// Takes the first outcome whose condition holds, or else the last.
    fn settle(&mut self, span: Span, mut outcomes: Vec<(Expr, Outcome)>) -> Flow<Value> {
        let (_, mut merged) = outcomes.pop().ok_or(Stop::Left)?;
        while let Some((condition, first)) = outcomes.pop() {
            let mut changes = Changes::new();
            for (cell, _) in first.changes.iter().chain(&merged.changes) {
                if find(&changes, cell).is_none() {
                    let [a, b] = [&first, &merged].map(|outcome| {
                        find(&outcome.changes, cell)
                            .cloned()
                            .unwrap_or_else(|| cell.get())
                    });
                    changes.push((cell.clone(), self.choose(span, condition, &a, &b)?));
                }
            }
            merged = Outcome {
                value: self.choose(span, condition, &first.value, &merged.value)?,
                changes,
            };
        }
        self.state.commit(merged.changes);
        Ok(merged.value)
    }

    pub(super) fn choose(
        &mut self,
        span: Span,
        condition: Expr,
        a: &Value,
        b: &Value,
    ) -> Flow<Value> {
        if let Some(holds) = condition.as_int() {
            return Ok(if holds == 1 { a } else { b }.clone());
        }
        let mut choice = Choice {
            algebra: &mut self.algebra,
            condition,
            selects: 0,
        };
        let (chosen, selects) = (a.zip(b, &mut choice), choice.selects);
        self.spend(span, selects)?;
        match chosen {
            Some(chosen) => Ok(chosen),
            None => refuse!(
                span,
                "this chooses between lengths of a `Vec` or a slice by a value that is known only at run time: use a constant, or an array of `Option`s"
            ),
        }
    }

    pub(super) fn when(
        &mut self,
        span: Span,
        condition: Expr,
        work: &mut dyn FnMut(&mut Self) -> Flow<()>,
    ) -> Flow<()> {
        let mut arm = |this: &mut Self, holds| {
            if holds { work(this) } else { Ok(()) }.map(|()| Value::unit())
        };
        self.branch(span, condition, &mut arm).map(drop)
    }

    pub(super) fn in_frame(
        &mut self,
        span: Span,
        kind: FrameKind,
        body: &mut dyn FnMut(&mut Self) -> Flow<Value>,
    ) -> Flow<Value> {
        let (path, recording) = (self.state.path.len(), self.state.recordings.len());
        self.state.frames.push(Frame {
            kind,
            path,
            recording,
            exits: Vec::new(),
        });
        self.state.record();
        let result = body(self);
        let mut outcomes = self
            .state
            .frames
            .pop()
            .map(|frame| frame.exits)
            .unwrap_or_default();
        if outcomes.is_empty() {
            self.state.recordings.pop();
            return result;
        }
        let changes = self.state.rewind();
        match result {
            Ok(value) => outcomes.push((Expr::bool(true), Outcome { value, changes })),
            Err(Stop::Left) => {}
            Err(error) => return Err(error),
        }
        self.settle(span, outcomes)
    }

    pub(super) fn jump(&mut self, span: Span, jump: Jump, mut value: Value) -> Flow<Value> {
        let frames = &self.state.frames;
        let stops_it = |frame: &Frame| match (&frame.kind, jump) {
            (FrameKind::Target(own), _) => *own == jump,
            (FrameKind::Iteration(exits), Jump::Break(id) | Jump::Continue(id)) => {
                exits.id == Some(id)
            }
            (kind, _) => matches!(kind, FrameKind::Sealed),
        };
        let Some(found) = frames.iter().rposition(stops_it) else {
            refuse!(span, "there is nothing here to leave");
        };
        // To leave a loop that runs at run time, the `for` whose body it is skips its other passes.
        let is_sealed = matches!(frames[found].kind, FrameKind::Sealed);
        let place = found + usize::from(is_sealed);
        match frames.get(place).map(|frame| &frame.kind) {
            Some(FrameKind::Iteration(exits)) if is_sealed || matches!(jump, Jump::Break(_)) => {
                let exits = exits.clone();
                self.state.replace(&exits.done, Expr::bool(true).into());
                if is_sealed {
                    let given = std::mem::replace(&mut value, Value::unit());
                    self.state.replace(&exits.pending(jump), Value::some(given));
                }
            }
            _ if is_sealed => refuse!(span, "this leaves an update: set a variable before it"),
            _ => {}
        }
        let Frame {
            path, recording, ..
        } = self.state.frames[place];
        let condition = self.all_hold(&self.state.tests_since(path, place + 1));
        let changed = self.state.recordings[recording].1.iter();
        let changes = changed
            .map(|(cell, _)| (cell.clone(), cell.get()))
            .collect();
        self.state.frames[place]
            .exits
            .push((condition, Outcome { value, changes }));
        Err(Stop::Left)
    }
}
