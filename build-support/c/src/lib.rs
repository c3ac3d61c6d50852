//! A lowered module as portable C11, which gives the same bits as the native code.
//!
//! It is a fallback and a second opinion, and leaves speed to the C compiler. Each node of an
//! expression becomes one `const` temporary, so `out[i] = a[i] + 1` in `i32` is written as:
//!
//! ```c
//! const int32_t t1 = v3_a[v7_i];
//! const int32_t t2 = (uint32_t)t1 + (uint32_t)1;
//! v4_out[v7_i] = t2;
//! ```
//!
//! The same writer gives OpenCL C for kernels.

mod allocation;
mod calls;
mod expr;
#[cfg(feature = "interface")]
pub mod interface;
mod launch;
mod layouts;
mod opencl;
mod operations;
mod reuse;
mod stmt;

pub use opencl::opencl_source;

use halide_ir::FunctionCode;
use halide_ir::{
    Buffer, ConstantBuffer, Expr, ExternalCode, Function, Linkage, Map, Module, Parameter, Scalar,
    Set, Var,
};
use operations::type_name;
use std::fmt::Display;

/// The structures through which compiled code and the runtime call each other.
pub const ABI_HEADER: &str = include_str!("abi.h");

/// Lines are indented no further than this. Each allocation opens a block, so there can be
/// hundreds.
const DEEPEST_INDENT: usize = 16;

/// One translation unit that defines each function with the calling convention of [`Module`].
///
/// Fails if a symbol is not a C identifier, or if a function has not been through every pass.
/// It holds no code for devices, so a launch fails when it is run.
pub fn c_source(module: &Module) -> Result<String, String> {
    c_source_with(module, |_| Ok(FunctionCode::default()))
}

/// As [`c_source`], with the code that `device_code` gives for each function that has kernels.
pub fn c_source_with(
    module: &Module,
    device_code: impl Fn(&Function) -> Result<FunctionCode, String>,
) -> Result<String, String> {
    let mut writer = Writer::default();
    writer.data(module);
    if let Some(reason) = writer.refusal {
        return Err(format!("the module cannot be written as C: {reason}"));
    }
    for function in &module.functions {
        writer.kernels.clear();
        if !function.kernels.is_empty() {
            writer.describe_kernels(function, &device_code(function)?);
        }
        writer.entry(function);
        if let Some(reason) = writer.refusal {
            return Err(format!(
                "`{}` cannot be written as C: {reason}",
                function.name
            ));
        }
    }
    let atomics = if writer.uses_atomics {
        "\n#include <stdatomic.h>\n"
    } else {
        ""
    };
    Ok([
        include_str!("prelude.h"),
        ABI_HEADER,
        atomics,
        &writer.finished,
    ]
    .concat())
}

/// Writes one file of C or OpenCL C.
#[derive(Default)]
struct Writer {
    /// The definitions that are complete, in order.
    finished: String,
    /// The function that is being written, and the depth of its current line.
    text: String,
    depth: usize,
    /// The label to which a failure jumps.
    unwind: String,
    temporaries: usize,
    /// What the current statement has computed: scalars or single lanes, and whole vectors.
    values: Map<Expr, String>,
    arrays: Map<Expr, String>,
    /// What earlier statements of the current kernel have computed.
    reusable: reuse::Reusable,
    /// The C names of the function's constant tables.
    constants: Map<Buffer, String>,
    on_heap: Set<Buffer>,
    mirrored: Set<Buffer>,
    /// The descriptors of the function's kernels, and the number of each array that they point at.
    kernels: Vec<String>,
    embedded: Map<Vec<u8>, usize>,
    uses_atomics: bool,
    is_opencl: bool,
    /// The current kernel's shared buffers.
    local_buffers: Set<Buffer>,
    /// The first reason why the module cannot be written. Writing goes on, and its result is
    /// dropped.
    refusal: Option<String>,
}

impl Writer {
    fn data(&mut self, module: &Module) {
        if let Some((name, _)) = module.submodules.first() {
            self.refuse(&format!("its submodule `{name}` is not compiled"));
        }
        for code in &module.external_code {
            if let ExternalCode::Llvm { name, .. } = code {
                self.refuse(&format!("`{name}` is LLVM's code"));
            }
        }
        for ConstantBuffer { name, bytes } in &module.buffers {
            self.require_identifier(name);
            self.finished += &format!(
                "\n_Alignas(64) const uint8_t {name}[] = {};\nconst uint64_t {name}_size = {};\n",
                launch::byte_list(bytes),
                bytes.len()
            );
        }
    }

    fn entry(&mut self, function: &Function) {
        self.require_identifier(&function.name);
        self.constants.clear();
        for constant in &function.constants {
            let name = format!("hl_table_{}", self.temporary());
            let element = constant.buffer.element();
            // A float that is not finite has no literal, but `math.h` has constants for it.
            let values = list(&constant.values, |&value| match value.as_float() {
                Some(odd) if !odd.is_finite() => {
                    format!(
                        "{}{}",
                        if odd.is_sign_negative() { "-" } else { "" },
                        if odd.is_nan() { "NAN" } else { "INFINITY" }
                    )
                }
                _ => self.value(value),
            });
            let values = if values.is_empty() { "0" } else { &values };
            self.finished += &format!("\nstatic {} {name}[] = {{{values}}};\n", type_name(element));
            self.constants.insert(constant.buffer, name);
        }
        let linkage = match function.interface.linkage {
            Linkage::Internal => "static ",
            _ => "",
        };
        let header = format!(
            "{linkage}int32_t {}(const void *table, const void *const *arguments)",
            function.name
        );
        self.function(&header, |this| {
            this.line("const struct hl_runtime *const runtime = table;");
            for (at, parameter) in function.parameters.iter().enumerate() {
                this.parameter(parameter, &format!("arguments[{at}]"));
            }
            this.block(&function.body);
        });
    }

    fn parameter(&mut self, parameter: &Parameter, argument: &str) {
        match parameter {
            Parameter::Scalars(vars) => {
                for (at, &var) in vars.iter().enumerate() {
                    let scalar = var.ty().scalar;
                    let ty = type_name(scalar);
                    let test = if scalar == Scalar::Bool { " != 0" } else { "" };
                    self.line(format_args!(
                        "const {ty} {} = ((const {ty} *){argument})[{at}]{test};",
                        var_name(var)
                    ));
                }
            }
            Parameter::List(_) => {}
            Parameter::Buffer {
                buffer,
                dims,
                spacing,
                ..
            } => {
                let name = self.buffer_name(*buffer);
                let given = format!("((const struct hl_buffer *){argument})");
                self.line(format_args!(
                    "{} *const {name} = {given}->host;",
                    type_name(buffer.element())
                ));
                self.mirrored.remove(buffer);
                if !self.kernels.is_empty() {
                    self.name_mirror(*buffer, &format!("{given}->mirror"));
                }
                let fields = [
                    (spacing.component_stride, "component_stride"),
                    (spacing.first, "first"),
                ];
                for (var, field) in fields {
                    if let Some(name) = var.map(var_name) {
                        self.line(format_args!("const int64_t {name} = {given}->{field};"));
                    }
                }
                for (at, dim) in dims.iter().enumerate() {
                    let fields = [
                        ("dims", "min"),
                        ("dims", "extent"),
                        ("dims", "stride"),
                        ("whole", "min"),
                        ("whole", "extent"),
                    ];
                    for (var, (region, field)) in dim.vars().zip(fields) {
                        self.line(format_args!(
                            "const int64_t {} = {given}->{region}[{at}].{field};",
                            var_name(var)
                        ));
                    }
                }
            }
        }
    }

    /// Writes a function that returns a status, ahead of any that is being written.
    fn function(&mut self, header: &str, body: impl FnOnce(&mut Writer)) {
        let outer = (
            std::mem::take(&mut self.text),
            std::mem::take(&mut self.depth),
            std::mem::replace(&mut self.unwind, "done".into()),
        );
        self.open(format_args!("\n{header}"));
        self.line("int32_t status = 0;");
        body(self);
        self.line("done:");
        self.line("return status;");
        self.close();
        self.finished += &self.text;
        (self.text, self.depth, self.unwind) = outer;
    }

    /// Declares an outside function. C allows that more than once.
    fn declare(&mut self, result: &str, symbol: &str, parameters: &[String]) {
        self.require_identifier(symbol);
        let parameters = if parameters.is_empty() {
            "void".into()
        } else {
            parameters.join(", ")
        };
        self.line(format_args!("extern {result} ({symbol})({parameters});"));
    }

    fn require_identifier(&mut self, symbol: &str) {
        let is_word = symbol
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        if !is_word || !symbol.starts_with(|first: char| !first.is_ascii_digit()) {
            self.refuse(&format!("`{symbol}` is not an identifier in C"));
        }
    }

    fn refuse(&mut self, reason: &str) {
        self.refusal.get_or_insert_with(|| reason.to_owned());
    }

    fn buffer_name(&self, buffer: Buffer) -> String {
        self.constants
            .get(&buffer)
            .cloned()
            .unwrap_or_else(|| local_name(buffer.name(), buffer.id()))
    }

    fn temporary(&mut self) -> String {
        self.temporaries += 1;
        format!("t{}", self.temporaries)
    }

    fn forget_values(&mut self) {
        self.values.clear();
        self.arrays.clear();
    }

    fn line(&mut self, text: impl Display) {
        let indent = 2 * self.depth.min(DEEPEST_INDENT);
        self.text += &format!("{:indent$}{text}\n", "");
    }

    fn open(&mut self, header: impl Display) {
        self.line(format!("{header} {{").trim_start_matches(' '));
        self.depth += 1;
    }

    fn close(&mut self) {
        self.depth -= 1;
        self.reusable.return_to(self.depth);
        self.line("}");
    }
}

fn var_name(var: Var) -> String {
    local_name(var.name(), var.id())
}

/// The number makes it unique, and keeps it clear of C's keywords and macros.
fn local_name(name: &str, id: u32) -> String {
    let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    format!("v{id}_{name}")
}

/// A string literal. An octal escape, unlike a hexadecimal one, cannot run into what follows it.
fn string(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}

fn list<T>(items: &[T], text: impl FnMut(&T) -> String) -> String {
    items.iter().map(text).collect::<Vec<_>>().join(", ")
}
