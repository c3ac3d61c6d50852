//! Local arrays that data indexes.
//!
//! In an algorithm, a value with several lanes is an array. It is made by `Broadcast` or `Concat`, and may be
//! selected, or be a fold's accumulator. Writing an item gives a new array, so `a[i] += 1` is
//! `a.with_item(i, a.item(i) + 1)`. Building the loops gives each array memory, and writes in place where it can.

use crate::{Callee, Expr, Kind, Scalar};

impl Expr {
    /// One item of an array. The `Index` is inside it.
    pub fn item(self, index: Expr) -> Expr {
        assert_eq!(index.ty(), Scalar::Index.into());
        Expr::new(
            Kind::Call(Callee::Item, vec![self, index]),
            self.scalar().into(),
        )
    }

    /// The array with one item replaced.
    pub fn with_item(self, index: Expr, value: Expr) -> Expr {
        assert_eq!(value.ty(), self.scalar().into());
        Expr::new(
            Kind::Call(Callee::WithItem, vec![self, index, value]),
            self.ty(),
        )
    }

    /// The array and the index, if this is an [item](Expr::item).
    pub fn as_item(self) -> Option<(Expr, Expr)> {
        match self.kind() {
            Kind::Call(Callee::Item, operands) => Some((operands[0], operands[1])),
            _ => None,
        }
    }
}
