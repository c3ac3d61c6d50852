//! Iterators of the program's own types.
//!
//! The evaluator knows an iterator by its value, and a struct's value does not say how to step it. So
//! wherever one is used as an iterator, the library's `stepped` wraps it in an adapter that calls its `next`.

use super::adapters::Adapter;
use super::places::referent;
use super::value::Value;
use super::{Evaluator, Flow};
use crate::ast::Receiver;
use crate::index::ItemId;
use crate::infer::{ITEMS, Inference, Instance, Meaning, Selection, Ty};
use halide_ir::Expr;
use halide_manifest::diagnostic::Span;

impl Evaluator<'_> {
    /// Whether a type is one of the program's own, behind any references.
    pub(super) fn is_own(&self, ty: &Ty) -> bool {
        self.index.own_record(ty.pointee()).is_some()
    }

    /// `into_iter`.
    pub(super) fn own_iterator(&mut self, span: Span, items: Value, ty: &Ty) -> Flow<Value> {
        if self.is_peekable(ty) {
            return self.peekable(span, items);
        }
        let (owner, types) = (self.index.known("IntoIterator"), std::slice::from_ref(ty));
        match self.selection(span, owner, types)? {
            Selection::Impl(block, _) if !self.index.is_library(block) => {
                let method = self.index.known_method("IntoIterator", "into_iter");
                let made = self.result_of(span, method, types)?;
                let items = self.call_item(span, method, types, vec![items])?;
                self.iterator_of(span, items, &made)
            }
            _ => self.call_trait(span, ("Stepped", "stepped"), types, vec![items]),
        }
    }

    /// `Iterator::name`, of an iterator of the program's own type, which is the first of `generics`.
    pub(super) fn own_iterator_method(
        &mut self,
        span: Span,
        method: ItemId,
        generics: &[Ty],
        mut arguments: Vec<Value>,
    ) -> Flow<Value> {
        let declared = self.index.declared(method);
        // The `next` of a `&mut` is that of what it refers to.
        if let ("next", Some((_, inner))) = (&*declared.name, generics[0].as_reference()) {
            let inner_reference = self.load(span, &referent(span, &arguments[0])?)?;
            return self.call_item(
                span,
                method,
                std::slice::from_ref(inner),
                vec![inner_reference],
            );
        }
        let passed = match declared.membership.and_then(|it| it.receiver) {
            Some(Receiver::Reference(mutability)) => Ty::reference(mutability, generics[0].clone()),
            _ => generics[0].clone(),
        };
        arguments[0] = self.own_iterator(span, arguments[0].clone(), &passed)?;
        let generics = [&[self.items_type(span, &generics[0])?], &generics[1..]].concat();
        self.iterator_method(span, &declared.name, &generics, arguments)
    }

    fn items_type(&mut self, span: Span, ty: &Ty) -> Flow<Ty> {
        let item = Inference::new(self, Instance::default()).solved(|it| it.item_of(span, ty))?;
        Ok(Ty::made(ITEMS, [item]))
    }

    /// An iterator whose items have the type `each`, with those made into iterators if they are the program's own.
    pub(super) fn of_iterators(&mut self, items: Value, each: &Ty) -> Value {
        if !self.is_own(each) {
            return items;
        }
        let convert = Meaning::Function(
            self.index.known_method("IntoIterator", "into_iter"),
            vec![each.clone()],
        );
        Value::adapted(
            Adapter::Map,
            [
                items,
                Expr::bool(false).into(),
                self.function_value(convert, Ty::unit()),
            ],
        )
    }
}
