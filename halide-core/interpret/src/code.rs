//! A function's body or a kernel, decoded once into a list of instructions.
//!
//! Variables and nodes become registers, buffers become slots, and nested blocks become jumps. All
//! that a work item needs to go on is then its registers and its position in the list.
//!
//! ```text
//! for x in 0..n:          0  Begin of the loop    target 4, where to go if it is empty
//!     if x < w:           1  Begin of the `If`    target 3, where to go if it fails
//!         out[x] = 1      2  Begin of the store
//!                         3  End of the loop      target 0, whose body runs again
//! ```

use super::lanes::Lane;
use super::{Stop, Value, malformed};
use halide_analysis::Facts;
use halide_ir::{
    Buffer, DEVICE_ALIGNMENT, Exchange, Expr, Function, Kernel, Kind, Loop, LoopKind, Map,
    Parameter, Scalar, Set, Source, StageId, Stmt, Var,
};

#[derive(Default)]
pub(super) struct Code<'a> {
    pub instructions: Vec<Instruction<'a>>,
    /// The name of the kernel, if it is one.
    pub kernel: Option<&'a str>,
    /// The variables that have values from the start.
    pub parameters: Vec<Var>,
    /// The register file, with the constants in place.
    pub registers: Vec<Lane>,
    pub slots: Map<Name, usize>,
    /// By slot.
    pub names: Vec<Name>,
    /// The registers of variables and constants.
    pub leaves: Map<Expr, Register>,
    /// What computes the offset and the length of each of a kernel's shared buffers, and where.
    pub shared_layout: (Vec<Operation>, Vec<Register>),
}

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
    /// The bytes to which a device's code takes a load to be aligned.
    pub alignment: i64,
    /// Set for an `Index` that is held in 32 bits.
    pub wraps: bool,
}

/// A statement, with the operations that compute its own expressions, or the end of a block of one.
pub(super) struct Instruction<'a> {
    pub stmt: &'a Stmt,
    pub part: Part,
    /// Where to go if a block is skipped or, from an end, where its statement begins.
    pub target: usize,
    /// The statement around this one.
    pub parent: Option<usize>,
    /// The innermost stage that is being computed.
    pub stage: Option<(StageId, &'a str)>,
    pub operations: Vec<Operation>,
    /// In the order of [`Stmt::for_each_own_expr`].
    pub operands: Vec<Register>,
    /// The variable that the statement binds.
    pub bound: Register,
    /// Two lanes that outlast the operands, such as a loop's first and last index.
    pub state: usize,
    /// The memory that the statement names, in the order of its fields.
    pub slots: Vec<usize>,
    /// As [`Operation::alignment`], for a store.
    pub alignment: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Begin,
    /// The end of an `If`'s first block.
    Else,
    End,
}

impl<'a> Code<'a> {
    /// The first slots are those of the buffer parameters and then of the constants.
    pub fn of_function(function: &'a Function) -> Result<Self, Stop> {
        let mut decoder = Decoder::default();
        for parameter in &function.parameters {
            if let Parameter::Buffer { buffer, .. } = parameter {
                decoder.slot(Name::Buffer(*buffer));
            }
            parameter
                .vars()
                .iter()
                .try_for_each(|&var| decoder.bind(var).map(drop))?;
        }
        for constant in &function.constants {
            decoder.slot(Name::Buffer(constant.buffer));
        }
        decoder.finish(&function.body)
    }

    /// The first slots are those of the global buffers and then of the shared ones.
    pub fn of_kernel(kernel: &'a Kernel) -> Result<Self, Stop> {
        let mut decoder = Decoder {
            facts: Some(Facts::default()),
            ..Decoder::default()
        };
        let globals = kernel.buffers.iter().map(|global| global.buffer);
        let buffers = globals.chain(kernel.shared.iter().map(|part| part.buffer));
        for (place, buffer) in buffers.enumerate() {
            if decoder.slot(Name::Buffer(buffer)) != place {
                return Err(malformed(format!("a kernel lists {} twice", buffer.name())));
            }
        }
        for &var in &kernel.parameters {
            decoder.bind(var)?;
        }
        let sizes = kernel.shared.iter();
        let sizes: Vec<_> = sizes
            .flat_map(|part| [part.offset, part.elements])
            .collect();
        if sizes.iter().any(|size| size.touches_memory()) {
            return Err(malformed("the layout of shared memory depends on memory"));
        }
        decoder.code.shared_layout = decoder.roots(sizes)?;
        // The layout has 64 bits in any kernel, so the body needs constants of its own.
        (decoder.code.leaves).retain(|leaf, _| leaf.as_var().is_some());
        decoder.is_narrow = kernel.narrow;
        for &var in kernel.block.iter().chain(&kernel.thread) {
            decoder.bind(var)?;
        }
        decoder.code.kernel = Some(&kernel.name);
        decoder.finish(&kernel.body)
    }

    /// The first lane of a variable that the code binds.
    pub fn lane_of(&self, var: Var) -> usize {
        self.leaves[&var.expr()].first
    }

    /// The statements around an instruction, from the innermost.
    pub fn ancestors(&self, position: usize) -> impl Iterator<Item = &Instruction<'a>> {
        let parent = |inner: &&Instruction| inner.parent.map(|at| &self.instructions[at]);
        std::iter::successors(Some(&self.instructions[position]), parent).skip(1)
    }
}

impl Operation {
    /// An operation that stands in no code.
    pub fn pure(expr: Expr, operands: Vec<Register>) -> Operation {
        let lanes = expr.lanes() as usize;
        Operation {
            expr,
            operands,
            result: Register { first: 0, lanes },
            slot: 0,
            alignment: 1,
            wraps: false,
        }
    }
}

impl<'a> Instruction<'a> {
    pub fn is_store(&self) -> bool {
        matches!(self.stmt, Stmt::Store(_) | Stmt::Provide { .. })
    }

    pub fn as_loop(&self) -> Option<&'a Loop> {
        match self.stmt {
            Stmt::For(nest) | Stmt::Parallel(nest, _) => Some(nest),
            _ => None,
        }
    }

    /// Whether this is a loop whose iterations may run beside each other.
    pub fn has_tasks(&self) -> bool {
        use LoopKind::{Serial, Unrolled, Vectorized};
        match self.stmt {
            Stmt::For(nest) => !matches!(nest.kind, Serial | Vectorized | Unrolled),
            stmt => matches!(stmt, Stmt::Parallel(..)),
        }
    }
}

#[derive(Default)]
struct Decoder<'a> {
    code: Code<'a>,
    in_scope: Set<Var>,
    is_narrow: bool,
    /// In a kernel, what is known of the indices.
    facts: Option<Facts>,
    /// The nodes of the present statement.
    done: Map<Expr, Register>,
    operations: Vec<Operation>,
    /// Registers that the present statement has not taken, by their number of lanes.
    spare: Map<usize, Vec<Register>>,
}

impl<'a> Decoder<'a> {
    fn finish(mut self, body: &'a [Stmt]) -> Result<Code<'a>, Stop> {
        self.code.parameters = self.in_scope.iter().copied().collect();
        self.block(body, None)?;
        Ok(self.code)
    }

    fn block(&mut self, block: &'a [Stmt], parent: Option<usize>) -> Result<(), Stop> {
        let mark = self.facts.as_mut().map(Facts::mark);
        for stmt in block {
            self.statement(stmt, parent)?;
        }
        for stmt in block {
            if let Stmt::Let(var, _)
            | Stmt::ThreadCount(var)
            | Stmt::Exchange(Exchange { result: var, .. }) = stmt
            {
                self.in_scope.remove(var);
            }
        }
        if let (Some(facts), Some(mark)) = (&mut self.facts, mark) {
            facts.rewind(mark);
        }
        Ok(())
    }

    fn statement(&mut self, stmt: &'a Stmt, parent: Option<usize>) -> Result<(), Stop> {
        let mut roots = Vec::new();
        stmt.for_each_own_expr(&mut |expr| roots.push(expr));
        let mut begin = self.marker(stmt, Part::Begin, parent);
        (begin.operations, begin.operands) = self.roots(roots)?;
        begin.slots = names(stmt)
            .into_iter()
            .map(|name| self.slot(name))
            .collect();
        match *stmt {
            Stmt::Let(var, value)
            | Stmt::Exchange(Exchange {
                result: var, value, ..
            }) => {
                if var.ty() != value.ty() {
                    let name = var.name();
                    return Err(malformed(format!("`{name}` is bound to another type")));
                }
                begin.bound = self.bind(var)?;
                if let (Stmt::Let(..), Some(facts)) = (stmt, &mut self.facts)
                    && value.scalar() == Scalar::Index
                {
                    facts.define(var, value);
                }
            }
            Stmt::ThreadCount(var)
            | Stmt::For(Loop { var, .. })
            | Stmt::Parallel(Loop { var, .. }, _) => begin.bound = self.bind(var)?,
            Stmt::Store(store) => {
                begin.alignment = self.alignment(store.buffer, store.index, store.mask);
            }
            Stmt::Produce {
                stage, ref name, ..
            } => begin.stage = Some((stage, name)),
            _ => {}
        }
        let (first, blocks, nest) = (self.code.instructions.len(), stmt.blocks(), begin.as_loop());
        if !blocks.is_empty() {
            begin.state = self.register(2, Value::default()).first;
        }
        self.code.instructions.push(begin);
        let mut skips = first;
        for (number, block) in blocks.iter().enumerate() {
            self.block(block, Some(first))?;
            let (last, mut end) = (skips, self.marker(stmt, Part::End, Some(first)));
            (skips, end.target) = (self.code.instructions.len(), first);
            if let Some(goes_on) = nest.and_then(Loop::goes_on) {
                (end.operations, end.operands) = self.roots(vec![goes_on])?;
            }
            if !matches!(stmt, Stmt::If { .. }) {
                self.code.instructions.push(end);
            } else if number == 0 && !blocks[1].is_empty() {
                end.part = Part::Else;
                self.code.instructions.push(end);
            } else {
                skips = last;
            }
            self.code.instructions[last].target = self.code.instructions.len();
        }
        if let Some(nest) = nest {
            self.in_scope.remove(&nest.var);
        }
        Ok(())
    }

    fn marker(&self, stmt: &'a Stmt, part: Part, parent: Option<usize>) -> Instruction<'a> {
        Instruction {
            stmt,
            part,
            target: 0,
            parent,
            stage: parent.and_then(|parent| self.code.instructions[parent].stage),
            operations: Vec::new(),
            operands: Vec::new(),
            bound: Register::default(),
            state: 0,
            slots: Vec::new(),
            alignment: 1,
        }
    }

    fn bind(&mut self, var: Var) -> Result<Register, Stop> {
        if !self.in_scope.insert(var) {
            return Err(malformed(format!("`{}` shadows itself", var.name())));
        }
        Ok(self.leaf(var.expr()))
    }

    fn slot(&mut self, name: Name) -> usize {
        *self.code.slots.entry(name).or_insert_with(|| {
            self.code.names.push(name);
            self.code.names.len() - 1
        })
    }

    /// What computes one statement's expressions, and where they then are.
    fn roots(&mut self, roots: Vec<Expr>) -> Result<(Vec<Operation>, Vec<Register>), Stop> {
        let results = self.exprs(roots)?;
        let operations = std::mem::take(&mut self.operations);
        for &Operation { result, .. } in &operations {
            self.spare.entry(result.lanes).or_default().push(result);
        }
        self.done = Map::default();
        Ok((operations, results))
    }

    fn exprs(&mut self, exprs: Vec<Expr>) -> Result<Vec<Register>, Stop> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    fn expr(&mut self, expr: Expr) -> Result<Register, Stop> {
        let (slot, alignment) = match *expr.kind() {
            Kind::Var(var) if !self.in_scope.contains(&var) => {
                return Err(malformed(format!("`{}` is not in scope", var.name())));
            }
            Kind::Int(_) | Kind::Float(_) | Kind::Var(_) => return Ok(self.leaf(expr)),
            _ if self.done.contains_key(&expr) => return Ok(self.done[&expr]),
            Kind::Intrinsic(intrinsic, ref operands) => {
                return self.expr(intrinsic.expansion(operands));
            }
            Kind::Fold(..) => return Err(malformed(format!("a fold was not lowered: {expr}"))),
            Kind::Load {
                buffer,
                index,
                mask,
            } => (
                self.slot(Name::Buffer(buffer)),
                self.alignment(buffer, index, mask),
            ),
            Kind::Read(ref read) => match read.source {
                Source::Stage(stage) => (self.slot(Name::Component(stage, read.component)), 1),
                _ => return Err(malformed(format!("a read was not lowered: {expr}"))),
            },
            _ => (0, 1),
        };
        let mut children = Vec::new();
        expr.kind()
            .for_each_child(&mut |child| children.push(child));
        let operands = self.exprs(children)?;
        let lanes = expr.lanes() as usize;
        let spare = self.spare.get_mut(&lanes).and_then(Vec::pop);
        let result = spare.unwrap_or_else(|| self.register(lanes, Value::default()));
        self.operations.push(Operation {
            expr,
            operands,
            result,
            slot,
            alignment,
            wraps: self.is_narrow && expr.scalar() == Scalar::Index,
        });
        self.done.insert(expr, result);
        Ok(result)
    }

    /// The most that the analysis of congruences promises of a dense vector access in a kernel.
    fn alignment(&mut self, buffer: Buffer, index: Expr, mask: Expr) -> i64 {
        let (Some(facts), &Kind::Ramp { base, stride }) = (&mut self.facts, index.kind()) else {
            return 1;
        };
        if stride.as_int() != Some(1) || !mask.is_true() {
            return 1;
        }
        let (known, size) = (facts.congruence(base), buffer.element().bytes());
        let zeros = (known.modulus | known.remainder | DEVICE_ALIGNMENT).trailing_zeros();
        (i64::from(size) << zeros).min(DEVICE_ALIGNMENT)
    }

    fn leaf(&mut self, expr: Expr) -> Register {
        if let Some(&register) = self.code.leaves.get(&expr) {
            return register;
        }
        let mut value = Value::of(expr).unwrap_or_default();
        if self.is_narrow && expr.scalar() == Scalar::Index {
            value = value.in_32_bits();
        }
        let register = self.register(expr.lanes() as usize, value);
        self.code.leaves.insert(expr, register);
        register
    }

    fn register(&mut self, lanes: usize, value: Value) -> Register {
        let first = self.code.registers.len();
        self.code.registers.resize(first + lanes, value.into());
        Register { first, lanes }
    }
}

fn names(stmt: &Stmt) -> Vec<Name> {
    let components = |stage, count| (0..count).map(move |place| Name::Component(stage, place));
    match stmt {
        Stmt::Store(store) => vec![Name::Buffer(store.buffer)],
        Stmt::Copy(copy) => vec![Name::Buffer(copy.to), Name::Buffer(copy.from)],
        Stmt::Deliver(delivery) => vec![Name::Buffer(delivery.items)],
        Stmt::Free(buffer) | Stmt::UseOnHost { buffer, .. } => vec![Name::Buffer(*buffer)],
        Stmt::Allocate(allocation) => std::iter::once(allocation.buffer)
            .chain(allocation.alias.map(|(_, other)| other))
            .map(Name::Buffer)
            .collect(),
        Stmt::Memoize { keys, results, .. } => keys
            .iter()
            .chain(results)
            .map(|&(buffer, _)| Name::Buffer(buffer))
            .collect(),
        Stmt::Launch(launch) => launch
            .buffers
            .iter()
            .map(|captured| Name::Buffer(captured.buffer))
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
