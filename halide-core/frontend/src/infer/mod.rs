//! Type inference, one function at a time, with its generic parameters known.
//!
//! It follows rustc, with one liberty: a step that needs a type not yet known waits for it (see
//! `waiting`). That lets a closure's parameters take their types from its calls.

mod assumptions;
mod builtin;
mod closures;
mod coerce;
mod confirm;
mod control;
mod expressions;
mod methods;
mod numbers;
mod operators;
mod paths;
mod patterns;
mod schedules;
mod stages;
mod text;
mod traits;
mod types;
mod unify;
mod waiting;
mod written;

pub use confirm::{same_item, support};
pub use traits::Selection;
pub use types::{I32, ITEMS, Shape, Ty, VEC};

use crate::ast::{Function, Mutability, Node, NodeId, Word};
use crate::eval::{Evaluator, Value};
use crate::index::{Index, Item, ItemId, ModuleId};
use halide_ir::numerics::Method;
use halide_ir::{Map, Set};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use std::rc::Rc;
use unify::{Class, Unifier};

/// What evaluation needs to know about one body.
#[derive(Default)]
pub struct Types {
    /// Of literals, casts, struct literals and paths. A method's call has the type of its function.
    pub of: Map<NodeId, Ty>,
    pub meanings: Map<NodeId, Meaning>,
    /// Of expressions, and of what patterns are matched against.
    pub adjustments: Map<NodeId, Adjustment>,
    pub closures: Map<NodeId, ClosureFacts>,
    /// The assignments to stages, and the loops around them.
    pub updates: Set<NodeId>,
    /// rustc would refuse the body as it stands: it uses stages, or needs more of a generic
    /// argument than its bounds say.
    pub is_beyond_rust: bool,
    /// It has the type of a stage, if only to pass one on.
    pub names_stages: bool,
    /// Of a function, with the types that any `impl Trait` in it stands for.
    pub result: Option<Ty>,
    /// The iterators of the program's own types that stand where any iterator is wanted.
    pub own_iterators: Map<NodeId, Ty>,
}

/// What a path, a pattern, a field, an operator, a method's call or a jump stands for.
#[derive(Clone)]
pub enum Meaning {
    /// A variable, known by the pattern that declares it.
    Local(NodeId),
    /// A pattern that declares this variable, and borrows what it matches if it says how.
    Binding(NodeId, Option<Mutability>),
    Constant(Value),
    /// A constant of a trait or an `impl`, with the generic arguments of that.
    Associated(ItemId, Vec<Ty>),
    /// With all its generic arguments: those of its trait or `impl`, and then its own.
    Function(ItemId, Vec<Ty>),
    /// Of the struct or enum that is the node's type.
    Variant(usize),
    /// With the type of its `Self`.
    Numeric(&'static Method, Ty),
    Foreign(ItemId),
    /// A method of stages, a directive, or a question to the target, with its generic arguments.
    StageMethod(Vec<Ty>),
    LoopName,
    /// `stage[site]`.
    Site,
    Field(usize),
    /// `*a`, or the pattern `&a`.
    Deref(Mutability),
    /// `*a`, where `a` has this type, which implements `Deref`.
    OverloadedDeref(Ty),
    /// The types of two operands that are compared, unless both are scalars.
    Compare(Ty, Ty),
    /// A compound assignment with a reference on its right, whose left side is evaluated first.
    LeftFirst,
    /// A cast from this type.
    Cast(Ty),
    /// The loop or block that `break` or `continue` leaves.
    Jump(NodeId),
}

/// What is done to a value without being written: references are followed, and one may be taken.
#[derive(Clone, Default)]
pub struct Adjustment {
    pub derefs: Vec<Deref>,
    pub borrow: Option<Mutability>,
}

#[derive(Clone, PartialEq)]
pub enum Deref {
    Reference(Mutability),
    /// Of a type that implements `Deref`.
    Overloaded(Ty),
}

#[derive(Clone, Default)]
pub struct ClosureFacts {
    /// Of a stage.
    pub element: Option<Ty>,
    pub captures: Vec<Capture>,
    /// rustc could not check its body before knowing its parameters.
    pub needs_annotation: bool,
}

/// A variable from outside that a closure names.
#[derive(Clone)]
pub struct Capture {
    pub id: NodeId,
    pub name: Word,
    /// The closure assigns to it, or borrows it mutably.
    pub is_written: bool,
}

/// A generic parameter and its argument.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Binding {
    name: Word,
    argument: Ty,
}

/// The item whose written types are being read, with the arguments of its generic parameters.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Instance {
    item: Option<ItemId>,
    bindings: Rc<[Binding]>,
}

/// What stands around the expression being inferred. A step that waits takes it along.
#[derive(Clone, Default)]
struct Around {
    instance: Instance,
    locals: Option<Rc<Local>>,
    /// Of the innermost function or closure.
    result: Option<Ty>,
    /// The loops, labelled blocks and destructuring assignments, innermost last.
    enclosing: Rc<Vec<control::Enclosing>>,
    /// The innermost closure, as a place in `Inference::closures`.
    closure: Option<usize>,
    in_schedule: bool,
}

struct Local {
    name: Word,
    id: NodeId,
    ty: Ty,
    scope: ModuleId,
    closure: Option<usize>,
    in_schedule: bool,
    older: Option<Rc<Local>>,
}

pub struct Inference<'a, 'i> {
    evaluator: &'a mut Evaluator<'i>,
    index: &'i Index,
    unifier: Unifier,
    types: Types,
    around: Around,
    queue: waiting::Queue<'a, 'i>,
    /// The bounds of the function's generic parameters.
    assumptions: Vec<assumptions::Assumption>,
    /// The names of the generic types that are not parameters, once their bounds are among those.
    projections: Set<Word>,
    /// The `impl Trait`s in the result that is being read.
    hidden: Vec<assumptions::Hidden<'i>>,
    /// How often an `impl` has been taken to fit though the index lacks a trait in its bounds.
    unseen_bounds: usize,
    /// Such a bound is taken not to hold.
    doubts_unseen: bool,
    /// How many trials are under way, whose findings will be thrown away.
    trials: usize,
    /// How many types, or traits, are being worked out inside each other.
    depth: usize,
    closures: Vec<closures::Seen<'i>>,
    whole_uses: closures::WholeUses,
    /// The nodes that are updates if the type is a stage's.
    assigned: Vec<(Vec<NodeId>, Ty)>,
    /// The types of what is indexed, by the node that indexes it.
    indexed: Map<NodeId, Ty>,
    /// What is left to do once every type is known.
    finally: Vec<Finally<'a, 'i>>,
}

type Finally<'a, 'i> = Box<dyn FnOnce(&mut Inference<'a, 'i>) -> Result<()> + 'a>;

impl<'a, 'i> Inference<'a, 'i> {
    pub fn new(evaluator: &'a mut Evaluator<'i>, instance: Instance) -> Self {
        Inference {
            index: evaluator.index,
            evaluator,
            unifier: Unifier::default(),
            types: Types::default(),
            around: Around {
                instance,
                ..Around::default()
            },
            queue: waiting::Queue::default(),
            assumptions: Vec::new(),
            projections: Set::default(),
            hidden: Vec::new(),
            unseen_bounds: 0,
            doubts_unseen: false,
            trials: 0,
            depth: 0,
            closures: Vec::new(),
            whole_uses: Default::default(),
            assigned: Vec::new(),
            indexed: Map::default(),
            finally: Vec::new(),
        }
    }

    /// The function must be the instance's item.
    pub fn function(mut self, function: &'i Function, body: &'i Node) -> Result<Types> {
        let checked =
            (self.declare_parameters(function)).and_then(|result| self.expect(body, &result));
        self.finish(checked, function.span)
    }

    /// The same, for one that has no body.
    pub fn declaration(mut self, function: &'i Function) -> Result<Types> {
        let checked = self.declare_parameters(function).map(drop);
        self.finish(checked, function.span)
    }

    /// Gives the type of the result.
    fn declare_parameters(&mut self, function: &'i Function) -> Result<Ty> {
        self.assume_bounds()?;
        for parameter in &function.parameters {
            let ty = self.written(&parameter.ty)?;
            if ty.contains(&schedules::is_for_schedules) {
                self.types.is_beyond_rust = true;
                self.enter_schedule(true);
            }
            self.declare(&parameter.pattern, &ty, false)?;
        }
        let result = self.written(&function.result)?;
        self.around.result = Some(result.clone());
        self.types.result = Some(result.clone());
        Ok(result)
    }

    /// An expression that stands alone. With no type given, it is an integer.
    pub fn constant(mut self, node: &'i Node, ty: Option<&Ty>) -> Result<Types> {
        // A length may stand in its item's own bounds, so it cannot rest on those.
        let item = self.around.instance.item.map(|item| self.index.item(item));
        let assumed = if matches!(item, Some(Item::Constant(_))) {
            self.assume_bounds()
        } else {
            Ok(())
        };
        let checked = assumed.and_then(|()| match ty {
            Some(ty) if ty.is_range() => {
                let found = self.infer(node)?;
                self.expect_range_of(node.span, &found, &ty.parts()[0])
            }
            Some(ty) => self.expect(node, ty),
            None => self.infer(node).map(drop),
        });
        self.finish(checked, node.span)
    }

    /// Works a type out with `find`, and resolves it.
    pub fn solved(mut self, find: impl FnOnce(&mut Self) -> Result<Ty>) -> Result<Ty> {
        let ty = find(&mut self)?;
        self.solve()?;
        Ok(self.unifier.resolve(&ty))
    }

    fn finish(mut self, checked: Result<()>, span: Span) -> Result<Types> {
        let solved = checked.and_then(|()| self.solve()).and_then(|()| {
            let mut steps = std::mem::take(&mut self.finally).into_iter();
            steps.try_for_each(|step| step(&mut self))?;
            self.refuse_hidden_moves()
        });
        self.classify_closures();
        let (mut types, unifier) = (std::mem::take(&mut self.types), &mut self.unifier);
        let mut resolve = |ty: &mut Ty| *ty = unifier.resolve(ty);
        let own_iterators = types.own_iterators.values_mut();
        types
            .of
            .values_mut()
            .chain(&mut types.result)
            .chain(own_iterators)
            .for_each(&mut resolve);
        for step in types.adjustments.values_mut().flat_map(|it| &mut it.derefs) {
            if let Deref::Overloaded(ty) = step {
                resolve(ty);
            }
        }
        for meaning in types.meanings.values_mut() {
            match meaning {
                Meaning::Associated(_, all)
                | Meaning::Function(_, all)
                | Meaning::StageMethod(all) => {
                    all.iter_mut().for_each(&mut resolve);
                }
                Meaning::Compare(left, right) => [left, right].into_iter().for_each(&mut resolve),
                Meaning::Numeric(_, ty) | Meaning::Cast(ty) | Meaning::OverloadedDeref(ty) => {
                    resolve(ty)
                }
                _ => {}
            }
        }
        for (nodes, ty) in &self.assigned {
            if self.unifier.pointee(ty).is_callable() {
                types.updates.extend(nodes);
            }
        }
        if self.unifier.is_exhausted() {
            refuse!(span, "the types here are too large: nest fewer tuples");
        }
        solved.map(|()| types)
    }

    fn agree(&mut self, span: Span, found: &Ty, expected: &Ty) -> Result<()> {
        if self.unifier.unify(found, expected) {
            return self.wake();
        }
        let are_numbers = self.unifier.is_scalar(found) && self.unifier.is_scalar(expected);
        let (found, expected) = (self.describe(found), self.describe(expected));
        let advice = match (found.as_str(), expected.as_str()) {
            ("Loop", _) => {
                ": in a schedule, a name that no variable has is a loop's, so check its spelling"
            }
            _ if found == expected => {
                ": two types have this name, in two modules or in two versions of one library"
            }
            (_, "bool") => "",
            _ if are_numbers => ": convert it with `as`",
            _ => "",
        };
        refuse!(span, "expected `{expected}`, found `{found}`{advice}")
    }

    fn describe(&mut self, ty: &Ty) -> String {
        self.index.describe(&self.unifier.sketch(ty))
    }

    /// Notes that an operation is applied to a type, which must be known to have the trait if it is generic.
    fn needs_bound(&mut self, ty: &Ty, name: &str) {
        let is_bounded = self
            .assumptions
            .iter()
            .any(|it| self.index.library_name(it.of.id) == Some(name));
        let is_opaque = self
            .unifier
            .sketch(ty)
            .contains(&|part| *part == Ty::opaque());
        self.types.is_beyond_rust |= is_opaque && !is_bounded;
    }

    fn fresh(&mut self) -> Ty {
        self.unifier.fresh(Class::Any)
    }

    fn mean(&mut self, id: NodeId, meaning: Meaning) {
        self.types.meanings.insert(id, meaning);
    }

    fn record(&mut self, id: NodeId, ty: Ty) -> Ty {
        self.types.of.insert(id, ty.clone());
        ty
    }

    fn surrounded<T>(&mut self, around: Around, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.around, around);
        self.enter_schedule(self.around.in_schedule);
        let result = work(self);
        self.enter_schedule(outer.in_schedule);
        self.around = outer;
        result
    }

    /// Runs `work`, and forgets what it declares.
    fn scoped<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.surrounded(self.around.clone(), work)
    }

    fn enter_schedule(&mut self, in_schedule: bool) {
        self.around.in_schedule = in_schedule;
        self.unifier.erases_stages = in_schedule;
    }

    /// Runs `work`, and takes back all that it learns.
    fn trial<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let snapshot = self.unifier.snapshot();
        self.trials += 1;
        let result = work(self);
        self.trials -= 1;
        self.unifier.roll_back(snapshot);
        result
    }

    /// Runs `work` one level deeper in types that are defined by each other.
    fn deeper<T>(&mut self, span: Span, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.evaluator.check_calls(span, self.depth)?;
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }
}

fn check_count(span: Span, wanted: usize, given: usize) -> Result<()> {
    if wanted != given {
        let plural = if wanted == 1 { "" } else { "s" };
        refuse!(span, "this takes {wanted} argument{plural}, not {given}");
    }
    Ok(())
}
