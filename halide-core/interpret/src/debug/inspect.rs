//! Finds the values and the memory that the user names at a stop.

use super::Pause;
use crate::code::Name;
use crate::frames::Activation;
use crate::lanes::Lane;
use crate::peek::Known;
use crate::report::list;
use crate::{Frame, Value};
use halide_ir::{Buffer, Expr, Scalar, Source, Var};

/// The lanes or the components of a value, each with its type.
type Shown = Vec<(Lane, Scalar)>;

pub(super) fn usage() -> String {
    "Write `print NAME`, `print STAGE(x - 1, y)` or `print BUFFER[7]`.".to_owned()
}

impl Pause<'_> {
    pub(super) fn activation(&self) -> Option<&Activation> {
        self.chain.iter().rev().nth(self.frame)
    }

    pub(super) fn selected(&self) -> Option<Frame> {
        self.view.frames(&self.chain).into_iter().nth(self.frame)
    }

    /// A coordinate of the frame, an argument, a stage at the frame's point, or a lowered variable.
    pub(super) fn variable(&self, name: &str) -> Result<Shown, String> {
        let (view, own) = (&self.view, self.activation());
        let known = &mut own.map_or(Known::default(), Activation::known);
        let mut vars: Vec<Var> = own.map_or(Vec::new(), |own| own.vars(view.origins()));
        vars.extend(view.live.iter().chain(view.host_values.keys()));
        let Some(var) = vars.into_iter().find(|var| var.name() == name) else {
            let own = own.filter(|own| {
                view.origins()
                    .names
                    .get(&own.source)
                    .is_some_and(|it| it == name)
            });
            let point = own.and_then(|own| own.point.iter().copied().collect::<Option<Vec<_>>>());
            return self.point(
                name,
                &point.ok_or(format!("There is no variable `{name}` here."))?,
            );
        };
        let lanes = view
            .value(var.expr(), known)
            .ok_or(format!("`{name}` is optimised out."))?;
        Ok(lanes
            .into_iter()
            .map(|lane| (lane, var.ty().scalar))
            .collect())
    }

    pub(super) fn evaluate(&self, expr: &syn::Expr) -> Result<Shown, String> {
        let name = |expr: &syn::Expr| match expr {
            syn::Expr::Path(path) => path
                .path
                .get_ident()
                .map(ToString::to_string)
                .ok_or_else(usage),
            _ => Err(usage()),
        };
        let number = match expr {
            syn::Expr::Path(_) => return self.variable(&name(expr)?),
            syn::Expr::Paren(inner) => return self.evaluate(&inner.expr),
            syn::Expr::Call(call) => {
                let point: Result<Vec<_>, _> =
                    call.args.iter().map(|at| self.integer(at)).collect();
                return self.point(&name(&call.func)?, &point?);
            }
            syn::Expr::Index(at) => {
                let (name, index) = (name(&at.expr)?, self.integer(&at.index)?);
                let (memory, scalar, held) = self.memory(&name)?;
                let lane = self
                    .cell(memory, index)
                    .ok_or(format!("`{name}` has the indices {held:?}."))?;
                return Ok(vec![(lane, scalar)]);
            }
            syn::Expr::Lit(syn::ExprLit {
                lit: syn::Lit::Int(int),
                ..
            }) => int.base10_parse().ok(),
            syn::Expr::Unary(it) if matches!(it.op, syn::UnOp::Neg(_)) => {
                self.integer(&it.expr)?.checked_neg()
            }
            syn::Expr::Binary(it) => {
                let (a, b) = (self.integer(&it.left)?, self.integer(&it.right)?);
                match it.op {
                    syn::BinOp::Add(_) => a.checked_add(b),
                    syn::BinOp::Sub(_) => a.checked_sub(b),
                    syn::BinOp::Mul(_) => a.checked_mul(b),
                    syn::BinOp::Div(_) => a.checked_div(b),
                    syn::BinOp::Rem(_) => a.checked_rem(b),
                    _ => return Err(usage()),
                }
            }
            _ => return Err(usage()),
        };
        let number: i64 = number.ok_or("That overflows, or divides by 0.")?;
        Ok(vec![(Value::from(number).into(), Scalar::Index)])
    }

    fn integer(&self, expr: &syn::Expr) -> Result<i64, String> {
        match self.evaluate(expr)?[..] {
            [(Lane { value, flaw: None }, scalar)] if scalar.is_integer() => Ok(value.as_index()),
            _ => Err("Only integers that have values can be computed with.".to_owned()),
        }
    }

    /// The components of a stage, an input or a table at a point.
    fn point(&self, name: &str, point: &[i64]) -> Result<Shown, String> {
        let origins = self.view.origins();
        // Helpers may make several of one name, and then one that leads here is meant.
        let near = self.chain.iter().rev().map(|own| own.source);
        let mut all: Vec<_> = origins.names.keys().copied().collect();
        all.sort();
        let mut sources = near
            .chain(all)
            .filter(|it| origins.names.get(it).is_some_and(|it| it == name));
        let source = sources
            .next()
            .ok_or(format!("There is no stage or input `{name}`."))?;
        let mut layouts = origins.layouts.iter().filter(|(_, it)| it.source == source);
        let (rank, scalars): (_, Vec<_>) = match (source, layouts.next()) {
            (Source::Stage(id), _) => {
                let stage = &origins.stages[id.0];
                (
                    stage.vars.len(),
                    stage.values.iter().map(|it| it.scalar()).collect(),
                )
            }
            (_, Some((buffer, it))) => (it.dims.len(), vec![buffer.element(); it.components.len()]),
            _ => return Err(format!("`{name}` has no memory of its own.")),
        };
        if point.len() != rank {
            return Err(format!("`{name}` has {rank} dimensions."));
        }
        let read = |(at, scalar)| {
            Some((
                self.view.read(source, at, point, Expr::zero(scalar))?,
                scalar,
            ))
        };
        let value: Option<Shown> = scalars.into_iter().enumerate().map(read).collect();
        let point: Vec<_> = point.iter().copied().map(Some).collect();
        value.ok_or(format!(
            "{name}({}) is not in any memory that this code uses.",
            list(&point, "")
        ))
    }

    /// The slot, name and buffer of all the flat memory that is in reach.
    pub(super) fn memories(&self) -> Vec<(usize, &'static str, Buffer)> {
        let flat = |(name, &slot): (&Name, &usize)| match *name {
            Name::Buffer(buffer) => self
                .view
                .storage_of(buffer)
                .map(|_| (slot, buffer.name(), buffer)),
            Name::Component(..) => None,
        };
        let mut all: Vec<_> = self.view.code.slots.iter().filter_map(flat).collect();
        all.sort_by_key(|&(slot, ..)| slot);
        all
    }

    pub(super) fn memory(
        &self,
        name: &str,
    ) -> Result<(Buffer, Scalar, std::ops::Range<i64>), String> {
        let found = self
            .memories()
            .into_iter()
            .rfind(|&(_, own, _)| own == name);
        let found = found.and_then(|(.., buffer)| Some((buffer, self.view.storage_of(buffer)?)));
        let (buffer, storage) = found.ok_or(format!("There is no buffer `{name}` here."))?;
        Ok((
            buffer,
            storage.scalar,
            storage.first..storage.first + storage.cells.len() as i64,
        ))
    }

    pub(super) fn cell(&self, buffer: Buffer, index: i64) -> Option<Lane> {
        self.view
            .cell(Name::Buffer(buffer), &[index], Expr::index(index))
    }
}
