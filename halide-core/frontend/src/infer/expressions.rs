//! The types of expressions, statements and patterns.

use super::types::{BOOL, Class, USIZE};
use super::{ClosureFacts, Inference, Rule, Shape, Ty};
use crate::ast::{Arm, Assign, Closure, Form, MethodCall, Node, Pattern, Piece, Statement, Syntax};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;

impl Inference<'_, '_> {
    pub(super) fn expect(&mut self, node: &Node, expected: &Ty) -> Result<()> {
        let found = match &node.syntax {
            Syntax::Closure(closure) => return self.closure(node, closure, expected),
            Syntax::Block(statements, tail) => {
                return self.block(node.span, statements, tail.as_deref(), expected);
            }
            _ if self.wants_loops(expected) => return self.loop_names(node, expected),
            _ => self.infer(node)?,
        };
        self.agree(node.span, &found, expected)
    }

    pub(super) fn infer(&mut self, node: &Node) -> Result<Ty> {
        let span = node.span;
        Ok(match &node.syntax {
            Syntax::Integer(_, suffix) => self.literal(node, suffix, Class::Integer)?,
            Syntax::Float(_, suffix) => self.literal(node, suffix, Class::Float)?,
            Syntax::Bool(_) => BOOL,
            Syntax::Text(_) => Ty::named("str"),
            Syntax::Path(path) => self.path(node, path)?,
            Syntax::Negate(a)
            | Syntax::Not(a)
            | Syntax::Deref(a)
            | Syntax::BorrowMut(a)
            | Syntax::Unsafe(a) => self.infer(a)?,
            Syntax::Binary(operator, a, b) => {
                let left = self.infer(a)?;
                self.second_operand(b, &left, operator.shifts())?;
                self.with_traits.push((span, left.clone()));
                if operator.compares() { BOOL } else { left }
            }
            Syntax::And(a, b) | Syntax::Or(a, b) => {
                self.expect_each([&**a, b], &BOOL).map(|()| BOOL)?
            }
            Syntax::Assign(assign) => self.assign(node, assign)?,
            Syntax::Cast(value, ty) => {
                let (from, to) = (self.infer(value)?, self.written(ty)?);
                if matches!(value.syntax, Syntax::Integer(..) | Syntax::Float(..)) {
                    // A bare literal takes the type that it is cast to, if it can.
                    self.unifier.unify(&from, &to);
                }
                self.record(node, to)
            }
            Syntax::Call(callee, arguments) => self.call(span, callee, arguments)?,
            Syntax::Method(call) => {
                let result = self.method_call(call)?;
                self.record(node, result)
            }
            Syntax::Field(base, field) => {
                let base = self.infer(base)?;
                self.derive(span, &base, Rule::Field(*field))?
            }
            Syntax::Member(base, name) => {
                let base = self.infer(base)?;
                let base = self.record(node, base);
                self.derive(span, &base, Rule::Member(name.clone()))?
            }
            Syntax::Struct(ty, fields, rest) => {
                self.struct_literal(node, ty, fields, rest.as_deref())?
            }
            Syntax::Index(base, index) => {
                let base = self.infer(base)?;
                let outer = std::mem::take(&mut self.indexed);
                let rule = Rule::Index(self.infer(index)?, index.span);
                self.indexed = outer;
                self.indexed.push(base.clone());
                self.derive(span, &base, rule)?
            }
            Syntax::Tuple(parts) => {
                Ty::tuple(self.infer_each(parts)?.into_iter().map(|(ty, _)| ty))
            }
            Syntax::Array(items) => Ty::array(self.common(items)?, Ty::Count(items.len() as i128)),
            Syntax::Repeat(item, length) => {
                self.expect(length, &USIZE)?;
                Ty::array(self.infer(item)?, self.length(length)?)
            }
            Syntax::Debug(value, _) => self.infer(value)?,
            Syntax::Vec(array) => match &array.syntax {
                Syntax::Repeat(item, length) => self
                    .expect(length, &USIZE)
                    .and_then(|()| self.infer(item))
                    .map(Ty::list)?,
                _ => Ty::list(self.infer(array)?.parts()[0].clone()),
            },
            Syntax::Range(start, end, _) => {
                Ty::iterator(self.common(start.iter().chain(end).map(|end| &**end))?)
            }
            Syntax::Block(..) | Syntax::Closure(_) => self.common([node])?,
            _ => self.control(node)?,
        })
    }

    fn control(&mut self, node: &Node) -> Result<Ty> {
        match &node.syntax {
            Syntax::If(condition, then, otherwise) => {
                self.expect(condition, &BOOL)?;
                if let Some(otherwise) = otherwise {
                    return self.common([&**then, otherwise]);
                }
                self.expect(then, &Ty::unit())?;
            }
            Syntax::Match(subject, arms) => return self.choice(subject, arms),
            Syntax::For(pattern, items, body) => {
                let (all, mark) = (self.infer(items)?, self.locals.len());
                let item = self.derive(items.span, &all, Rule::Item)?;
                self.pattern(pattern, &item)?;
                self.loops.push(node.id);
                self.infer(&body.block)?;
                self.loops.pop();
                self.locals.truncate(mark);
            }
            Syntax::While(condition, body) => {
                self.expect_each(condition.as_deref(), &BOOL)?;
                self.infer(&body.block)?;
                if condition.is_none() {
                    return Ok(self.fresh());
                }
            }
            Syntax::Return(value) => {
                let Some(result) = self.results.last().cloned() else {
                    refuse!(node.span, "there is no function here to return from");
                };
                self.expect_each(value.as_deref(), &result)?;
            }
            Syntax::Assert(condition, pieces) => {
                self.expect_each(condition.as_deref(), &BOOL)?;
                for piece in pieces {
                    if let Piece::Value(value) = piece {
                        self.infer(value)?;
                    }
                }
            }
            _ => {}
        }
        Ok(if diverges(node) {
            self.fresh()
        } else {
            Ty::unit()
        })
    }

    fn literal(&mut self, node: &Node, suffix: &str, class: Class) -> Result<Ty> {
        let ty = self.unifier.fresh(class);
        if !suffix.is_empty()
            && !Ty::primitive(suffix).is_some_and(|written| self.unifier.unify(&ty, &written))
        {
            refuse!(
                node.span,
                "a pipeline has no such `{suffix}` literal: its numbers have 8 to 64 bits"
            );
        }
        Ok(self.record(node, ty))
    }

    pub(super) fn record(&mut self, node: &Node, ty: Ty) -> Ty {
        self.types.of.insert(node.id, ty.clone());
        ty
    }

    fn second_operand(&mut self, node: &Node, first: &Ty, shifts: bool) -> Result<()> {
        if shifts {
            self.infer(node).map(drop)
        } else {
            self.expect(node, first)
        }
    }

    fn expect_each<'n>(
        &mut self,
        nodes: impl IntoIterator<Item = &'n Node>,
        expected: &Ty,
    ) -> Result<()> {
        nodes
            .into_iter()
            .try_for_each(|node| self.expect(node, expected))
    }

    /// The type that all of these have.
    fn common<'n>(&mut self, nodes: impl IntoIterator<Item = &'n Node>) -> Result<Ty> {
        let ty = self.fresh();
        self.expect_each(nodes, &ty)?;
        Ok(ty)
    }

    fn infer_each(&mut self, nodes: &[Node]) -> Result<Vec<(Ty, Span)>> {
        nodes
            .iter()
            .map(|node| Ok((self.infer(node)?, node.span)))
            .collect()
    }

    fn assign(&mut self, node: &Node, assign: &Assign) -> Result<Ty> {
        self.indexed.clear();
        let place = self.infer(&assign.place)?;
        for base in std::mem::take(&mut self.indexed) {
            self.assigned
                .push(([&self.loops[..], &[node.id]].concat(), base));
        }
        self.second_operand(
            &assign.value,
            &place,
            assign.operator.is_some_and(|operator| operator.shifts()),
        )?;
        Ok(Ty::unit())
    }

    fn call(&mut self, span: Span, callee: &Node, arguments: &[Node]) -> Result<Ty> {
        let callee = self.infer(callee)?;
        let callee = self.unifier.head(&callee);
        if let Ty::Unknown(_) = callee {
            let rule = Rule::Call(self.infer_each(arguments)?);
            return self.derive(span, &callee, rule);
        }
        let signature = self.callee(span, &callee, arguments.len())?;
        self.pass(arguments, signature)
    }

    fn pass(&mut self, arguments: &[Node], (parameters, result): (Vec<Ty>, Ty)) -> Result<Ty> {
        arguments
            .iter()
            .zip(&parameters)
            .try_for_each(|(argument, parameter)| self.expect(argument, parameter))?;
        Ok(result)
    }

    fn method_call(&mut self, call: &MethodCall) -> Result<Ty> {
        let (span, count) = (call.name_span, call.arguments.len());
        let receiver = self.infer(&call.receiver)?;
        if let Some(result) = self.directive(call, &receiver)? {
            return Ok(result);
        }
        let generics = call
            .generics
            .iter()
            .map(|ty| self.written(ty))
            .collect::<Result<Vec<_>>>()?;
        self.types
            .of
            .extend(generics.first().map(|first| (call.id, first.clone())));
        if matches!(
            self.unifier.class(&receiver),
            Some(Class::Any | Class::Parameter)
        ) {
            let first = self.closures.len();
            let rule = Rule::Method(
                call.name.clone(),
                generics,
                self.infer_each(&call.arguments)?,
            );
            let is_argument = |id| call.arguments.iter().any(|argument| argument.id == id);
            for closure in &mut self.closures[first..] {
                closure.may_be_stage &= &*call.name == "push" || !is_argument(closure.id);
            }
            return self.derive(span, &receiver, rule);
        }
        let receiver = self.unifier.head(&receiver);
        let signature = self.method_signature(span, &receiver, &call.name, &generics, count)?;
        self.pass(&call.arguments, signature)
    }

    fn choice(&mut self, subject: &Node, arms: &[Arm]) -> Result<Ty> {
        let (subject, result, mark) = (self.infer(subject)?, self.fresh(), self.locals.len());
        for arm in arms {
            self.pattern(&arm.pattern, &subject)?;
            self.expect_each(&arm.guard, &BOOL)?;
            self.expect(&arm.body, &result)?;
            self.locals.truncate(mark);
        }
        Ok(result)
    }

    fn block(
        &mut self,
        span: Span,
        statements: &[Statement],
        tail: Option<&Node>,
        expected: &Ty,
    ) -> Result<()> {
        let mark = self.locals.len();
        for statement in statements {
            match statement {
                Statement::Run(node) => drop(self.infer(node)?),
                Statement::Let(pattern, value) => {
                    let ty = self.declared(pattern, Class::Any)?;
                    self.expect_each(value, &ty)?;
                    self.pattern(pattern, &ty)?;
                }
                Statement::Schedule(block) => self.schedule(block)?,
            }
        }
        match (tail, statements.last()) {
            (Some(tail), _) => self.expect(tail, expected)?,
            (None, Some(Statement::Run(last))) if diverges(last) => {}
            (None, _) => self.agree(span, &Ty::unit(), expected)?,
        }
        self.locals.truncate(mark);
        Ok(())
    }

    fn declared(&mut self, pattern: &Pattern, otherwise: Class) -> Result<Ty> {
        match &pattern.form {
            Form::Typed(_, ty) => self.written(ty),
            _ => Ok(self.unifier.fresh(otherwise)),
        }
    }

    fn closure(&mut self, node: &Node, closure: &Closure, expected: &Ty) -> Result<()> {
        let parameters = closure
            .parameters
            .iter()
            .map(|pattern| self.declared(pattern, Class::Parameter));
        let parameters = parameters.collect::<Result<Vec<_>>>()?;
        let result = match &closure.result {
            Some(ty) => self.written(ty)?,
            None => self.fresh(),
        };
        // A closure's own type is a stage's, so that only a parameter or a type that is written
        // as a function asks for one.
        let ty = Ty::made(
            Shape::Stage,
            [Ty::tuple(parameters.clone()), result.clone()],
        );
        let wants_function = self.unifier.head(expected).shape() == Some(Shape::Function);
        let erases = std::mem::replace(&mut self.unifier.erases_stages, false);
        let (mark, parent) = (self.locals.len(), self.closure.replace(self.closures.len()));
        self.closures.push(ClosureFacts {
            id: node.id,
            span: node.span,
            ty: ty.clone(),
            parent,
            may_be_stage: !wants_function && !erases,
        });
        if wants_function {
            self.agree(
                node.span,
                &Ty::function(parameters.clone(), result.clone()),
                expected,
            )?;
        }
        self.agree(node.span, &ty, expected)?;
        self.unifier.erases_stages = erases;

        let loops = std::mem::take(&mut self.loops);
        closure
            .parameters
            .iter()
            .zip(&parameters)
            .try_for_each(|(pattern, ty)| self.pattern(pattern, ty))?;
        self.results.push(result.clone());
        self.expect(&closure.body, &result)?;
        self.results.pop();
        self.locals.truncate(mark);
        (self.closure, self.loops) = (parent, loops);
        Ok(())
    }

    /// Checks a pattern against a type, and declares its variables.
    pub(super) fn pattern(&mut self, pattern: &Pattern, ty: &Ty) -> Result<()> {
        let span = pattern.span;
        match &pattern.form {
            Form::Any => Ok(()),
            Form::Name { path, also, .. } => {
                if let Some(constant) = self.constant_pattern(pattern, path)? {
                    return self.agree(span, &constant, ty);
                }
                self.locals.push((path.names[0].clone(), ty.clone()));
                also.iter().try_for_each(|also| self.pattern(also, ty))
            }
            Form::Value(
                range @ Node {
                    syntax: Syntax::Range(..),
                    ..
                },
            ) => self.expect(range, &Ty::iterator(ty.clone())),
            Form::Value(value) => self.expect(value, ty),
            Form::Parts {
                parts,
                rest,
                array: true,
            } => {
                let element = self.fresh();
                let length = rest.map_or(Ty::Count(parts.len() as i128), |_| self.fresh());
                self.agree(span, &Ty::array(element.clone(), length), ty)?;
                parts
                    .iter()
                    .try_for_each(|part| self.pattern(part, &element))
            }
            Form::Parts {
                parts,
                rest,
                array: false,
            } => {
                if rest.is_none() {
                    let fields: Vec<_> = parts.iter().map(|_| self.fresh()).collect();
                    self.agree(span, &Ty::tuple(fields), ty)?;
                }
                for (place, part) in parts.iter().enumerate() {
                    let after_rest = rest.is_some_and(|rest| place >= rest);
                    let rule = if after_rest {
                        Rule::FieldFromEnd(parts.len() - place)
                    } else {
                        Rule::Field(place)
                    };
                    let field = self.derive(part.span, ty, rule)?;
                    self.pattern(part, &field)?;
                }
                Ok(())
            }
            Form::Struct(written, fields) => self.struct_pattern(pattern, written, fields, ty),
            Form::Some(inner) => {
                let content = self.fresh();
                self.agree(span, &Ty::option(content.clone()), ty)?;
                self.pattern(inner, &content)
            }
            Form::Either(cases) => {
                let mark = self.locals.len();
                cases.iter().try_for_each(|case| self.pattern(case, ty))?;
                if self.locals.len() > mark {
                    refuse!(
                        span,
                        "a pattern with `|` cannot bind names in a pipeline: write an arm for each case"
                    );
                }
                Ok(())
            }
            Form::Typed(inner, written) => {
                let written = self.written(written)?;
                self.agree(span, ty, &written)?;
                self.pattern(inner, &written)
            }
        }
    }
}

fn diverges(node: &Node) -> bool {
    use Syntax::{Assert, Break, Continue, Return, Unreachable};
    matches!(
        node.syntax,
        Return(_) | Break(_) | Continue(_) | Unreachable | Assert(None, _)
    )
}
