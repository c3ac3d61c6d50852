//! Variables that change, under conditions that are known only at run time.
//!
//! Both arms of such a condition are evaluated, and what they did is merged with selects. So are
//! the ways out of a function or of a loop's body.

use super::value::{Value, Variable};
use super::{Evaluator, Flow, Stop};
use crate::ast::{Node, Syntax, Word};
use halide_ir::{Expr, StageId};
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

/// Something that can be assigned.
#[derive(Clone)]
pub struct Place {
    pub root: Root,
    /// Fields and items, each an `Index`.
    pub steps: Vec<Expr>,
}

#[derive(Clone)]
pub enum Root {
    Cell(Rc<Cell>),
    Site(StageId, Vec<Expr>),
    Fixed(Value),
}

#[derive(Default)]
pub struct State {
    cells: usize,
    /// For each open recording: the age of the first cell after it, and older cells' old values.
    recordings: Vec<(usize, Changes)>,
    /// The run-time conditions around the present place.
    path: Vec<Test>,
    frames: Vec<Frame>,
}

/// Something that `return`, `break` or `continue` can leave.
struct Frame {
    kind: FrameKind,
    path: usize,
    recording: usize,
    exits: Vec<(Expr, Outcome)>,
}

pub enum FrameKind {
    Function,
    Iteration(LoopExits),
    /// The body of a loop that runs at run time, which nothing can leave.
    Sealed,
}

/// How a loop learns that it was left.
#[derive(Clone)]
pub struct LoopExits {
    pub label: Option<Word>,
    /// The flag that `break` sets.
    pub done: Rc<Cell>,
    /// What `return` gave, where it must wait for the end of a loop that runs at run time.
    pub returned: Rc<Cell>,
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

    /// Undoes what was assigned since [`State::record`], and returns it.
    pub fn rewind(&mut self) -> Changes {
        let (_, saved) = self.recordings.pop().unwrap_or_default();
        saved
            .into_iter()
            .map(|(cell, old)| (cell.clone(), cell.value.replace(old)))
            .collect()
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
        );
        self.state.record();
        let result = work(self);
        let changes = self.state.rewind();
        (self.state.path, self.state.frames) = outer;
        match result {
            Err(Stop::Left) => refuse!(span, "this always reaches `unreachable!`: give it a value"),
            Ok(_) if !changes.is_empty() => {
                refuse!(
                    span,
                    "a stage cannot assign to a variable outside it: declare the variable inside the closure"
                )
            }
            result => result,
        }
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
            match result {
                Ok(value) => outcomes.push((condition, Outcome { value, changes })),
                Err(Stop::Left) => {}
                Err(error) => return Err(error),
            }
        }
        self.settle(span, outcomes)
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
        let mut leaves = 0;
        let chosen = a.zip(b, &mut |a, b| {
            leaves += 1;
            self.algebra.select(condition, a, b)
        });
        self.spend(span, leaves)?;
        match chosen {
            Some(chosen) => Ok(chosen),
            None => refuse!(
                span,
                "this chooses between stages, functions or lengths of a `Vec` by a value that is known only at run time: use a constant, or make the choice inside a stage"
            ),
        }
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

    /// `return`, `break` or `continue`.
    pub(super) fn jump(&mut self, span: Span, jump: &Syntax, mut value: Value) -> Flow<Value> {
        let is_target = |frame: &Frame| match (&frame.kind, jump) {
            (FrameKind::Iteration(own), Syntax::Break(label) | Syntax::Continue(label)) => {
                label.is_none() || *label == own.label
            }
            (kind, _) => !matches!(kind, FrameKind::Iteration(_)),
        };
        let mut place = self
            .state
            .frames
            .iter()
            .rposition(is_target)
            .unwrap_or_default();
        let kind = |place: usize| self.state.frames.get(place).map(|frame| &frame.kind);
        let broken = match (kind(place), kind(place + 1), jump) {
            (Some(FrameKind::Sealed), Some(FrameKind::Iteration(exits)), Syntax::Return(_)) => {
                let exits = exits.clone();
                self.state.replace(&exits.returned, Value::some(value));
                (place, value) = (place + 1, Value::unit());
                Some(exits.done)
            }
            (Some(FrameKind::Sealed), ..) => {
                refuse!(
                    span,
                    "this leaves more than a loop that runs at run time: set a variable, and `break` from that loop alone"
                )
            }
            (Some(FrameKind::Iteration(exits)), _, Syntax::Break(_)) => Some(exits.done.clone()),
            (Some(FrameKind::Iteration(_)), _, Syntax::Continue(_))
            | (Some(FrameKind::Function), _, Syntax::Return(_)) => None,
            _ => refuse!(span, "there is no loop here to leave"),
        };
        self.state.commit(Vec::from_iter(
            broken.map(|done| (done, Expr::bool(true).into())),
        ));
        let Frame {
            path, recording, ..
        } = self.state.frames[place];
        let condition = self.all_hold(&self.state.tests_since(path, place + 1));
        let changes = self.state.recordings[recording]
            .1
            .iter()
            .map(|(cell, _)| (cell.clone(), cell.get()))
            .collect();
        self.state.frames[place]
            .exits
            .push((condition, Outcome { value, changes }));
        Err(Stop::Left)
    }

    pub(super) fn place(&mut self, node: &Node) -> Flow<Place> {
        let whole = |root| Place {
            root,
            steps: Vec::new(),
        };
        let (mut place, step) = match &node.syntax {
            Syntax::Deref(inner) | Syntax::BorrowMut(inner) => return self.place(inner),
            Syntax::Field(base, field) => (self.place(base)?, Expr::index(*field as i64)),
            Syntax::Member(base, name) => (self.place(base)?, self.field(node.id, name)),
            Syntax::Index(base, index) => {
                let place = self.place(base)?;
                match (self.load(base.span, &place)?, self.eval(index)?) {
                    (Value::Array(_), Value::Scalar(at)) => (place, self.position(at)),
                    (Value::Array(_), _) => refuse!(
                        node.span,
                        "a slice cannot be changed in a pipeline: index the array itself"
                    ),
                    (stage, site) => return Ok(whole(self.site(base.span, &stage, &site)?)),
                }
            }
            _ => {
                let variable = self.variable(node).cloned();
                return Ok(match (variable.as_ref().map(Variable::value), variable) {
                    (Some(Value::Reference(place)), _) => (*place).clone(),
                    (_, Some(Variable::Mutable(cell))) => whole(Root::Cell(cell)),
                    _ => whole(Root::Fixed(self.eval(node)?)),
                });
            }
        };
        place.steps.push(step);
        Ok(place)
    }

    pub(super) fn load(&mut self, span: Span, place: &Place) -> Flow<Value> {
        let mut value = match &place.root {
            Root::Cell(cell) => cell.get(),
            Root::Site(stage, site) => {
                self.read(span, halide_ir::Source::Stage(*stage), site.clone())?
            }
            Root::Fixed(value) => value.clone(),
        };
        for &step in &place.steps {
            value = self.item(span, &value, step)?;
        }
        Ok(value)
    }

    pub(super) fn store(&mut self, span: Span, place: &Place, value: Value) -> Flow<()> {
        match &place.root {
            Root::Cell(cell) => {
                let mut whole = self.state.replace(cell, Value::Unset);
                let result = self.set_item(span, &mut whole, &place.steps, value);
                cell.value.replace(whole);
                result
            }
            Root::Site(stage, site) => {
                let mut whole = match place.steps[..] {
                    [] => Value::Unset,
                    _ => self.load(
                        span,
                        &Place {
                            root: place.root.clone(),
                            steps: Vec::new(),
                        },
                    )?,
                };
                self.set_item(span, &mut whole, &place.steps, value)?;
                self.assign_site(span, *stage, site.clone(), whole.leaves())
            }
            Root::Fixed(_) => refuse!(span, "this cannot be changed: declare it with `let mut`"),
        }
    }
}
