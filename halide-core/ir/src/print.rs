//! The IR as text. A large subexpression that is used twice is printed once, under a name.

use super::*;
use std::fmt::{self, Display, Formatter, Write};

/// Subexpressions up to this size are repeated rather than named.
const REPEATED_SIZE: u32 = 12;

#[derive(Default)]
struct Printer<'a> {
    pipeline: Option<&'a Pipeline>,
    /// Whether reads show the number of their source, since names may repeat.
    numbered: bool,
    /// Tells apart the variables and buffers that share a name.
    names: Map<u32, String>,
    uses_of_name: Map<&'static str, usize>,
    shared: Map<Expr, String>,
    temporaries: usize,
    depth: usize,
    text: String,
}

impl Printer<'_> {
    fn name(&mut self, id: u32, name: &'static str) -> String {
        let named = self.names.entry(id).or_insert_with(|| {
            let uses = self.uses_of_name.entry(name).or_default();
            *uses += 1;
            if *uses == 1 {
                name.to_owned()
            } else {
                format!("{name}'{uses}")
            }
        });
        named.clone()
    }

    fn var(&mut self, var: Var) -> String {
        self.name(var.id(), var.name())
    }

    fn buffer(&mut self, buffer: Buffer) -> String {
        self.name(buffer.id(), buffer.name())
    }

    fn source(&self, source: Source) -> String {
        match (self.pipeline, source) {
            (_, Source::Local(place)) => format!("local{place}"),
            (Some(pipeline), _) => {
                let name = pipeline.name_of(source);
                match source {
                    Source::Stage(StageId(id)) | Source::Table(TableId(id)) if self.numbered => {
                        format!("{name}#{id}")
                    }
                    _ => name.to_owned(),
                }
            }
            (None, Source::Stage(id)) => format!("stage{}", id.0),
            (None, Source::Input(id)) => format!("input{}", id.0),
            (None, Source::Table(id)) => format!("table{}", id.0),
        }
    }

    fn line(&mut self, text: impl Display) {
        writeln!(self.text, "{:indent$}{text}", "", indent = 2 * self.depth).expect("a string");
    }

    /// Prints a definition of each large subexpression that `roots` use more than once.
    fn name_shared(&mut self, roots: &[Expr]) {
        fn count(expr: Expr, uses: &mut Map<Expr, u32>, order: &mut Vec<Expr>) {
            let seen = uses.entry(expr).or_default();
            *seen += 1;
            if *seen == 1 && expr.tree_size() > REPEATED_SIZE {
                expr.kind()
                    .for_each_child(&mut |child| count(child, uses, order));
                order.push(expr);
            }
        }
        let (mut uses, mut order) = (Map::default(), Vec::new());
        roots
            .iter()
            .for_each(|&root| count(root, &mut uses, &mut order));
        self.shared.clear();
        for expr in order.into_iter().filter(|expr| uses[expr] > 1) {
            let (name, value) = (format!("%{}", self.temporaries), self.expr(expr));
            self.temporaries += 1;
            self.line(format_args!("{name} := {value}"));
            self.shared.insert(expr, name);
        }
    }

    fn list(&mut self, exprs: &[Expr]) -> String {
        exprs
            .iter()
            .map(|&expr| self.expr(expr))
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn call(&mut self, function: impl Display, arguments: &[Expr]) -> String {
        format!(
            "{}({})",
            function.to_string().to_lowercase(),
            self.list(arguments)
        )
    }

    /// `expr`, in brackets if its operator binds less tightly than `precedence`.
    fn operand(&mut self, expr: Expr, precedence: u8) -> String {
        let text = self.expr(expr);
        match infix(expr) {
            Some((_, own)) if own < precedence && !self.shared.contains_key(&expr) => {
                format!("({text})")
            }
            _ => text,
        }
    }

    fn masked(&mut self, access: String, mask: Expr) -> String {
        if mask.is_true() {
            access
        } else {
            format!("({access} if {})", self.expr(mask))
        }
    }

    fn expr(&mut self, expr: Expr) -> String {
        if let Some(name) = self.shared.get(&expr) {
            return name.clone();
        }
        let ty = expr.ty();
        match *expr.kind() {
            Kind::Int(value) if ty.scalar == Scalar::Bool => (value != 0).to_string(),
            Kind::Int(value) if ty.scalar == Scalar::Index => value.to_string(),
            Kind::Int(value) => format!("{value}{ty}"),
            Kind::Float(bits) if ty.scalar == Scalar::F32 => {
                format!("{:?}f32", f64::from_bits(bits) as f32)
            }
            Kind::Float(bits) => format!("{:?}f64", f64::from_bits(bits)),
            Kind::Var(var) => self.var(var),
            Kind::Cast(a) => self.call(ty, &[a]),
            Kind::CastInRange(a) => self.call(format_args!("{ty}_in_range"), &[a]),
            Kind::Bitcast(a) => self.call(format_args!("{ty}_from_bits"), &[a]),
            Kind::Unary(UnOp::Not, a) => format!("!{}", self.operand(a, u8::MAX)),
            Kind::Unary(op, a) => self.call(format_args!("{op:?}"), &[a]),
            Kind::Binary(op, a, b) if infix(expr).is_none() => {
                self.call(format_args!("{op:?}"), &[a, b])
            }
            Kind::Binary(_, a, b) | Kind::Compare(_, a, b) => {
                let (symbol, precedence) = infix(expr).expect("an infix operator");
                let (a, b) = (self.operand(a, precedence), self.operand(b, precedence + 1));
                format!("{a} {symbol} {b}")
            }
            Kind::Select(a, b, c) => self.call("select", &[a, b, c]),
            Kind::MulAdd(a, b, c) => self.call("mul_add", &[a, b, c]),
            Kind::Intrinsic(intrinsic, ref operands) => self.call(intrinsic.name(), operands),
            Kind::Assume(a, b, c) => self.call("assume", &[a, b, c]),
            Kind::Read(ref read) => {
                let mut text = format!("{}({})", self.source(read.source), self.list(&read.coords));
                if read.component > 0 {
                    text += &format!(".{}", read.component);
                }
                self.masked(text, read.guard)
            }
            Kind::Fold(ref fold, component) => {
                let state: Vec<_> = fold.accumulators.iter().map(|var| var.expr()).collect();
                format!(
                    "fold({} in {}{}..{}; {} = {} => {}).{component}",
                    self.var(fold.var),
                    if fold.reversed { "reversed " } else { "" },
                    self.expr(fold.start),
                    self.expr(fold.end),
                    self.list(&state),
                    self.list(&fold.initial),
                    self.list(&fold.next),
                )
            }
            Kind::Load {
                buffer,
                index,
                mask,
            } => {
                let access = format!("{}[{}]", self.buffer(buffer), self.expr(index));
                self.masked(access, mask)
            }
            Kind::Ramp { base, stride } => {
                self.call(format_args!("ramp{}", ty.lanes), &[base, stride])
            }
            Kind::Broadcast(a) => self.call(format_args!("x{}", ty.lanes), &[a]),
            Kind::Call(Callee::Print { ref texts }, ref operands) => {
                self.call(format_args!("dbg!{texts:?}"), operands)
            }
            Kind::Call(ref callee, ref operands) => {
                let whole = match callee {
                    Callee::Stage { parameters, .. } => format!(" of {parameters}"),
                    _ => String::new(),
                };
                format!(
                    "extern {ty} {}{whole}({})",
                    callee.name(),
                    self.list(operands)
                )
            }
            Kind::Concat(ref parts) => self.call("concat", parts),
            Kind::Shuffle(a, ref lanes) => format!("shuffle({}, {lanes:?})", self.expr(a)),
            Kind::Reduce(op, a) => self.call(format_args!("reduce_{op:?}{}", ty.lanes), &[a]),
        }
    }

    fn nested(&mut self, header: impl Display, body: &[Stmt]) {
        self.line(format_args!("{header}:"));
        self.depth += 1;
        self.block(body);
        self.depth -= 1;
    }

    fn block(&mut self, block: &[Stmt]) {
        for stmt in block {
            let mut roots = Vec::new();
            stmt.for_each_own_expr(&mut |expr| roots.push(expr));
            self.name_shared(&roots);
            let header = self.header(stmt);
            match stmt.blocks()[..] {
                [] => self.line(header),
                [then, otherwise] if !otherwise.is_empty() => {
                    self.nested(header, then);
                    self.nested("else", otherwise);
                }
                [body, ..] => self.nested(header, body),
            }
        }
    }

    fn sized(&mut self, buffers: &[(Buffer, Expr)]) -> String {
        let text =
            |&(buffer, n): &(Buffer, Expr)| format!("{}[..{}]", self.buffer(buffer), self.expr(n));
        buffers.iter().map(text).collect::<Vec<_>>().join(", ")
    }

    fn header(&mut self, stmt: &Stmt) -> String {
        match stmt {
            Stmt::Let(var, value) => format!("let {} = {}", self.var(*var), self.expr(*value)),
            Stmt::ThreadCount(var) => format!("let {} = thread_count()", self.var(*var)),
            Stmt::Store(store) => {
                let place = format!("{}[{}]", self.buffer(store.buffer), self.expr(store.index));
                let place = self.masked(place, store.mask);
                format!(
                    "{place} {} {}",
                    assignment(store.mode),
                    self.expr(store.value)
                )
            }
            Stmt::If { condition, .. } => format!("if {}", self.expr(*condition)),
            Stmt::For(l) | Stmt::Parallel(l, _) => {
                let kind = match (stmt, l.kind) {
                    (Stmt::Parallel(..), _) => "task".to_owned(),
                    (_, LoopKind::Serial) => "for".to_owned(),
                    (_, kind) => format!("{kind:?}").to_lowercase(),
                };
                let (var, min) = (self.var(l.var), self.expr(l.min));
                let flag = l
                    .goes_on()
                    .map(|flag| format!(" while {}", self.expr(flag)));
                let (extent, flag) = (self.expr(l.extent), flag.unwrap_or_default());
                format!("{kind} {var} from {min} count {extent}{flag}")
            }
            Stmt::Allocate(Allocation {
                buffer,
                extents,
                memory,
                alias,
                ..
            }) => {
                let (name, extents) = (self.buffer(*buffer), self.list(extents));
                let mut text = format!(
                    "allocate {name}: {}[{extents}] in {memory:?}",
                    buffer.element()
                );
                if let Some((condition, other)) = *alias {
                    text += &format!(", or {} if {}", self.buffer(other), self.expr(condition));
                }
                text
            }
            Stmt::Free(buffer) => format!("free {}", self.buffer(*buffer)),
            Stmt::Check {
                condition,
                code,
                message,
            } => {
                let mut text = format!("check {} else {code:?}", self.expr(*condition));
                for part in message {
                    text += &match part {
                        MessagePart::Text(words) => format!(" {words:?}"),
                        MessagePart::Value(value) => format!(" {{{}}}", self.expr(*value)),
                    };
                }
                text
            }
            Stmt::Prefetch { buffer, index } => {
                format!("prefetch {}[{}]", self.buffer(*buffer), self.expr(*index))
            }
            Stmt::Deliver(delivery) => format!(
                "deliver {}[..{}] to argument {}",
                self.buffer(delivery.items),
                self.expr(delivery.scalars),
                delivery.argument
            ),
            Stmt::Copy(copy) => {
                let sides = copy.sides.iter();
                let sides =
                    Vec::from_iter(sides.map(|it| format!("({})", self.list(&it.in_order()))));
                format!(
                    "copy to {}[{}] from {}[{}] over {}",
                    self.buffer(copy.to),
                    self.expr(copy.to_first),
                    self.buffer(copy.from),
                    self.expr(copy.from_first),
                    sides.join(" ")
                )
            }
            Stmt::Offer(offer) => match &offer.rearrangement {
                Rearrangement::Reorient(dimensions) => {
                    format!("offer to reorient {dimensions} dimensions")
                }
                Rearrangement::Divide(least) => {
                    format!(
                        "offer to divide into pieces of at least [{}]",
                        self.list(least)
                    )
                }
            },
            Stmt::Call(call) => {
                let mut text = |argument: &CallArgument| match argument {
                    CallArgument::Value(value) => self.expr(*value),
                    CallArgument::Buffer(window) => {
                        let dims: Vec<_> = window
                            .dims
                            .iter()
                            .map(|dim| format!("({})", self.list(dim)))
                            .collect();
                        format!(
                            "{}[{}] over {}",
                            self.buffer(window.buffer),
                            self.expr(window.first),
                            dims.join(" ")
                        )
                    }
                };
                format!(
                    "call {}({})",
                    call.symbol,
                    call.arguments
                        .iter()
                        .map(&mut text)
                        .collect::<Vec<_>>()
                        .join(", ")
                )
            }
            Stmt::StreamFence => "stream_fence".to_owned(),
            Stmt::Launch(launch) => format!(
                "launch kernel {} on ({}) of ({}) sharing {} with {} and ({})",
                launch.kernel,
                self.list(&launch.grid),
                self.list(&launch.threads),
                self.expr(launch.shared_bytes),
                self.captured(&launch.buffers),
                self.list(&launch.values),
            ),
            Stmt::UseOnHost { buffer, writes } => {
                let how = if *writes { "write" } else { "read" };
                format!("{how} {} on the host", self.buffer(*buffer))
            }
            Stmt::Barrier => "barrier".to_owned(),
            Stmt::Exchange(exchange) => format!(
                "let {} = {} from lane {} of {}",
                self.var(exchange.result),
                self.expr(exchange.value),
                self.expr(exchange.lane),
                exchange.width
            ),
            Stmt::Memoize { keys, results, .. } => {
                format!("memoize {} by {}", self.sized(results), self.sized(keys))
            }
            Stmt::Produce { name, .. } => format!("produce {name}"),
            Stmt::Realize(Realization {
                name,
                dims,
                order,
                memory,
                ..
            }) => {
                let mut text = format!("realize {name} in {memory:?}, order {order:?}");
                for dim in dims {
                    let relation = if dim.folded { "folded into" } else { "in" };
                    let (min, extent) = (self.expr(dim.min), self.expr(dim.extent));
                    text += &format!(
                        " [from {min} count {extent} {relation} {}]",
                        self.expr(dim.room)
                    );
                }
                text
            }
            Stmt::Provide {
                stage,
                site,
                values,
                mode,
            } => {
                let (name, site) = (self.source(Source::Stage(*stage)), self.list(site));
                format!("{name}({site}) {} {}", assignment(*mode), self.list(values))
            }
        }
    }

    fn captured(&mut self, buffers: &[CapturedBuffer]) -> String {
        let text = |captured: &CapturedBuffer| {
            let read = if captured.read { "r" } else { "" };
            let written = if captured.written { "w" } else { "" };
            format!("{}:{read}{written}", self.buffer(captured.buffer))
        };
        buffers.iter().map(text).collect::<Vec<_>>().join(", ")
    }

    fn kernel(&mut self, number: usize, kernel: &Kernel) {
        let bits = if kernel.narrow { 32 } else { 64 };
        let header = format!(
            "kernel {number} {}({}; {}) with {bits}-bit indices, at ({}) of ({})",
            kernel.name,
            self.captured(&kernel.buffers),
            self.typed(&kernel.parameters),
            self.list(&kernel.thread.map(Var::expr)),
            self.list(&kernel.block.map(Var::expr)),
        );
        self.nested(header, &[]);
        self.depth += 1;
        for shared in &kernel.shared {
            let (name, element) = (self.buffer(shared.buffer), shared.buffer.element());
            let (elements, offset) = (self.expr(shared.elements), self.expr(shared.offset));
            self.line(format_args!(
                "shared {name}: {element}[{elements}] at byte {offset}"
            ));
        }
        self.block(&kernel.body);
        self.depth -= 1;
    }

    fn stage(&mut self, stage: &Stage) {
        let vars: Vec<_> = stage.vars.iter().map(|var| var.expr()).collect();
        self.name_shared(&stage.values);
        let (vars, values) = (self.list(&vars), self.list(&stage.values));
        self.line(format_args!("{}({vars}) = {values}", stage.name));
        for update in &stage.updates {
            self.name_shared(&update.exprs());
            let mut header = if update.reassociate {
                "reassociate"
            } else {
                "update"
            }
            .to_owned();
            for UpdateLoop { var, range } in &update.loops {
                let range = match *range {
                    LoopRange::Domain(dim) => format!("domain {dim}"),
                    LoopRange::Range {
                        start,
                        end,
                        reversed,
                    } => {
                        let order = if reversed { "reversed " } else { "" };
                        format!("{order}{}..{}", self.expr(start), self.expr(end))
                    }
                };
                header += &format!(" for {} in {range}", self.var(*var));
            }
            self.line(format_args!("{header}:"));
            for Assignment {
                condition,
                site,
                values,
                ..
            } in &update.assignments
            {
                let place = format!("{}({})", stage.name, self.list(site));
                let (place, values) = (self.masked(place, *condition), self.list(values));
                self.line(format_args!("  {place} = {values}"));
            }
            for (place, local) in update.locals.iter().enumerate() {
                let (from, next) = (
                    self.var(update.loops[local.depth].var),
                    self.expr(local.next),
                );
                self.line(format_args!("  local{place}() = {next}, from 0 at {from}"));
            }
            for each in &update.breaks {
                let (left, condition) = (
                    self.var(update.loops[each.depth].var),
                    self.expr(each.condition),
                );
                self.line(format_args!("  break {left} if {condition}"));
            }
        }
    }

    fn iteration(&mut self, iteration: &Iteration) {
        let name = |this: &Self, stage| this.source(Source::Stage(stage));
        let clause = |this: &Self, word, stage: Option<StageId>| {
            stage.map_or(String::new(), |it| format!(" {word} {}", name(this, it)))
        };
        let count = iteration
            .count
            .map(|it| format!(" {} times", self.expr(it)));
        let test = clause(self, "while", iteration.test);
        self.line(format_args!("iterate{}{test}:", count.unwrap_or_default()));
        for each in &iteration.carried {
            let [state, next, result] =
                [each.state, each.next, each.result].map(|it| name(self, it));
            let (first, last) = (self.list(&each.first), self.list(&each.last));
            let advances = clause(self, "if", each.advances);
            self.line(format_args!(
                "  {state} = {next} over ({first})..=({last}){advances}, ending as {result}"
            ));
        }
    }

    fn buffer_argument(&mut self, role: impl Display, buffer: &BufferArgument) {
        let dims: Vec<_> = buffer
            .dims
            .iter()
            .flat_map(|d| [d.min.expr(), d.extent.expr()])
            .collect();
        let (
            BufferArgument {
                name,
                scalar,
                components,
                ..
            },
            dims,
        ) = (buffer, self.list(&dims));
        self.line(format_args!(
            "{role} {name}: [{scalar}; {components}] over ({dims})"
        ));
    }

    fn typed(&mut self, vars: &[Var]) -> String {
        let text = |&var: &Var| format!("{}: {}", self.var(var), var.ty());
        vars.iter().map(text).collect::<Vec<_>>().join(", ")
    }
}

fn infix(expr: Expr) -> Option<(&'static str, u8)> {
    Some(match expr.kind() {
        Kind::Binary(BinOp::Mul, ..) => ("*", 7),
        Kind::Binary(BinOp::Div, ..) => ("/", 7),
        Kind::Binary(BinOp::Rem, ..) => ("%", 7),
        Kind::Binary(BinOp::DivEuclid, ..) => ("div", 7),
        Kind::Binary(BinOp::RemEuclid, ..) => ("mod", 7),
        Kind::Binary(BinOp::Add, ..) => ("+", 6),
        Kind::Binary(BinOp::Sub, ..) => ("-", 6),
        Kind::Binary(BinOp::Shl, ..) => ("<<", 5),
        Kind::Binary(BinOp::Shr, ..) => (">>", 5),
        Kind::Compare(CmpOp::Eq, ..) => ("==", 4),
        Kind::Compare(CmpOp::Ne, ..) => ("!=", 4),
        Kind::Compare(CmpOp::Lt, ..) => ("<", 4),
        Kind::Compare(CmpOp::Le, ..) => ("<=", 4),
        Kind::Binary(BinOp::And, ..) => ("&", 3),
        Kind::Binary(BinOp::Xor, ..) => ("^", 2),
        Kind::Binary(BinOp::Or, ..) => ("|", 1),
        _ => return None,
    })
}

fn assignment(mode: StoreMode) -> String {
    match mode {
        StoreMode::Plain => "=".to_owned(),
        mode => format!("{mode:?}=").to_lowercase(),
    }
}

/// An expression whose reads show the names that they have in a pipeline.
pub struct ExprText<'a>(pub Expr, pub Option<&'a Pipeline>);

/// A block whose stages show the names that they have in a pipeline.
pub struct BlockText<'a>(pub &'a [Stmt], pub Option<&'a Pipeline>);

impl Display for ExprText<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut printer = Printer {
            pipeline: self.1,
            ..Printer::default()
        };
        printer.name_shared(&[self.0]);
        f.write_str(&printer.expr(self.0))?;
        printer
            .text
            .lines()
            .try_for_each(|definition| write!(f, " where {definition}"))
    }
}

impl Display for BlockText<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut printer = Printer {
            pipeline: self.1,
            ..Printer::default()
        };
        printer.block(self.0);
        f.write_str(&printer.text)
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        ExprText(*self, None).fmt(f)
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// The canonical text: everything that decides what the algorithm computes, and no span.
impl Display for Pipeline {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut printer = Printer {
            pipeline: Some(self),
            numbered: true,
            ..Printer::default()
        };
        let mode = if self.fast_math { " fast_math" } else { "" };
        printer.line(format_args!("pipeline {}{mode}", self.name));
        for argument in &self.arguments {
            match *argument {
                Argument::Scalar(index) => {
                    let vars = printer.typed(&self.scalars[index].vars);
                    printer.line(format_args!("scalar {vars}"));
                }
                Argument::Input(id) => printer.buffer_argument("input", &self.inputs[id.0]),
                Argument::Output(index) => {
                    let Output {
                        buffer,
                        stage,
                        in_place_of,
                        form,
                        variants: _,
                    } = &self.outputs[index];
                    let role = match form {
                        OutputForm::Grid if in_place_of.is_some() => "inout",
                        OutputForm::Grid => "output",
                        OutputForm::Value => "value",
                        OutputForm::List => "list",
                    };
                    printer.buffer_argument(format_args!("{role} of stage {}", stage.0), buffer);
                }
            }
        }
        for Table {
            name,
            extents,
            values,
            ..
        } in &self.tables
        {
            let values = printer.list(values);
            printer.line(format_args!("table {name}{extents:?} = {values}"));
        }
        for Precondition {
            condition,
            code,
            message,
        } in self.preconditions.iter().cloned()
        {
            printer.block(&[Stmt::Check {
                condition,
                code,
                message,
            }]);
        }
        self.stages.iter().for_each(|stage| printer.stage(stage));
        self.iterations.iter().for_each(|it| printer.iteration(it));
        f.write_str(&printer.text)
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut printer = Printer::default();
        let mode = if self.fast_math { " fast_math" } else { "" };
        printer.line(format_args!("fn {}{mode}", self.name));
        for parameter in &self.parameters {
            let text = match parameter {
                Parameter::Scalars(vars) => format!("scalar {}", printer.typed(vars)),
                Parameter::List(scalar) => format!("list of {scalar}"),
                Parameter::Buffer {
                    buffer, written, ..
                } => {
                    let vars = parameter.vars().into_iter();
                    let dims = printer.list(&vars.map(Var::expr).collect::<Vec<_>>());
                    let role = if *written { "output" } else { "input" };
                    format!(
                        "{role} {}: {}({dims})",
                        printer.buffer(*buffer),
                        buffer.element()
                    )
                }
            };
            printer.line(text);
        }
        for Constant { buffer, values } in &self.constants {
            let (name, values) = (printer.buffer(*buffer), printer.list(values));
            printer.line(format_args!("constant {name} = {values}"));
        }
        printer.block(&self.body);
        for (number, kernel) in self.kernels.iter().enumerate() {
            printer.kernel(number, kernel);
        }
        f.write_str(&printer.text)
    }
}
