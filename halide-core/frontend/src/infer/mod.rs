//! Type inference, one function at a time, with its generic parameters known.
//!
//! A constraint that needs a type not yet known waits until the end. That lets a closure's
//! parameters take their types from its calls, which Rust itself cannot always do.

mod expressions;
mod methods;
mod names;
mod schedules;
mod structs;
mod types;

pub use names::is_named_constant;
pub use types::{Shape, Ty};

use super::ast::{Function, Node, NodeId, Word};
use super::eval::{Builtin, Evaluator, Value};
use super::index::ItemId;
use super::{FunctionClosure, StageClosure, limits};
use halide_ir::numerics::Slot;
use halide_ir::{Map, Set};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use types::{Class, I32, USIZE, Unifier};

/// What evaluation needs to know about one body.
#[derive(Default)]
pub struct Types {
    /// Of literals, casts, paths and method calls.
    pub of: Map<NodeId, Ty>,
    /// Of the paths and patterns that are not local variables.
    pub meanings: Map<NodeId, Meaning>,
    /// The closures that define stages.
    pub stages: Set<NodeId>,
    /// The assignments to stages, and the loops around them.
    pub updates: Set<NodeId>,
}

#[derive(Clone)]
pub enum Meaning {
    Constant(Value),
    Helper(ItemId, Vec<Ty>),
    Builtin(Builtin),
    Loop,
}

/// A generic parameter and its argument.
#[derive(Clone)]
pub struct Binding {
    pub name: Word,
    pub argument: Ty,
    /// The type of a `const` parameter.
    pub constant: Option<Ty>,
}

pub struct Inference<'a, 'i> {
    evaluator: &'a mut Evaluator<'i>,
    generics: Vec<Binding>,
    unifier: Unifier,
    types: Types,
    locals: Vec<(Word, Ty)>,
    /// The result types of the function and the closures being inferred.
    results: Vec<Ty>,
    waiting: Vec<Waiting>,
    closures: Vec<ClosureFacts>,
    /// The innermost closure being inferred, as a place in `closures`.
    closure: Option<usize>,
    /// The `for` loops being inferred.
    loops: Vec<NodeId>,
    /// The nodes that are updates if the type is a stage's.
    assigned: Vec<(Vec<NodeId>, Ty)>,
    /// The types of what has been indexed in the place being inferred.
    indexed: Vec<Ty>,
    /// The types on which a trait's method is called.
    with_traits: Vec<(Span, Ty)>,
}

struct ClosureFacts {
    id: NodeId,
    span: Span,
    ty: Ty,
    parent: Option<usize>,
    may_be_stage: bool,
}

/// `result` follows from `subject` by `rule`, once the outermost level of `subject` is known.
struct Waiting {
    span: Span,
    subject: Ty,
    rule: Rule,
    result: Ty,
    in_schedule: bool,
}

enum Rule {
    Call(Vec<(Ty, Span)>),
    Method(Word, Vec<Ty>, Vec<(Ty, Span)>),
    Field(usize),
    Member(Word),
    /// The field this far from the end, where the last is 1.
    FieldFromEnd(usize),
    Index(Ty, Span),
    /// What iterating yields.
    Item,
    /// What indexes a stage with these parameters.
    Site,
    Slot(Slot),
    /// The value among the two arguments of `constant_exterior_in`, given the second.
    Exterior(Ty),
    /// The stage that a function fills when it is given these arguments, if its type tells.
    Filled(Ty),
}

impl<'a, 'i> Inference<'a, 'i> {
    pub fn new(evaluator: &'a mut Evaluator<'i>, generics: Vec<Binding>) -> Self {
        Inference {
            evaluator,
            generics,
            unifier: Unifier::default(),
            types: Types::default(),
            locals: Vec::new(),
            results: Vec::new(),
            waiting: Vec::new(),
            closures: Vec::new(),
            closure: None,
            loops: Vec::new(),
            assigned: Vec::new(),
            indexed: Vec::new(),
            with_traits: Vec::new(),
        }
    }

    pub fn function(mut self, function: &Function) -> Result<Types> {
        for parameter in &function.parameters {
            let ty = self.written(&parameter.ty)?;
            self.unifier.erases_stages |= schedules::is_for_schedules(&ty);
            self.pattern(&parameter.pattern, &ty)?;
        }
        let result = self.written(&function.result)?;
        self.results.push(result.clone());
        let checked = self.expect(&function.body, &result);
        self.finish(checked, function.span)
    }

    /// An expression that stands alone. With no type given, it is an integer.
    pub fn constant(mut self, node: &Node, ty: Option<&Ty>) -> Result<Types> {
        let checked = match ty {
            Some(ty) => self.expect(node, ty),
            None => self.infer(node).map(drop),
        };
        self.finish(checked, node.span)
    }

    fn finish(mut self, checked: Result<()>, span: Span) -> Result<Types> {
        let solved = checked
            .and_then(|()| self.solve())
            .and_then(|()| self.refuse_traits_of_structs());
        self.classify_closures();
        let mut types = std::mem::take(&mut self.types);
        types
            .of
            .values_mut()
            .for_each(|ty| *ty = self.unifier.resolve(ty));
        for meaning in types.meanings.values_mut() {
            if let Meaning::Helper(_, generics) = meaning {
                generics
                    .iter_mut()
                    .for_each(|ty| *ty = self.unifier.resolve(ty));
            }
        }
        for (nodes, ty) in &self.assigned {
            if self.unifier.head(ty).is_callable() {
                types.updates.extend(nodes);
            }
        }
        if self.unifier.is_exhausted() {
            refuse!(span, "the types here are too large: nest fewer tuples");
        }
        solved.map(|()| types)
    }

    fn solve(&mut self) -> Result<()> {
        loop {
            let mut progressed = false;
            for waiting in std::mem::take(&mut self.waiting) {
                progressed |= self.attempt(waiting)?;
            }
            let unifier = &mut self.unifier;
            if !progressed
                && !self
                    .waiting
                    .iter()
                    .any(|waiting| unifier.settle(&waiting.subject))
            {
                break;
            }
        }
        // In a schedule, `inner` gives a value whose type only evaluation finds.
        match self.waiting.iter().find(|waiting| !waiting.in_schedule) {
            Some(waiting) => refuse!(
                waiting.span,
                "the type here is not known: write it where the value is defined"
            ),
            None => Ok(()),
        }
    }

    fn classify_closures(&mut self) {
        let mut within_stage: Vec<bool> = Vec::new();
        for closure in &self.closures {
            let ty = self.unifier.resolve(&closure.ty);
            let [parameters, result] = ty.parts() else {
                return;
            };
            let (span, parameters) = (closure.span, parameters.parts());
            let inside = closure.parent.is_some_and(|parent| within_stage[parent]);
            let is_stage = closure.may_be_stage
                && !inside
                && result.is_data()
                && parameters.iter().all(|ty| *ty == I32);
            within_stage.push(inside || is_stage);
            let notes = &mut self.evaluator.notes;
            let first = self.evaluator.noted.insert(span);
            if is_stage {
                self.types.stages.insert(closure.id);
            }
            if first && is_stage {
                notes.stages.push(StageClosure {
                    span,
                    dimensions: parameters.len(),
                    element: result.rust_text(),
                });
            } else if first {
                notes.functions.push(FunctionClosure {
                    span,
                    parameters: parameters.iter().map(Ty::rust_text).collect(),
                });
            }
        }
    }

    /// The type that follows from `subject` by `rule`, now or later.
    fn derive(&mut self, span: Span, subject: &Ty, rule: Rule) -> Result<Ty> {
        let (result, in_schedule) = (self.fresh(), self.unifier.erases_stages);
        self.attempt(Waiting {
            span,
            subject: subject.clone(),
            rule,
            result: result.clone(),
            in_schedule,
        })?;
        Ok(result)
    }

    /// Applies a rule, or leaves it waiting.
    fn attempt(&mut self, waiting: Waiting) -> Result<bool> {
        let subject = self.unifier.head(&waiting.subject);
        let is_number = matches!(
            self.unifier.class(&subject),
            Some(Class::Integer | Class::Float)
        );
        let knows_enough = is_number && matches!(waiting.rule, Rule::Exterior(_));
        if matches!(subject, Ty::Unknown(_) | Ty::Made(Shape::Coordinates, _)) && !knows_enough {
            self.waiting.push(waiting);
            return Ok(false);
        }
        let outer = std::mem::replace(&mut self.unifier.erases_stages, waiting.in_schedule);
        if let Some(found) = self.apply(waiting.span, &subject, &waiting.rule)? {
            self.agree(waiting.span, &found, &waiting.result)?;
        }
        self.unifier.erases_stages = outer;
        Ok(true)
    }

    fn apply(&mut self, span: Span, subject: &Ty, rule: &Rule) -> Result<Option<Ty>> {
        use Shape::{Array, Function, Iterator, Stage, Tuple};
        Ok(Some(match (rule, subject.shape(), subject.parts()) {
            (Rule::Call(arguments), ..) => {
                let (parameters, result) = self.callee(span, subject, arguments.len())?;
                self.agree_each(arguments, &parameters)?;
                result
            }
            (Rule::Method(name, generics, arguments), ..) => {
                let (parameters, result) =
                    self.method_signature(span, subject, name, generics, arguments.len())?;
                self.agree_each(arguments, &parameters)?;
                result
            }
            (&Rule::Field(field), Some(Tuple), parts) if field < parts.len() => {
                parts[field].clone()
            }
            (&Rule::FieldFromEnd(back), Some(Tuple), parts) if back <= parts.len() => {
                parts[parts.len() - back].clone()
            }
            (Rule::Member(name), _, parts) => parts[self.field(span, subject, name)?].clone(),
            (Rule::Field(_) | Rule::FieldFromEnd(_), ..) => refuse!(
                span,
                "`{}` has no such field",
                self.unifier.describe(subject)
            ),
            (Rule::Index(index, at), Some(Array), [element, _]) => match self.unifier.head(index) {
                Ty::Made(Iterator, item) => self
                    .agree(*at, &item[0], &USIZE)
                    .map(|()| Ty::list(element.clone()))?,
                _ => self.agree(*at, index, &USIZE).map(|()| element.clone())?,
            },
            (Rule::Index(index, at), Some(Function | Stage), [parameters, element])
                if !self.unifier.erases_stages =>
            {
                let site = self.derive(*at, parameters, Rule::Site)?;
                self.agree(*at, index, &site)?;
                element.clone()
            }
            (Rule::Index(..), Some(Stage), _) => subject.clone(),
            (Rule::Index(..), ..) => refuse!(
                span,
                "`{}` cannot be indexed",
                self.unifier.describe(subject)
            ),
            (Rule::Item, Some(Array | Iterator | Shape::Option), [item, ..]) => item.clone(),
            (Rule::Item, ..) => refuse!(
                span,
                "expected a range, an array or an iterator, found `{}`",
                self.unifier.describe(subject)
            ),
            (Rule::Filled(given), Some(Shape::Filler), [taken, stage]) => {
                self.agree(span, given, taken).map(|()| stage.clone())?
            }
            (Rule::Filled(_), ..) => return Ok(None),
            (Rule::Site, _, [_]) => I32,
            (Rule::Site, _, parts) => Ty::tuple(vec![I32; parts.len()]),
            (&Rule::Slot(slot), ..) => match (slot, subject.scalar()) {
                (Slot::Bytes, Some(this)) => Ty::Count(this.bytes().into()),
                (_, this) => return Ok(this.and_then(|this| slot.scalar(this)).map(Ty::Scalar)),
            },
            (Rule::Exterior(second), shape, parts) => {
                let first = parts.first().map(|first| self.unifier.head(first));
                let is_region = shape == Some(Iterator)
                    || first.is_some_and(|first| first.shape() == Some(Iterator));
                if is_region {
                    second.clone()
                } else {
                    subject.clone()
                }
            }
        }))
    }

    /// The parameters and the result of something that is called with `count` arguments.
    fn callee(&mut self, span: Span, callee: &Ty, count: usize) -> Result<(Vec<Ty>, Ty)> {
        if *callee == Ty::named("extern") {
            refuse!(
                span,
                "an `extern` function that a stage calls takes and returns scalars of a fixed width: for buffers, use `extern_stage`"
            );
        }
        let (true, [parameters, result]) = (callee.is_callable(), callee.parts()) else {
            refuse!(span, "`{}` cannot be called", self.unifier.describe(callee));
        };
        if let Ty::Made(Shape::Coordinates, dimensions) = self.unifier.head(parameters) {
            self.agree(
                span,
                &Ty::Count(count.min(limits::DIMENSIONS) as i128),
                &dimensions[0],
            )?;
        }
        let parameters = self.unifier.head(parameters).parts().to_vec();
        check_count(span, parameters.len(), count)?;
        Ok((parameters, result.clone()))
    }

    fn agree_each(&mut self, arguments: &[(Ty, Span)], parameters: &[Ty]) -> Result<()> {
        arguments
            .iter()
            .zip(parameters)
            .try_for_each(|((found, span), expected)| self.agree(*span, found, expected))
    }

    fn agree(&mut self, span: Span, found: &Ty, expected: &Ty) -> Result<()> {
        if self.unifier.unify(found, expected) {
            return Ok(());
        }
        let mut is_number =
            |ty| self.unifier.head(ty).scalar().is_some() || self.unifier.class(ty).is_some();
        let advice = if is_number(found) && is_number(expected) {
            ": convert it with `as`"
        } else {
            ""
        };
        let (found, expected) = (
            self.unifier.describe(found),
            self.unifier.describe(expected),
        );
        let advice = match (found.as_str(), expected.as_str()) {
            ("Loop", _) => {
                ": in a schedule, a name that no variable has is a loop's, so check its spelling"
            }
            (_, "bool") | ("_", _) | (_, "_") => "",
            _ => advice,
        };
        refuse!(span, "expected `{expected}`, found `{found}`{advice}")
    }

    fn fresh(&mut self) -> Ty {
        self.unifier.fresh(Class::Any)
    }
}

fn check_count(span: Span, wanted: usize, given: usize) -> Result<()> {
    if wanted != given {
        let plural = if wanted == 1 { "" } else { "s" };
        refuse!(span, "this takes {wanted} argument{plural}, not {given}");
    }
    Ok(())
}
