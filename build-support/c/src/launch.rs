//! The host's side of kernels: their descriptors, their launches and their buffers' mirrors.

use super::operations::type_name;
use super::{Writer, list, string};
use halide_ir::FunctionCode;
use halide_ir::abi::ADDED_FORMS;
use halide_ir::{Buffer, Function, Launch};

impl Writer {
    pub(super) fn describe_kernels(&mut self, function: &Function, code: &FunctionCode) {
        let code = code.each_ref().map(|code| {
            let forms = list(&code.forms, |form| match form {
                Some(bytes) => self.embed(bytes),
                None => "{NULL, 0}".into(),
            });
            self.descriptor(
                "code",
                &format!(
                    ".needs = {}, .added_forms = {ADDED_FORMS}, .forms = {{{forms}}}",
                    code.needs
                ),
            )
        });
        let describe = |kernel: &halide_ir::Kernel| {
            let (code, name) = (&code[usize::from(kernel.rare)], kernel.entry_name());
            let [writes, sizes] = kernel.signature().map(|bytes| self.embed(&bytes));
            self.descriptor(
                "kernel",
                &format!(
                    ".code = &{code}, .name = {}, .writes = {writes}, .sizes = {sizes}",
                    string(&name)
                ),
            )
        };
        self.kernels = function.kernels.iter().map(describe).collect();
    }

    /// Defines a structure that the runtime writes to.
    fn descriptor(&mut self, kind: &str, fields: &str) -> String {
        let name = format!("hl_{kind}_{}", self.temporary());
        self.finished += &format!("\nstatic struct hl_{kind} {name} = {{{fields}}};\n");
        name
    }

    /// A `struct hl_bytes` of data that is written once, with a zero after it.
    fn embed(&mut self, bytes: &[u8]) -> String {
        let count = self.embedded.len();
        let number = *self.embedded.entry(bytes.into()).or_insert(count);
        if number == count {
            let bytes = byte_list(bytes);
            self.finished += &format!("\nstatic const uint8_t hl_data_{number}[] = {bytes};\n");
        }
        format!("{{(void *)hl_data_{number}, {}}}", bytes.len())
    }

    pub(super) fn launch(&mut self, launch: &Launch) {
        self.open("");
        let [grid, threads] =
            [launch.grid, launch.threads].map(|sizes| list(&sizes, |&size| self.value(size)));
        let shared_bytes = self.value(launch.shared_bytes);
        self.line(format_args!(
            "const struct hl_shape shape = {{{{{grid}}}, {{{threads}}}, {shared_bytes}}};"
        ));
        let mirrors = launch.buffers.iter();
        let mirrors: String = mirrors
            .map(|captured| self.mirror(captured.buffer) + ", ")
            .collect();
        self.line(format_args!(
            "struct hl_mirror *const mirrors[] = {{{mirrors}NULL}};"
        ));
        self.line(format_args!(
            "uint64_t values[{}] = {{0}};",
            launch.values.len().max(1)
        ));
        for (at, &value) in launch.values.iter().enumerate() {
            let (ty, value) = (type_name(value.scalar()), self.value(value));
            self.line(format_args!(
                "memcpy(&values[{at}], &({ty}){{{value}}}, sizeof({ty}));"
            ));
        }
        match self.kernels.get(launch.kernel).cloned() {
            Some(kernel) => self.line(format_args!(
                "status = runtime->launch(runtime, &{kernel}, &shape, mirrors, values);"
            )),
            None => self.refuse("it launches a kernel that it does not have"),
        }
        self.close();
        self.pass_on_failure();
    }

    pub(super) fn use_on_host(&mut self, buffer: Buffer, writes: bool) {
        let mirror = self.mirror(buffer);
        self.line(format_args!(
            "status = runtime->use_on_host(runtime, {mirror}, {});",
            u8::from(writes)
        ));
        self.pass_on_failure();
    }

    /// Declares the mirror of a buffer.
    pub(super) fn name_mirror(&mut self, buffer: Buffer, value: &str) {
        self.mirrored.insert(buffer);
        let name = self.mirror(buffer);
        self.line(format_args!("struct hl_mirror *const {name} = {value};"));
    }

    pub(super) fn mirror(&mut self, buffer: Buffer) -> String {
        if !self.mirrored.contains(&buffer) {
            self.refuse(&format!("`{}` has no mirror", buffer.name()));
        }
        format!("{}_mirror", self.buffer_name(buffer))
    }
}

/// An initialiser of these bytes and a zero. Compilers limit the length of a string, but not this.
pub fn byte_list(bytes: &[u8]) -> String {
    const BYTES_PER_ROW: usize = 24;
    let rows = bytes
        .chunks(BYTES_PER_ROW)
        .map(|row| list(row, u8::to_string));
    let rows: String = rows.map(|row| format!("    {row},\n")).collect();
    format!("{{\n{rows}    0}}")
}
