//! Closures and functions as values, and calls of them.

use super::places::{self, Place, Root};
use super::scope::{Scope, Trace};
use super::state::{FrameKind, Jump};
use super::value::{Parts, Value};
use super::{Context, Evaluator, Flow, Stop, scalar, unexpected};
use crate::HelperUse;
use crate::ast::{Closure, Function, MethodCall, Mutability, Node, Pattern};
use crate::index::{Item, ItemId, Namespace, readable};
use crate::infer::{Capture, Inference, Instance, Meaning, Selection, Ty, Types};
use halide_ir::Map;
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use halide_manifest::span::join;
use std::rc::Rc;
use std::sync::Arc;

/// A closure's code. Its value has a part for each variable that it captures.
pub struct Captured {
    pub closure: Arc<Closure>,
    captures: Vec<(Capture, Held)>,
    scope: Scope,
}

/// How a closure holds a variable.
#[derive(Clone, Copy, PartialEq)]
enum Held {
    /// Nothing changes it while the closure lives, so the part is its value.
    Fixed,
    /// The part is a `&mut`.
    Borrowed,
    /// The part is the closure's own copy, which calls change.
    Owned,
}

/// A function that a path names.
pub struct Callable {
    pub meaning: Meaning,
    ty: Ty,
    trace: Trace,
}

/// What has been worked out for each list of generic arguments.
#[derive(Default)]
pub struct Instances {
    bodies: Map<(ItemId, Vec<Ty>), Rc<Types>>,
    selections: Map<(ItemId, Vec<Ty>), Selection>,
}

/// The code that a member of a trait stands for.
enum Dispatch {
    Item(ItemId, Vec<Ty>),
    /// The language or a `derive` provides it.
    Builtin,
}

/// A call of a method of stages or of the target, with everything evaluated.
pub struct Call<'a> {
    /// Of the method's name.
    pub span: Span,
    pub name: &'a str,
    pub arguments: &'a [Value],
    pub generics: &'a [Ty],
    pub result: Ty,
    pub syntax: &'a MethodCall,
}

impl Call<'_> {
    pub fn unknown<T>(&self) -> Flow<T> {
        refuse!(
            self.span,
            "in a pipeline, this has no method `{}`",
            self.name
        )
    }
}

impl Captured {
    pub fn is_same(&self, other: &Captured) -> bool {
        let held = |own: &Captured| Vec::from_iter(own.captures.iter().map(|(_, held)| *held));
        self.closure.id == other.closure.id
            && Rc::ptr_eq(&self.scope.types, &other.scope.types)
            && held(self) == held(other)
    }
}

impl Callable {
    pub fn is_same(&self, other: &Callable) -> bool {
        match (&self.meaning, &other.meaning) {
            (Meaning::Function(a, these), Meaning::Function(b, those)) => (a, these) == (b, those),
            _ => std::ptr::eq(self, other),
        }
    }
}

impl Value {
    /// Whether calling it changes it.
    fn has_state(&self) -> bool {
        self.contains(&|value| {
            matches!(value, Value::Closure(code, _) if code.captures.iter().any(|(_, held)| *held == Held::Owned))
        })
    }

    /// Whether calling it, or running through it, could change anything.
    pub(super) fn has_effects(&self) -> bool {
        self.has_state() || self.contains(&|value| matches!(value, Value::Reference(_)))
    }
}

impl<'i> Evaluator<'i> {
    pub(super) fn closure(&mut self, span: Span, closure: &Arc<Closure>) -> Flow<Value> {
        let facts = self
            .scope
            .types
            .closures
            .get(&closure.id)
            .cloned()
            .unwrap_or_default();
        let (mut captures, mut parts) = (Vec::new(), Vec::new());
        for capture in facts.captures {
            let variable = self.scope.variables.get(capture.id);
            let place = variable.map_or(Value::Unset.into(), |variable| variable.place.clone());
            let value = self.load(span, &place)?;
            let may_change =
                !matches!(place.root, Root::Fixed(_)) && (capture.is_written || value.has_state());
            let (held, part) = match (may_change, closure.is_move) {
                (false, _) => (Held::Fixed, value),
                (true, true) => (Held::Owned, value),
                (true, false) => (Held::Borrowed, place.into()),
            };
            captures.push((capture, held));
            parts.push(part);
        }
        let code = Captured {
            closure: closure.clone(),
            captures,
            scope: self.scope.clone(),
        };
        let function = Value::Closure(Rc::new(code), Rc::new(parts));
        match facts.element.filter(|_| self.context == Context::Stages) {
            Some(element) => {
                self.stage_of(span, &function, closure.parameters.len(), Some(&element))
            }
            None => Ok(function),
        }
    }

    pub(super) fn function_value(&self, meaning: Meaning, ty: Ty) -> Value {
        let trace = self.scope.trace.clone();
        Value::Function(Rc::new(Callable { meaning, ty, trace }))
    }

    /// A function that can be called many times, and keeps any state between the calls.
    pub(super) fn kept(&mut self, function: Value) -> Value {
        if function.has_state() {
            self.temporary(function).into()
        } else {
            function
        }
    }

    /// The same, for the function at a place.
    pub(super) fn function_at(&mut self, span: Span, place: Place) -> Flow<Value> {
        let function = self.load(span, &place)?;
        let changes = function.has_state() && !matches!(place.root, Root::Fixed(_));
        Ok(if changes { place.into() } else { function })
    }

    pub(super) fn call_node(
        &mut self,
        span: Span,
        callee: &Node,
        arguments: &[Node],
    ) -> Flow<Value> {
        let place = self.place(callee, Mutability::Shared)?;
        let (callee, arguments) = (self.function_at(span, place)?, self.eval_each(arguments)?);
        self.call(span, &callee, arguments)
    }

    pub(super) fn call(
        &mut self,
        span: Span,
        callee: &Value,
        arguments: Vec<Value>,
    ) -> Flow<Value> {
        match callee {
            Value::Reference(place) => {
                let function = self.load(span, place)?;
                self.call_at(span, &function, Some(place), arguments)
            }
            _ => self.call_at(span, callee, None, arguments),
        }
    }

    /// `home` is where the callee is kept, if its state must outlive the call.
    fn call_at(
        &mut self,
        span: Span,
        callee: &Value,
        home: Option<&Place>,
        arguments: Vec<Value>,
    ) -> Flow<Value> {
        match callee {
            Value::Stage(source, _) => {
                let coords = arguments
                    .iter()
                    .map(|argument| Ok(self.algebra.index(scalar(span, argument)?)));
                let coords = coords.collect::<Flow<_>>()?;
                self.read(span, *source, coords)
            }
            Value::Closure(code, parts) => {
                let home = home
                    .cloned()
                    .unwrap_or_else(|| self.temporary(callee.clone()));
                self.call_closure(span, code, parts, &home, arguments)
            }
            Value::Function(function) => {
                let outer = std::mem::replace(&mut self.scope.trace, function.trace.clone());
                let result = self.call_named(span, &function.meaning, &function.ty, arguments);
                self.scope.trace = outer;
                result
            }
            Value::Reference(_) => self.call(span, callee, arguments),
            Value::Either(condition, arms) => self.branch(span, *condition, &mut |this, holds| {
                let arm = usize::from(!holds);
                this.call_at(
                    span,
                    &arms[arm],
                    home.map(|home| home.field(arm)).as_ref(),
                    arguments.clone(),
                )
            }),
            _ => scalar(span, callee).and_then(|_| unexpected(span, "a stage or a function")),
        }
    }

    fn call_closure(
        &mut self,
        span: Span,
        code: &Captured,
        parts: &Parts,
        home: &Place,
        arguments: Vec<Value>,
    ) -> Flow<Value> {
        let mut scope = code.scope.clone();
        for (at, ((capture, held), part)) in code.captures.iter().zip(parts.iter()).enumerate() {
            let place = match held {
                Held::Fixed => part.clone().into(),
                Held::Borrowed => places::referent(span, part)?,
                Held::Owned => home.field(at),
            };
            scope.variables.push(capture.id, &capture.name, place);
        }
        let Closure {
            parameters, body, ..
        } = &*code.closure;
        self.in_scope(scope, |this| {
            this.run_body(span, parameters, arguments, body)
        })
    }

    /// `ty` is that of the function.
    fn call_named(
        &mut self,
        span: Span,
        meaning: &Meaning,
        ty: &Ty,
        arguments: Vec<Value>,
    ) -> Flow<Value> {
        let result = ty.parts().last().unwrap_or(ty);
        match meaning {
            // Its result is one of the library's iterators, whatever the `impl` returns.
            Meaning::Function(item, generics)
                if self.index.library_name(*item) == Some("into_iter") =>
            {
                self.iterator_of(span, arguments[0].clone(), &generics[0])
            }
            Meaning::Function(item, generics) => self.call_item(span, *item, generics, arguments),
            Meaning::Numeric(method, this) => {
                self.numeric_call(span, method, &arguments, this.scalar(), result.scalar())
            }
            Meaning::Variant(variant) => {
                self.bounded(span, self.record(result, *variant, arguments))
            }
            Meaning::Foreign(item) => self.call_out(span, *item, &arguments, result),
            _ => unexpected(span, "a function"),
        }
    }

    pub(super) fn method_call(&mut self, node: &Node, syntax: &MethodCall) -> Flow<Value> {
        let (span, name, ty) = (
            self.located(syntax.name_span),
            &*syntax.name,
            self.type_of(node.id),
        );
        let Some(meaning) = self.meaning(node.id) else {
            refuse!(span, "in a pipeline, this has no method `{name}`");
        };
        let receiver = match self.is_last_use(&meaning, &syntax.receiver) {
            true => self.value(&syntax.receiver)?,
            false => self.eval(&syntax.receiver)?,
        };
        let Meaning::StageMethod(generics) = &meaning else {
            let arguments = [vec![receiver], self.eval_each(&syntax.arguments)?].concat();
            if let ("push", Some(list), [Value::Reference(place), item @ Value::Stage(..)]) =
                (name, syntax.receiver.word(), &arguments[..])
            {
                let length = self.length_at(span, place)?;
                self.name_stage(item, &format!("{list}[{length}]"));
            }
            return self.call_named(span, &meaning, &ty, arguments);
        };
        let call = Call {
            span,
            name,
            arguments: &self.eval_each(if name == "inner" {
                &[]
            } else {
                &syntax.arguments
            })?,
            generics,
            result: ty.parts().last().unwrap_or(&ty).clone(),
            syntax,
        };
        match receiver {
            Value::Target => self.target_method(&call),
            Value::Unset => scalar(syntax.receiver.span, &receiver).map(Value::from),
            _ => self.stage_method(&call, &receiver),
        }
    }

    /// Whether a method of iterators borrows a temporary, whose position nothing can ask for later.
    fn is_last_use(&self, method: &Meaning, receiver: &Node) -> bool {
        let (Meaning::Function(item, generics), Some(adjustment)) =
            (method, self.scope.types.adjustments.get(&receiver.id))
        else {
            return false;
        };
        let declared = self.index.declared(*item);
        declared
            .membership
            .is_some_and(|it| it.parent == self.index.known("Iterator"))
            && &*declared.name != "by_ref"
            && !self.is_own(&generics[0])
            && adjustment.derefs.is_empty()
            && !places::is_place(receiver)
    }

    /// Calls a method of one of the library's traits. `types` are `Self` and the trait's other arguments.
    pub(super) fn call_trait(
        &mut self,
        span: Span,
        (owner, name): (&str, &str),
        types: &[Ty],
        arguments: Vec<Value>,
    ) -> Flow<Value> {
        self.call_item(span, self.index.known_method(owner, name), types, arguments)
    }

    pub(super) fn call_item(
        &mut self,
        span: Span,
        item: ItemId,
        generics: &[Ty],
        arguments: Vec<Value>,
    ) -> Flow<Value> {
        let (item, generics) = match self.dispatch(span, item, generics)? {
            Dispatch::Item(item, generics) => (item, generics),
            Dispatch::Builtin => {
                match self.builtin(span, &self.index.declared(item).name, generics, &arguments)? {
                    Some(result) => return Ok(result),
                    None => (item, generics.to_vec()),
                }
            }
        };
        let (index, declared) = (self.index, self.index.declared(item));
        let function = match &declared.item {
            Item::Function(function) => readable(function)?,
            _ => refuse!(
                span,
                "`{}` is not a function that a pipeline can call",
                declared.name
            ),
        };
        match (&function.body, index.is_library(item)) {
            (Some(body), true) => self
                .call_body(span, item, (function, body), &generics, arguments)
                .map_err(|stop| match stop {
                    Stop::Error(error) => self.at_use(error, span).into(),
                    left => left,
                }),
            (Some(body), false) => {
                self.note_call(join(function.span, body.span), self.located(span));
                self.enter(item, &generics, &function.name, span)?;
                let outer = self.helper.replace(function.name.clone());
                let result = self.call_body(span, item, (function, body), &generics, arguments);
                self.helper = outer;
                self.leave();
                result
            }
            (None, true) => self.native(span, item, &generics, arguments),
            (None, false) => refuse!(
                span,
                "the build script finds no body for `{}`, and it expands no macro",
                function.name
            ),
        }
    }

    pub(super) fn associated_constant(
        &mut self,
        span: Span,
        item: ItemId,
        generics: &[Ty],
    ) -> Flow<Value> {
        let name = &self.index.declared(item).name;
        match self.dispatch(span, item, generics)? {
            Dispatch::Item(item, generics) => {
                Ok(self.constant_item(item, &generics, name, span)?.0)
            }
            Dispatch::Builtin => refuse!(span, "`{name}` has no value"),
        }
    }

    /// Which `impl` serves a trait for these types.
    pub(super) fn selection(&mut self, span: Span, of: ItemId, types: &[Ty]) -> Flow<Selection> {
        let key = (of, types.to_vec());
        if let Some(known) = self.instances.selections.get(&key) {
            return Ok(known.clone());
        }
        let found = Inference::new(self, Instance::default()).selected(span, of, types)?;
        Ok(self
            .instances
            .selections
            .entry(key)
            .or_insert(found)
            .clone())
    }

    /// Follows a member of a trait to that of the `impl` for its generic arguments.
    fn dispatch(&mut self, span: Span, item: ItemId, generics: &[Ty]) -> Flow<Dispatch> {
        let (index, declared) = (self.index, self.index.declared(item));
        let parent = declared
            .membership
            .map(|it| (it.parent, index.item(it.parent)));
        let Some((of, Item::Trait(Ok(own)))) = parent else {
            return Ok(Dispatch::Item(item, generics.to_vec()));
        };
        let (of_trait, of_member) =
            generics.split_at(own.generics.parameters.len().min(generics.len()));
        // The library's iterators override nothing.
        if index.library_name(of) == Some("Iterator") && index.own_record(&of_trait[0]).is_none() {
            return Ok(Dispatch::Item(item, generics.to_vec()));
        }
        let selection = self.selection(span, of, of_trait)?;
        let Selection::Impl(block, arguments) = selection else {
            return Ok(Dispatch::Builtin);
        };
        self.rely_on(index.member_conditions(block, &declared.name));
        match (
            index.member(block, &declared.name, Namespace::Values),
            index.member_macro(block),
        ) {
            (Some(member), _) => {
                self.note_use(member);
                Ok(Dispatch::Item(member, [&arguments[..], of_member].concat()))
            }
            (None, Some(called)) => refuse!(
                span,
                "`{called}!` may define `{}` in its `impl`, and the build script expands no macro: write the member out",
                declared.name
            ),
            (None, None) => Ok(Dispatch::Item(item, generics.to_vec())),
        }
    }

    /// The type that a function's body returns.
    pub fn result_of(&mut self, span: Span, item: ItemId, generics: &[Ty]) -> Result<Ty> {
        let index = self.index;
        if let Dispatch::Item(item, generics) = self
            .dispatch(span, item, generics)
            .map_err(|stop| stop.at(span))?
            && let Item::Function(Ok(
                function @ Function {
                    body: Some(body), ..
                },
            )) = index.item(item)
        {
            self.enter(item, &generics, &function.name, span)?;
            let types = self.types_of(item, (function, body), &generics);
            self.leave();
            let types = types.map_err(|stop| stop.at(span))?;
            return Ok(types.result.clone().unwrap_or_else(Ty::unit));
        }
        refuse!(
            span,
            "the build script finds no body for `{}`",
            index.declared(item).name
        )
    }

    fn call_body(
        &mut self,
        span: Span,
        item: ItemId,
        code: (&'i Function, &'i Node),
        generics: &[Ty],
        arguments: Vec<Value>,
    ) -> Flow<Value> {
        let scope = Scope {
            types: self.types_of(item, code, generics)?,
            variables: Default::default(),
            trace: self.scope.trace.clone(),
            called_at: span,
        };
        let patterns = code.0.parameters.iter().map(|parameter| &parameter.pattern);
        self.in_scope(scope, |this| {
            this.run_body(span, patterns, arguments, code.1)
        })
    }

    fn types_of(
        &mut self,
        item: ItemId,
        (function, body): (&'i Function, &'i Node),
        generics: &[Ty],
    ) -> Flow<Rc<Types>> {
        let (index, key) = (self.index, (item, generics.to_vec()));
        if let Some(types) = self.instances.bodies.get(&key) {
            return Ok(types.clone());
        }
        if index.declared(item).is_marked && self.noted.insert(function.span) {
            self.notes.helpers.push(HelperUse {
                span: function.span,
                generics: index.arguments_text(item, generics, Some(index.declared(item).scope)),
            });
        }
        let types = Rc::new(
            Inference::new(self, index.instance(item, generics)?).function(function, body)?,
        );
        self.spend(function.span, types.of.len())?;
        Ok(self.instances.bodies.entry(key).or_insert(types).clone())
    }

    pub(super) fn run_body<'p>(
        &mut self,
        span: Span,
        parameters: impl IntoIterator<Item = &'p Pattern>,
        arguments: Vec<Value>,
        body: &Node,
    ) -> Flow<Value> {
        self.check_calls(span, self.calls)?;
        let mut pairs = parameters.into_iter().zip(arguments);
        pairs.try_for_each(|(pattern, argument)| self.bind_value(pattern, argument))?;
        // The library's own calls go only a few deep.
        let depth = usize::from(body.span.file != crate::library::FILE);
        self.calls += depth;
        let result = self.in_frame(span, FrameKind::Target(Jump::Return), &mut |this| {
            this.eval(body)
        });
        self.calls -= depth;
        result
    }
}
