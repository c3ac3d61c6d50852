//! Statements. A failure sets `status` and jumps through the release of each enclosing allocation.

use super::expr::passed_type;
use super::operations::{self, type_name};
use super::{Writer, list, string, var_name};
use halide_ir::abi::PartKind;
use halide_ir::{
    Allocation, Buffer, CallArgument, Closure, ErrorCode, Expr, Loop, LoopKind, Memory,
    MessagePart, Scalar, StageCall, Stmt, Store, StoreMode,
};

/// The most elements of a kernel's private array that might become registers.
const MOST_CLEARED: i64 = 1024;

impl Writer {
    pub(super) fn block(&mut self, block: &[Stmt]) {
        for stmt in block {
            self.forget_values();
            self.stmt(stmt);
        }
        self.forget_values();
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt {
            &Stmt::Let(var, value) if value.lanes() > 1 => self.fill(&var_name(var), value),
            &Stmt::Let(var, value) => {
                let (ty, value) = (type_name(value.scalar()), self.value(value));
                self.reusable.bind(var);
                self.line(format_args!("const {ty} {} = {value};", var_name(var)));
            }
            &Stmt::ThreadCount(var) => self.line(format_args!(
                "const int64_t {} = runtime->thread_count(runtime);",
                var_name(var)
            )),
            &Stmt::Store(store) => match store.mode {
                StoreMode::Atomic(op) if self.is_opencl => self.device_atomic(store, op),
                _ => self.store(store),
            },
            Stmt::If {
                condition,
                then,
                otherwise,
            } => {
                let condition = self.value(*condition);
                self.nested(format_args!("if ({condition})"), then);
                if !otherwise.is_empty() {
                    self.nested("else", otherwise);
                }
            }
            Stmt::For(repeat) if repeat.kind == LoopKind::Serial => {
                let (var, min, extent) = (
                    var_name(repeat.var),
                    self.value(repeat.min),
                    self.value(repeat.extent),
                );
                let extent = self.steps(extent, &repeat.body);
                let ty = type_name(repeat.var.ty().scalar);
                self.reusable.bind(repeat.var);
                self.nested(
                    format_args!("for ({ty} {var} = {min}; {var} - {min} < {extent}; {var}++)"),
                    &repeat.body,
                );
            }
            Stmt::Parallel(repeat, closure) => self.parallel(repeat, closure),
            Stmt::Allocate(allocation) => self.allocate(allocation),
            Stmt::Free(buffer) => self.release(*buffer),
            Stmt::Check {
                condition,
                code,
                message,
            } => {
                let condition = self.value(*condition);
                self.open(format_args!("if (!{condition})"));
                let parts = message.iter().map(|part| self.part(part)).collect();
                self.fail(*code, parts);
                self.close();
            }
            // These only affect speed, and C has no way to say them.
            Stmt::Prefetch { .. } | Stmt::StreamFence => {}
            Stmt::Memoize {
                keys,
                results,
                body,
            } => self.memoize(keys, results, body),
            Stmt::Launch(launch) => self.launch(launch),
            &Stmt::UseOnHost { buffer, writes } => self.use_on_host(buffer, writes),
            Stmt::Barrier | Stmt::Exchange(_) if !self.is_opencl => {
                self.refuse("it has a kernel's statement outside one")
            }
            Stmt::Barrier => self.barrier("CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE"),
            &Stmt::Exchange(exchange) => self.exchange(exchange),
            Stmt::Call(call) => self.call_stage(call),
            Stmt::Produce { body, .. } => self.nested("", body),
            Stmt::For(_) | Stmt::Realize(_) | Stmt::Provide { .. } => {
                self.refuse("it is not wholly lowered")
            }
        }
    }

    fn nested(&mut self, header: impl std::fmt::Display, body: &[Stmt]) {
        self.open(header);
        self.block(body);
        self.close();
    }

    fn store(
        &mut self,
        Store {
            buffer,
            index,
            value,
            mask,
            mode,
        }: Store,
    ) {
        // Every lane is read before any is written.
        for operand in [index, value, mask] {
            if operand.lanes() > 1 && operand.has_loads() {
                self.array(operand);
            }
        }
        self.each_lane(&[index, value, mask], |this, _| {
            let (scalar, new) = (value.scalar(), this.value(value));
            let element = format!("{}[{}]", this.buffer_name(buffer), this.value(index));
            let guard = if mask.is_true() {
                String::new()
            } else {
                format!("if ({}) ", this.value(mask))
            };
            let (ty, combined) = (type_name(scalar), |op| {
                operations::binary(op, "old", &new, scalar)
            });
            match mode {
                StoreMode::Plain | StoreMode::Stream => {
                    this.line(format_args!("{guard}{element} = {new};"))
                }
                StoreMode::Combine(op) => this.line(format_args!(
                    "{guard}{{ const {ty} old = {element}; {element} = {}; }}",
                    combined(op)
                )),
                StoreMode::Atomic(op) => {
                    this.uses_atomics = true;
                    this.open(guard.trim_end());
                    this.line(format_args!(
                        "_Atomic {ty} *const place = (_Atomic {ty} *)&{element};"
                    ));
                    this.line(format_args!("{ty} old = atomic_load(place);"));
                    this.line(format_args!(
                        "while (!atomic_compare_exchange_weak(place, &old, ({ty})({}))) {{}}",
                        combined(op)
                    ));
                    this.close();
                }
            }
        });
    }

    /// Writes the loop's body as a function of its own, which takes a structure of what it captures.
    fn parallel(&mut self, repeat: &Loop, closure: &Closure) {
        let scalars = closure.vars.iter().map(|&var| {
            let pointer = if var.ty().is_vector() { "*const " } else { "" };
            (
                format!("const {} {pointer}", type_name(var.ty().scalar)),
                var_name(var),
            )
        });
        let buffers = closure
            .buffers
            .iter()
            .map(|captured| captured.buffer)
            .filter(|buffer| !self.constants.contains_key(buffer));
        let pointers = buffers.flat_map(|buffer| {
            let name = self.buffer_name(buffer);
            let mirror = ("struct hl_mirror *const ".into(), format!("{name}_mirror"));
            let host = (format!("{} *const ", type_name(buffer.element())), name);
            [
                Some(host),
                self.mirrored.contains(&buffer).then_some(mirror),
            ]
        });
        let fields: Vec<_> = [("const char ".into(), "never_empty".into())]
            .into_iter()
            .chain(scalars)
            .chain(pointers.flatten())
            .collect();
        let task = format!("hl_task_{}", self.temporary());
        let declared: String = fields
            .iter()
            .map(|(ty, name)| format!("    {ty}{name};\n"))
            .collect();
        self.finished += &format!("\nstruct {task} {{\n{declared}}};\n");

        let parameters = format!(
            "const struct hl_runtime *runtime, const void *closure, int64_t {}",
            var_name(repeat.var)
        );
        self.function(&format!("static int32_t {task}({parameters})"), |this| {
            for (ty, name) in &fields[1..] {
                this.line(format_args!(
                    "{ty}{name} = ((const struct {task} *)closure)->{name};"
                ));
            }
            this.block(&repeat.body);
        });

        let (min, extent, captured) = (
            self.value(repeat.min),
            self.value(repeat.extent),
            self.temporary(),
        );
        self.line(format_args!(
            "const struct {task} {captured} = {{0, {}}};",
            list(&fields[1..], |field| field.1.clone())
        ));
        self.line(format_args!("if ({extent} > 0) status = runtime->parallel_for(runtime, {task}, &{captured}, {min}, {extent});"));
        self.pass_on_failure();
    }

    fn allocate(&mut self, allocation: &Allocation) {
        let Allocation { buffer, memory, .. } = *allocation;
        let (name, ty) = (self.buffer_name(buffer), type_name(buffer.element()));
        self.open("");
        let alias = allocation
            .alias
            .map(|(condition, other)| (self.value(condition), self.buffer_name(other)));
        let elements = allocation
            .extents
            .iter()
            .try_fold(1i64, |all, extent| all.checked_mul(extent.as_i64()?));
        // PoCL may give all threads the same copy of a pointer to a private array.
        let is_direct = self.is_opencl && alias.is_none() && !memory.is_dynamic();
        let array = match is_direct {
            true => name.clone(),
            false => format!("{name}_own"),
        };
        match (memory, elements) {
            _ if memory.is_dynamic() => {
                self.allocate_on_heap(allocation, alias.as_ref().map_or("0", |alias| &alias.0))
            }
            // Spare lanes compute on unwritten values, which a compiler that sees one may punish.
            (Memory::Stack | Memory::Register, Some(elements @ ..=MOST_CLEARED))
                if self.is_opencl =>
            {
                self.line(format_args!("{ty} {array}[{}] = {{0}};", elements.max(1)))
            }
            (Memory::Stack | Memory::Register, Some(elements)) => self.line(format_args!(
                "_Alignas(64) {ty} {array}[{}];",
                elements.max(1)
            )),
            _ => self.refuse(&format!(
                "`{}` cannot be allocated in {memory:?} memory",
                buffer.name()
            )),
        }
        let choose = |other: &str, own: &str| match &alias {
            Some((condition, _)) => format!("{condition} ? {other} : {array}{own}"),
            None => format!("{array}{own}"),
        };
        let is_mirrored = matches!(memory, Memory::Device | Memory::Mirrored);
        let own = if is_mirrored { "->host" } else { "" };
        let host = choose(alias.as_ref().map_or("", |alias| &alias.1), own);
        if !is_direct {
            self.line(format_args!("{ty} *const {name} = {host};"));
        }
        self.mirrored.remove(&buffer);
        if is_mirrored {
            let other = allocation.alias.map(|(_, other)| self.mirror(other));
            self.name_mirror(buffer, &choose(&other.unwrap_or_default(), ""));
        }
        if memory.is_dynamic() {
            let label = self.temporary();
            let outer = std::mem::replace(&mut self.unwind, label.clone());
            self.on_heap.insert(buffer);
            self.nested("", &allocation.body);
            self.unwind = outer;
            self.line(format_args!("{label}:"));
            self.release(buffer);
            self.on_heap.remove(&buffer);
            self.pass_on_failure();
        } else {
            self.block(&allocation.body);
        }
        self.close();
    }

    fn allocate_on_heap(&mut self, allocation: &Allocation, is_alias: &str) {
        let (buffer, count) = (allocation.buffer, allocation.extents.len());
        let (name, element) = (self.buffer_name(buffer), buffer.element());
        let extents = list(&allocation.extents, |&extent| self.value(extent));
        let extents = if count == 0 {
            "NULL".into()
        } else {
            format!("(const int64_t[]){{{extents}}}")
        };
        self.line(format_args!(
            "const size_t {name}_size = hl_size({}, {extents}, {count});",
            element.bytes()
        ));
        let (ty, service) = match allocation.memory {
            Memory::Heap => (
                type_name(element),
                format!("allocate(runtime, {name}_size)"),
            ),
            memory => {
                let on_host = u8::from(memory == Memory::Mirrored);
                let service = format!("allocate_mirror(runtime, {name}_size, {on_host})");
                ("struct hl_mirror".into(), service)
            }
        };
        self.line(format_args!("{ty} *{name}_own = NULL;"));
        self.open(format_args!("if (!{is_alias})"));
        self.open(format_args!("if (!{name}_size)"));
        self.fail(
            ErrorCode::OutOfMemory,
            vec![text_part(&format!(
                "`{}` is too large to allocate",
                buffer.name()
            ))],
        );
        self.close();
        self.line(format_args!("{name}_own = runtime->{service};"));
        self.line(format_args!(
            "if (!{name}_own) status = {};",
            ErrorCode::OutOfMemory as i32
        ));
        self.pass_on_failure();
        self.close();
    }

    fn release(&mut self, buffer: Buffer) {
        if self.on_heap.contains(&buffer) {
            let name = self.buffer_name(buffer);
            let service = match self.mirrored.contains(&buffer) {
                true => format!("release_mirror(runtime, {name}_own)"),
                false => format!("release(runtime, {name}_own, {name}_size)"),
            };
            self.line(format_args!("if ({name}_own) runtime->{service};"));
            self.line(format_args!("{name}_own = NULL;"));
        }
    }

    fn memoize(&mut self, keys: &[(Buffer, Expr)], results: &[(Buffer, Expr)], body: &[Stmt]) {
        let runs = list(&[keys, results].concat(), |&(buffer, elements)| {
            format!(
                "{{{}, (size_t){} * {}}}",
                self.buffer_name(buffer),
                self.value(elements),
                buffer.element().bytes()
            )
        });
        let name = self.temporary();
        let arguments = format!("runtime, {name}, {}, {}", keys.len(), results.len());
        self.line(format_args!("const struct hl_bytes {name}[] = {{{runs}}};"));
        self.open(format_args!("if (!runtime->recall({arguments}))"));
        self.block(body);
        self.line(format_args!("runtime->remember({arguments});"));
        self.close();
    }

    fn call_stage(&mut self, call: &StageCall) {
        let (mut types, mut arguments) = (Vec::new(), Vec::new());
        for argument in &call.arguments {
            let (ty, value) = match argument {
                CallArgument::Value(value) => (passed_type(value.scalar()), self.value(*value)),
                CallArgument::Buffer(window) => {
                    let element = window.buffer.element();
                    let sides: String = window
                        .dims
                        .iter()
                        .map(|dim| format!("{{{}, 0}}, ", list(dim, |&part| self.value(part))))
                        .collect();
                    let host = format!(
                        "(void *)((uintptr_t){} + (uintptr_t){} * {})",
                        self.buffer_name(window.buffer),
                        self.value(window.first),
                        element.bytes()
                    );
                    let layout = format!(
                        "{}, {}, 1, {}",
                        type_code(element),
                        element.bits(),
                        window.dims.len()
                    );
                    let value = format!(
                        "&(struct hl_window){{0, NULL, {host}, 0, {layout}, (struct hl_side[]){{{sides}{{0}}}}, NULL}}"
                    );
                    ("struct hl_window *".into(), value)
                }
            };
            types.push(ty);
            arguments.push(value);
        }
        self.declare("int32_t", &call.symbol, &types);
        let result = self.temporary();
        self.line(format_args!(
            "const int32_t {result} = {}({});",
            call.symbol,
            arguments.join(", ")
        ));
        self.open(format_args!("if ({result})"));
        self.fail(
            ErrorCode::External,
            vec![text_part(&call.failure), value_part(&result, Scalar::I32)],
        );
        self.close();
    }

    fn part(&mut self, part: &MessagePart) -> String {
        match part {
            MessagePart::Text(text) => text_part(text),
            MessagePart::Value(value) => value_part(&self.value(*value), value.scalar()),
        }
    }

    fn fail(&mut self, code: ErrorCode, parts: Vec<String>) {
        let array = if parts.is_empty() {
            "NULL".into()
        } else {
            format!("(const struct hl_part[]){{{}}}", parts.join(", "))
        };
        self.line(format_args!("status = {};", code as i32));
        self.line(format_args!(
            "runtime->report(runtime, status, {array}, {});",
            parts.len()
        ));
        self.line(format!("goto {};", self.unwind));
    }

    pub(super) fn pass_on_failure(&mut self) {
        self.line(format!("if (status) goto {};", self.unwind));
    }
}

fn text_part(text: &str) -> String {
    format!(
        "{{{}, {}, {}}}",
        PartKind::Text as u64,
        text.len(),
        string(text)
    )
}

fn value_part(value: &str, scalar: Scalar) -> String {
    let kind = PartKind::of(scalar) as u64;
    let bits = match scalar {
        Scalar::F32 => operations::bitcast(value, scalar, Scalar::U32),
        Scalar::F64 => operations::bitcast(value, scalar, Scalar::U64),
        _ => value.into(),
    };
    format!("{{{kind}, (uint64_t){bits}, NULL}}")
}

/// Halide's number for the kind of a type.
fn type_code(scalar: Scalar) -> u8 {
    match scalar {
        Scalar::F16 | Scalar::F32 | Scalar::F64 => 2,
        Scalar::BF16 => 4,
        _ => u8::from(!scalar.is_signed()),
    }
}
