//! The header of a library, and the functions that it declares.

use super::parameters::{Parameter, Role, bits, comment, quoted};
use super::{DESCRIPTION, Export, RUNTIME_HEADER, Source};
use halide_core::ir::{Cpu, Expr, Target};

/// Declares the exported functions. It goes with `halide_rt.h` or with Halide's own headers.
pub fn header(exports: &[Export]) -> String {
    let guard = exports
        .first()
        .map_or("halide_rt_empty".to_owned(), |first| first.symbol("h"));
    let mut text = format!(
        "/* Compiled pipelines. Each returns 0, or one of the codes of `halide_error_code_t`. */\n\
         #ifndef {guard}\n#define {guard}\n\n#include <stdbool.h>\n#include <stdint.h>\n\n\
         struct halide_buffer_t;\nstruct halide_filter_metadata_t;\nstruct buffer_t;\n"
    );
    for export in exports {
        let declarations = Wrapper::new(export)
            .functions()
            .into_iter()
            .map(|(declaration, _)| declaration + ";\n");
        text += &export.enclose(&declarations.collect::<String>());
    }
    text + "\n#endif\n"
}

/// Defines the exported functions, or says which of their names clash.
pub fn wrappers(exports: &[Export]) -> Result<Source, String> {
    let mut names = Vec::new();
    let mut text = [RUNTIME_HEADER, DESCRIPTION].concat();
    for export in exports {
        for suffix in ["", "_argv", "_metadata", "_old_buffer_t"] {
            let name = (
                export.namespaces.clone().unwrap_or_default(),
                export.name.clone() + suffix,
            );
            if names.contains(&name) {
                return Err(format!(
                    "two exported functions are named `{}`: rename one",
                    name.1
                ));
            }
            names.push(name);
        }
        let wrapper = Wrapper::new(export);
        let definitions = wrapper
            .functions()
            .into_iter()
            .map(|(declaration, body)| format!("{declaration} {{\n{body}}}\n"));
        text += &with_c_linkage(&wrapper.description());
        text += &export.enclose(&definitions.collect::<String>());
    }
    Ok(Source {
        text,
        is_cpp: exports.iter().any(|export| export.namespaces.is_some()),
    })
}

fn with_c_linkage(text: &str) -> String {
    format!("\n#ifdef __cplusplus\nextern \"C\" {{\n#endif\n{text}#ifdef __cplusplus\n}}\n#endif\n")
}

impl Export<'_> {
    fn enclose(&self, text: &str) -> String {
        let Some(namespaces) = &self.namespaces else {
            return with_c_linkage(text);
        };
        let opening: String = namespaces
            .iter()
            .map(|name| format!("namespace {name} {{\n"))
            .collect();
        format!(
            "\n#ifdef __cplusplus\n{opening}{text}{}#endif\n",
            "}\n".repeat(namespaces.len())
        )
    }
}

struct Wrapper<'a> {
    export: &'a Export<'a>,
    parameters: Vec<Parameter<'a>>,
}

/// The C parameter for one name of the compiled function's parameter at `place`.
struct Passed<'a> {
    place: usize,
    component: usize,
    name: String,
    parameter: &'a Parameter<'a>,
}

impl<'a> Wrapper<'a> {
    fn new(export: &'a Export<'a>) -> Self {
        Wrapper {
            export,
            parameters: Parameter::all(export.pipeline),
        }
    }

    fn passed(&self) -> impl Iterator<Item = Passed<'_>> {
        self.parameters
            .iter()
            .enumerate()
            .flat_map(|(place, parameter)| {
                parameter
                    .names()
                    .into_iter()
                    .enumerate()
                    .map(move |(component, name)| Passed {
                        place,
                        component,
                        name,
                        parameter,
                    })
            })
    }

    /// The declaration and the body of each.
    fn functions(&self) -> Vec<(String, String)> {
        let name = &self.export.name;
        let mut functions = vec![self.call("", "halide_buffer_t", "halide_rt_call_1")];
        if self
            .parameters
            .iter()
            .all(|parameter| parameter.rank() <= Some(4))
        {
            functions.push(self.call("_old_buffer_t", "buffer_t", "halide_rt_call_old_1"));
        }
        if self.export.has_metadata {
            functions.push((
                format!("int {name}_argv(void **halide_rt_argv)"),
                self.argv(),
            ));
            functions.push((
                format!("const struct halide_filter_metadata_t *{name}_metadata(void)"),
                self.metadata(),
            ));
        }
        functions
    }

    /// Parameters are numbered, since a name from Rust may be a keyword or a macro in C.
    fn call(&self, suffix: &str, buffer: &str, runtime: &str) -> (String, String) {
        let export = self.export;
        let mut declared = Vec::from_iter(
            export
                .has_user_context
                .then(|| "void const *user_context".to_owned()),
        );
        let (mut body, mut arguments) = (String::new(), Vec::new());
        for Passed {
            place,
            component,
            name,
            parameter,
        } in self.passed()
        {
            declared.push(match parameter.rank() {
                Some(rank) => {
                    let role = if matches!(
                        parameter.role,
                        Role::Buffer {
                            is_written: true,
                            ..
                        }
                    ) {
                        "output"
                    } else {
                        "input"
                    };
                    format!(
                        "struct {buffer} *p{place} {}",
                        comment(&format!(
                            "{name}: {role} of {}, {rank} dimensions",
                            parameter.scalar
                        ))
                    )
                }
                None => format!(
                    "{} p{place}_{component} {}",
                    parameter.scalar_type(),
                    comment(&name)
                ),
            });
        }
        for (place, parameter) in self.parameters.iter().enumerate() {
            if parameter.rank().is_none() {
                let values = Vec::from_iter(
                    (0..parameter.names().len()).map(|component| format!("p{place}_{component}")),
                );
                body += &format!(
                    "    const {} p{place}[] = {{{}}};\n",
                    parameter.scalar_type(),
                    values.join(", ")
                );
            }
            arguments.push(format!("p{place}"));
        }
        let context = if export.has_user_context {
            "(void *)user_context"
        } else {
            "NULL"
        };
        body += &format!(
            "    const void *arguments[] = {{{}, NULL}};\n",
            arguments.join(", ")
        );
        body += &format!("    struct halide_rt_slot slots[{}];\n", arguments.len());
        body += &format!(
            "    return {runtime}({context}, &{}, arguments, slots);\n",
            export.symbol("pipeline")
        );
        (
            format!(
                "int {}{suffix}(\n    {})",
                export.name,
                declared.join(",\n    ")
            ),
            body,
        )
    }

    fn argv(&self) -> String {
        let context = self
            .export
            .has_user_context
            .then(|| "*(void **)".to_owned());
        let casts = context
            .into_iter()
            .chain(
                self.passed()
                    .map(|Passed { parameter, .. }| match parameter.rank() {
                        Some(_) => "(struct halide_buffer_t *)".to_owned(),
                        None => format!("*({} *)", parameter.scalar_type()),
                    }),
            );
        let arguments = Vec::from_iter(
            casts
                .enumerate()
                .map(|(place, cast)| format!("{cast}halide_rt_argv[{place}]")),
        );
        format!(
            "    return {}({});\n",
            self.export.name,
            arguments.join(", ")
        )
    }

    fn metadata(&self) -> String {
        let (mut values, mut rows) = (Constants::new("value"), Vec::new());
        let row = |name: &str, kind: &str, rank: usize, ty: &str, scalars: [String; 3]| {
            format!(
                "        {{{}, halide_argument_kind_{kind}, {rank}, {ty}, {}, NULL, NULL}},\n",
                quoted(name),
                scalars.join(", ")
            )
        };
        if self.export.has_user_context {
            rows.push(row(
                "__user_context",
                "input_scalar",
                0,
                "{halide_type_handle, 64, 1}",
                [None; 3].map(|none| values.address(none)),
            ));
        }
        for Passed {
            component,
            name,
            parameter,
            ..
        } in self.passed()
        {
            let (kind, scalars) = match parameter.role {
                Role::Scalar { min, max, default } => (
                    "input_scalar",
                    [default.map(|default| default[component]), min, max],
                ),
                Role::Buffer { is_written, .. } => (
                    if is_written {
                        "output_buffer"
                    } else {
                        "input_buffer"
                    },
                    [None; 3],
                ),
            };
            let scalars = scalars.map(|scalar| values.address(scalar));
            rows.push(row(
                &name,
                kind,
                parameter.rank().unwrap_or(0),
                &parameter.halide_type(),
                scalars,
            ));
        }
        let Export { targets, name, .. } = self.export;
        let levels = Vec::from_iter(
            targets
                .iter()
                .map(|target| format!("{}-{}", target.triple, target.cpu.name())),
        );
        format!(
            "{}    static const struct halide_filter_argument_t arguments[] = {{\n{}    }};\n    \
             static const struct halide_filter_metadata_t metadata = {{1, {}, arguments, {}, {}}};\n    return &metadata;\n",
            values.definitions,
            rows.concat(),
            rows.len(),
            quoted(&levels.join(",")),
            quoted(name)
        )
    }

    /// The `halide_rt_pipeline` that the runtime works from.
    fn description(&self) -> String {
        let export = self.export;
        let [parameters, levels, required, chosen, pipeline] =
            ["parameters", "levels", "required", "chosen", "pipeline"]
                .map(|part| export.symbol(part));
        let (mut limits, mut text) = (
            Constants::new(&export.symbol("limit")),
            format!("static const struct halide_rt_parameter {parameters}[] = {{\n"),
        );
        for parameter in &self.parameters {
            let (flags, dimensions, range) = match parameter.role {
                Role::Scalar { min, max, .. } => ("false, false, false".to_owned(), 0, [min, max]),
                Role::Buffer {
                    dimensions,
                    is_read,
                    is_written,
                } => (
                    format!("true, {is_read}, {is_written}"),
                    dimensions,
                    [None; 2],
                ),
            };
            let (name, ty, range) = (
                quoted(parameter.name),
                parameter.halide_type(),
                range.map(|limit| limits.address(limit)).join(", "),
            );
            text += &format!(
                "    {{{name}, {flags}, {ty}, {dimensions}, {}, {range}}},\n",
                parameter.length
            );
        }
        text += &format!("}};\nstatic const struct halide_rt_level {levels}[] = {{\n");
        let mut entries = format!("halide_rt_entry {required}");
        for target in &export.targets {
            let entry = export.symbol(target.cpu.name());
            text += &format!(
                "    {{{}, {}, {entry}}},\n",
                quoted(target.cpu.name()),
                quoted(&optional_features(target))
            );
            entries += &format!(", {entry}");
        }
        format!(
            "{entries};\nstatic halide_rt_entry *{chosen};\n{}{text}}};\n\
             static const struct halide_rt_pipeline {pipeline} = {{{}, {}, {}, {parameters}, {levels}, {required}, &{chosen}}};\n",
            limits.definitions,
            quoted(&export.pipeline.name),
            self.parameters.len(),
            export.targets.len()
        )
    }
}

/// The features that some processors of the triple lack, each followed by a space.
fn optional_features(target: &Target) -> String {
    let baseline = Target::new(&target.triple, Cpu::Baseline);
    let optional = target
        .features()
        .into_iter()
        .filter(|feature| !baseline.has(feature));
    optional.flat_map(|feature| [feature, " "]).collect()
}

/// Numbered `halide_scalar_value_t`s.
struct Constants {
    prefix: String,
    count: usize,
    definitions: String,
}

impl Constants {
    fn new(prefix: &str) -> Constants {
        Constants {
            prefix: prefix.to_owned(),
            count: 0,
            definitions: String::new(),
        }
    }

    fn address(&mut self, constant: Option<Expr>) -> String {
        let Some(constant) = constant else {
            return "NULL".to_owned();
        };
        self.count += 1;
        let name = format!("{}{}", self.prefix, self.count);
        self.definitions += &format!(
            "    static const struct halide_scalar_value_t {name} = {{{{UINT64_C({:#x})}}}};\n",
            bits(constant)
        );
        format!("&{name}")
    }
}
