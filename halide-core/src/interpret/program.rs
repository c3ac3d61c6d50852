//! A function with its variables and nodes resolved to registers, and its buffers to slots.

use super::lanes::Lane;
use super::{FaultKind, Stop, Value};
use crate::ir::{Buffer, Expr, Kind, Map, Set, Source, StageId, Stmt, Var};

/// A run of lanes in the register file.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Register {
    pub first: usize,
    pub lanes: usize,
}

/// What a slot can be bound to memory for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Name {
    Buffer(Buffer),
    Component(StageId, usize),
}

/// One node of an expression.
pub(super) struct Operation {
    pub expr: Expr,
    /// In the order of [`Kind::for_each_child`].
    pub operands: Vec<Register>,
    pub result: Register,
    /// The memory that a load or a read touches.
    pub slot: usize,
}

/// A statement, with the operations that compute its own expressions.
pub(super) struct Step<'a> {
    pub stmt: &'a Stmt,
    pub operations: Vec<Operation>,
    /// In the order of [`Stmt::for_each_own_expr`].
    pub operands: Vec<Register>,
    /// The variable that the statement binds.
    pub bound: Register,
    /// The memory that the statement names, in the order of its fields.
    pub slots: Vec<usize>,
    pub blocks: Vec<Vec<Step<'a>>>,
}

#[derive(Default)]
pub(super) struct Resolver {
    /// The register file, with the constants in place.
    pub registers: Vec<Lane>,
    pub slots: Map<Name, usize>,
    leaves: Map<Expr, Register>,
    in_scope: Set<Var>,
}

impl Resolver {
    pub fn block<'a>(&mut self, block: &'a [Stmt]) -> Result<Vec<Step<'a>>, Stop> {
        let steps = block.iter().map(|stmt| self.step(stmt)).collect();
        for stmt in block {
            if let Stmt::Let(var, _) | Stmt::ThreadCount(var) = stmt {
                self.in_scope.remove(var);
            }
        }
        steps
    }

    pub fn bind(&mut self, var: Var) -> Result<Register, Stop> {
        if !self.in_scope.insert(var) {
            return Err(malformed(format!("`{}` shadows itself", var.name())));
        }
        Ok(self.leaf(var.expr()))
    }

    pub fn slot(&mut self, name: Name) -> usize {
        let next = self.slots.len();
        *self.slots.entry(name).or_insert(next)
    }

    fn step<'a>(&mut self, stmt: &'a Stmt) -> Result<Step<'a>, Stop> {
        let (mut roots, mut operations, mut done) = (Vec::new(), Vec::new(), Map::default());
        stmt.for_each_own_expr(&mut |expr| roots.push(expr));
        let operands = self.exprs(roots, &mut done, &mut operations)?;
        let bound = match stmt {
            Stmt::Let(var, value) if var.ty() != value.ty() => {
                return Err(malformed(format!(
                    "`{}` is bound to another type",
                    var.name()
                )));
            }
            Stmt::Let(var, _) | Stmt::ThreadCount(var) => self.bind(*var)?,
            Stmt::For(nest) | Stmt::Parallel(nest, _) => self.bind(nest.var)?,
            _ => Register::default(),
        };
        let slots = names(stmt)
            .into_iter()
            .map(|name| self.slot(name))
            .collect();
        let blocks = stmt.blocks().into_iter().map(|block| self.block(block));
        let blocks = blocks.collect::<Result<_, _>>()?;
        if let Stmt::For(nest) | Stmt::Parallel(nest, _) = stmt {
            self.in_scope.remove(&nest.var);
        }
        Ok(Step {
            stmt,
            operations,
            operands,
            bound,
            slots,
            blocks,
        })
    }

    fn exprs(
        &mut self,
        exprs: Vec<Expr>,
        done: &mut Map<Expr, Register>,
        operations: &mut Vec<Operation>,
    ) -> Result<Vec<Register>, Stop> {
        exprs
            .into_iter()
            .map(|expr| self.expr(expr, done, operations))
            .collect()
    }

    fn expr(
        &mut self,
        expr: Expr,
        done: &mut Map<Expr, Register>,
        operations: &mut Vec<Operation>,
    ) -> Result<Register, Stop> {
        if let Some(&register) = done.get(&expr) {
            return Ok(register);
        }
        let slot = match expr.kind() {
            Kind::Var(var) if !self.in_scope.contains(var) => {
                return Err(malformed(format!("`{}` is not in scope", var.name())));
            }
            Kind::Int(_) | Kind::Float(_) | Kind::Var(_) => return Ok(self.leaf(expr)),
            Kind::Fold(..) => return Err(malformed(format!("a fold was not lowered: {expr}"))),
            Kind::Load { buffer, .. } => self.slot(Name::Buffer(*buffer)),
            Kind::Read(read) => match read.source {
                Source::Stage(stage) => self.slot(Name::Component(stage, read.component)),
                _ => return Err(malformed(format!("a read was not lowered: {expr}"))),
            },
            _ => 0,
        };
        let mut children = Vec::new();
        expr.kind()
            .for_each_child(&mut |child| children.push(child));
        let operands = self.exprs(children, done, operations)?;
        let result = self.register(expr);
        operations.push(Operation {
            expr,
            operands,
            result,
            slot,
        });
        done.insert(expr, result);
        Ok(result)
    }

    fn leaf(&mut self, expr: Expr) -> Register {
        if let Some(&register) = self.leaves.get(&expr) {
            return register;
        }
        let register = self.register(expr);
        self.leaves.insert(expr, register);
        register
    }

    fn register(&mut self, expr: Expr) -> Register {
        let (first, lanes) = (self.registers.len(), expr.lanes() as usize);
        let initial = Lane::from(Value::of(expr).unwrap_or_default());
        self.registers.resize(first + lanes, initial);
        Register { first, lanes }
    }
}

fn names(stmt: &Stmt) -> Vec<Name> {
    let components = |stage, count| (0..count).map(move |place| Name::Component(stage, place));
    match stmt {
        Stmt::Store(store) => vec![Name::Buffer(store.buffer)],
        Stmt::Free(buffer) => vec![Name::Buffer(*buffer)],
        Stmt::Allocate(allocation) => std::iter::once(allocation.buffer)
            .chain(allocation.alias.map(|(_, other)| other))
            .map(Name::Buffer)
            .collect(),
        Stmt::Memoize { keys, results, .. } => keys
            .iter()
            .chain(results)
            .map(|&(buffer, _)| Name::Buffer(buffer))
            .collect(),
        Stmt::Realize(realization) => {
            let hoisted = realization.hoisted.iter().flatten().copied();
            components(realization.stage, realization.components.len())
                .chain(hoisted.map(Name::Buffer))
                .collect()
        }
        Stmt::Provide { stage, values, .. } => components(*stage, values.len()).collect(),
        _ => Vec::new(),
    }
}

pub(super) fn malformed(message: impl Into<String>) -> Stop {
    Stop::fault(FaultKind::Malformed, message)
}
