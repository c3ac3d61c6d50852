//! Matching patterns against places.

use super::places::{Place, Root, Step};
use super::value::{Range, Value, size};
use super::{Evaluator, Flow, scalar, unexpected};
use crate::ast::{Form, Mutability, Node, NodeId, Pattern, Sequence, Word};
use crate::infer::Meaning;
use halide_ir::Expr;
use halide_ir::numerics::Operator;
use halide_manifest::diagnostic::Span;

/// One way for a pattern to match.
#[derive(Clone)]
struct Match {
    condition: Expr,
    bindings: Vec<Binding>,
}

#[derive(Clone)]
struct Binding {
    id: NodeId,
    name: Word,
    is_mutable: bool,
    value: Value,
}

/// What a pattern is matched for.
#[derive(Clone, Copy, PartialEq)]
enum Cases {
    /// The first case of a `|` that matches is taken, so they merge at once.
    Merged,
    /// A guard is tried with each case that matches.
    Apart,
}

fn when(condition: Expr) -> Vec<Match> {
    let bindings = Vec::new();
    Vec::from_iter((!condition.is_false()).then_some(Match {
        condition,
        bindings,
    }))
}

impl Evaluator<'_> {
    /// The place that some patterns will look at. It is read once, unless one borrows it mutably.
    pub(super) fn subject<'p>(
        &mut self,
        node: &Node,
        patterns: impl IntoIterator<Item = &'p Pattern>,
    ) -> Flow<Place> {
        match patterns.into_iter().any(Pattern::borrows_mutably) {
            true => self.place(node, Mutability::Mutable),
            false => self.eval(node).map(Place::from),
        }
    }

    /// Binds a pattern that cannot fail to a value of its own.
    pub(super) fn bind_value(&mut self, pattern: &Pattern, value: Value) -> Flow<()> {
        let place = if pattern.borrows_mutably() {
            self.temporary(value)
        } else {
            value.into()
        };
        self.bind(pattern, place).map(drop)
    }

    /// Declares a pattern's variables, and gives the condition under which it matches.
    pub(super) fn bind(&mut self, pattern: &Pattern, subject: Place) -> Flow<Expr> {
        let found = self.matches(pattern, subject, Cases::Merged)?.pop();
        Ok(found.map_or(Expr::bool(false), |found| self.declare_match(found)))
    }

    pub(super) fn bind_guarded(
        &mut self,
        pattern: &Pattern,
        subject: &Place,
        guard: &Node,
    ) -> Flow<Expr> {
        let (span, mut passed) = (self.located(guard.span), Vec::<Match>::new());
        for case in self.matches(pattern, subject.clone(), Cases::Apart)? {
            let earlier = passed
                .iter()
                .fold(Expr::bool(false), |any, it| any.or(it.condition));
            let is_tried = self
                .algebra
                .tidy(!earlier)
                .and(self.declare_match(case.clone()));
            let holds = self.branch(span, is_tried, &mut |this, holds| match holds {
                true => this.eval(guard),
                false => Ok(Expr::bool(false).into()),
            })?;
            let condition = scalar(span, &holds)?;
            passed.push(Match { condition, ..case });
        }
        let found = self.merged(span, passed)?;
        Ok(found.map_or(Expr::bool(false), |found| self.declare_match(found)))
    }

    fn declare_match(&mut self, found: Match) -> Expr {
        for Binding {
            id,
            name,
            is_mutable,
            value,
        } in found.bindings
        {
            let place = if is_mutable {
                self.temporary(value)
            } else {
                value.into()
            };
            self.scope.variables.push(id, &name, place);
        }
        found.condition
    }

    /// Variables that get their values later.
    pub(super) fn declare(&mut self, pattern: &Pattern) {
        if let (Form::Name { path, .. }, Some(Meaning::Binding(id, _))) =
            (&pattern.form, self.meaning(pattern.id))
        {
            let place = self.temporary(Value::Unset);
            self.scope.variables.push(id, &path.names[0], place);
        }
        pattern
            .children()
            .into_iter()
            .for_each(|child| self.declare(child));
    }

    pub(super) fn name_stages(&mut self, pattern: &Pattern) {
        if let Form::Name { .. } = pattern.form
            && let Some(variable) = self.scope.variables.get(pattern.id)
        {
            self.name_stage(&variable.value(), &variable.name.clone());
        }
        pattern
            .children()
            .into_iter()
            .for_each(|child| self.name_stages(child));
    }

    /// The first of some matches that holds.
    fn merged(&mut self, span: Span, mut cases: Vec<Match>) -> Flow<Option<Match>> {
        let condition = cases
            .iter()
            .fold(Expr::bool(false), |any, case| any.or(case.condition));
        let Some(Match { mut bindings, .. }) = cases.pop() else {
            return Ok(None);
        };
        for case in cases.iter().rev() {
            for binding in &mut bindings {
                if let Some(own) = case.bindings.iter().find(|own| own.id == binding.id) {
                    binding.value =
                        self.choose(span, case.condition, &own.value, &binding.value)?;
                }
            }
        }
        Ok(Some(Match {
            condition,
            bindings,
        }))
    }

    fn matches(&mut self, pattern: &Pattern, place: Place, cases: Cases) -> Flow<Vec<Match>> {
        let span = self.located(pattern.span);
        let place = self.followed(span, pattern.id, place, Mutability::Shared)?;
        match (&pattern.form, self.meaning(pattern.id)) {
            (Form::Any, _) => Ok(when(Expr::bool(true))),
            (Form::Typed(inner, _), _) => self.matches(inner, place, cases),
            (
                Form::Name {
                    path,
                    is_mutable,
                    also,
                    ..
                },
                Some(Meaning::Binding(id, borrow)),
            ) => {
                let binding = Binding {
                    id,
                    name: path.names[0].clone(),
                    is_mutable: *is_mutable,
                    value: self.borrow(
                        span,
                        place.clone(),
                        borrow.unwrap_or(Mutability::Shared),
                    )?,
                };
                let mut found = match also {
                    Some(also) => self.matches(also, place, cases)?,
                    None => when(Expr::bool(true)),
                };
                found
                    .iter_mut()
                    .for_each(|it| it.bindings.push(binding.clone()));
                Ok(found)
            }
            (Form::Name { path, .. }, _) => {
                let constant = self.named(span, pattern.id, &path.names[0])?;
                self.equals_constant(span, &place, constant).map(when)
            }
            (Form::Value(node), _) => {
                let constant = self.eval(node)?;
                self.equals_constant(span, &place, constant).map(when)
            }
            (Form::Either(each), _) => {
                let mut found = Vec::new();
                for case in each {
                    found.extend(self.matches(case, place.clone(), cases)?);
                }
                Ok(if cases == Cases::Apart {
                    found
                } else {
                    Vec::from_iter(self.merged(span, found)?)
                })
            }
            (Form::Reference(inner), Some(Meaning::Deref(mutability))) => {
                let place = self.deref(span, &place, mutability)?;
                self.matches(inner, place, cases)
            }
            (Form::Array(parts), _) => self.array_matches(span, parts, place, cases),
            (_, meaning) => self.record_matches(pattern, meaning, place, cases),
        }
    }

    fn equals_constant(&mut self, span: Span, place: &Place, constant: Value) -> Flow<Expr> {
        match (self.load(span, place)?, constant) {
            (value @ Value::Scalar(_), Value::Range(range)) => self.contains(span, range, &value),
            (value, constant) => self.equal(span, &value, &constant),
        }
    }

    /// A tuple, a struct or a variant.
    fn record_matches(
        &mut self,
        pattern: &Pattern,
        meaning: Option<Meaning>,
        mut place: Place,
        cases: Cases,
    ) -> Flow<Vec<Match>> {
        let (span, mut condition) = (self.located(pattern.span), Expr::bool(true));
        let variant = if let Some(Meaning::Variant(variant)) = meaning {
            variant
        } else {
            0
        };
        let mut value = self.load(span, &place)?;
        if let Value::Enum(tag, payloads) = value {
            condition = self.algebra.is_variant(tag, variant);
            (place, value) = (place.then(Step::Field(variant)), payloads[variant].clone());
            if condition.is_false() || matches!(value, Value::Unset) {
                return Ok(Vec::new());
            }
        }
        let Some(count) = value.parts().map(|fields| fields.len()) else {
            return scalar(span, &value).and_then(|_| unexpected(span, "a tuple or a struct"));
        };
        if let Root::Fixed(_) = place.root {
            place = value.into();
        }
        let record = self
            .type_of(pattern.id)
            .record()
            .and_then(|item| self.index.record(item));
        let fields: Option<Vec<_>> = match &pattern.form {
            Form::Tuple(parts) | Form::Constructor(_, parts) => {
                parts.placed(count).map(Iterator::collect)
            }
            Form::Struct(_, fields) => {
                let placed = fields
                    .iter()
                    .map(|(name, field)| Some((record?.variants[variant].field(name)?, field)));
                placed.collect()
            }
            _ => None,
        };
        let Some(fields) = fields else {
            return unexpected(span, "a pattern with this value's fields");
        };
        let parts = fields
            .into_iter()
            .map(|(at, field)| (field, place.field(at)));
        self.all_match(span, condition, parts.collect(), cases)
    }

    fn array_matches(
        &mut self,
        span: Span,
        parts: &Sequence,
        place: Place,
        cases: Cases,
    ) -> Flow<Vec<Match>> {
        let length = self.length_at(span, &place)?;
        let Some(items) = parts.placed(length) else {
            return Ok(Vec::new());
        };
        let items = items.map(|(at, item)| (item, Step::Item(size(at))));
        let rest = parts.rest.as_deref().map(|rest| {
            (
                rest,
                Step::Slice(parts.before.len(), length - parts.after.len()),
            )
        });
        let parts = items
            .chain(rest)
            .map(|(part, step)| (part, place.clone().then(step)));
        self.all_match(span, Expr::bool(true), parts.collect(), cases)
    }

    fn all_match(
        &mut self,
        span: Span,
        condition: Expr,
        parts: Vec<(&Pattern, Place)>,
        cases: Cases,
    ) -> Flow<Vec<Match>> {
        let mut all = when(condition);
        for (pattern, place) in parts {
            let own = self.matches(pattern, place, cases)?;
            self.spend(span, all.len() * own.len())?;
            let pairs = all
                .iter()
                .flat_map(|before| own.iter().map(move |own| (before, own)));
            let joined = pairs.map(|(before, own)| Match {
                condition: before.condition.and(own.condition),
                bindings: [&before.bindings[..], &own.bindings].concat(),
            });
            all = joined.collect();
        }
        Ok(all)
    }

    pub(super) fn contains(&mut self, span: Span, range: Range, value: &Value) -> Flow<Expr> {
        let below = if range.inclusive {
            Operator::Le
        } else {
            Operator::Lt
        };
        let mut inside = self.algebra.tidy(!range.is_spent);
        for (operator, end) in [(Operator::Ge, range.start), (below, range.end)] {
            if let Some(end) = end {
                inside = inside.and(self.binary(span, operator, value, &end.into())?);
            }
        }
        Ok(inside)
    }
}
