//! Statements. A failure sets `status` and jumps through the release of each enclosing allocation.

use super::operations::{self, type_name};
use super::{Writer, list, var_name};
use halide_ir::{Buffer, Closure, Expr, Loop, LoopKind, Stmt, Store, StoreMode};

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
                let var = var_name(repeat.var);
                let min = self.value(repeat.min);
                let extent = self.value(repeat.extent);
                let extent = self.steps(extent, &repeat.body);
                let ty = type_name(repeat.var.ty().scalar);
                self.reusable.bind(repeat.var);
                self.open(format_args!(
                    "for ({ty} {var} = {min}; {var} - {min} < {extent}; {var}++)"
                ));
                self.block(&repeat.body);
                if let Some(flag) = repeat.flag {
                    let flag = self.buffer_name(flag);
                    self.line(format_args!("if (!{flag}[0]) break;"));
                }
                self.close();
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
            Stmt::Copy(copy) => self.copy_box(copy),
            Stmt::Offer(offer) => self.offer(offer),
            &Stmt::Deliver(delivery) => self.deliver(delivery),
            Stmt::Produce { body, .. } => self.nested("", body),
            Stmt::For(_) | Stmt::Realize(_) | Stmt::Provide { .. } => {
                self.refuse("it is not wholly lowered")
            }
        }
    }

    pub(super) fn nested(&mut self, header: impl std::fmt::Display, body: &[Stmt]) {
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
            let ty = type_name(scalar);
            let combined = |op| operations::binary(op, "old", &new, scalar);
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
        // Each field is a type and a name. C allows no empty structure.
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

        let min = self.value(repeat.min);
        let extent = self.value(repeat.extent);
        let captured = self.temporary();
        self.line(format_args!(
            "const struct {task} {captured} = {{0, {}}};",
            list(&fields[1..], |(_, name)| name.clone())
        ));
        self.line(format_args!("if ({extent} > 0) status = runtime->parallel_for(runtime, {task}, &{captured}, {min}, {extent});"));
        self.pass_on_failure();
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
}
