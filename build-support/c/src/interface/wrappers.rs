//! The header of a library, and the functions that it declares.
//!
//! For a pipeline `blur`, the header declares `blur`, and where they apply `blur_old_buffer_t`,
//! `blur_argv`, `blur_metadata` and `blur_kernel_metadata`. The wrappers check nothing themselves.
//! They gather their arguments into an array, and hand it to the runtime with a static description
//! of the pipeline. The runtime checks the buffers, picks a CPU level and calls the compiled code.

use super::parameters::{Parameter, bits, comment};
use super::structs::{Member, Structs};
use super::{DESCRIPTION, RUNTIME_HEADER, Source, reflection};
use crate::string;
use halide_ir::{Export, Expr, Function, Linkage, Module, Role, Target};
use std::cmp::Reverse;

/// Declares the modules' exports. It goes with `halide_rt.h` or with Halide's own headers.
pub fn header(modules: &[Module]) -> Result<String, String> {
    let wrappers = Wrapper::all(modules)?;
    let guard = wrappers
        .first()
        .map_or("halide_rt_empty".to_owned(), |first| {
            first.export.name.symbol("h")
        });
    let mut text = format!(
        "/* Compiled pipelines. Each returns 0, or one of the codes of `halide_error_code_t`. */\n\
         #ifndef {guard}\n#define {guard}\n\n#include <stdbool.h>\n#include <stdint.h>\n\n\
         struct halide_buffer_t;\nstruct halide_filter_metadata_t;\nstruct buffer_t;\n"
    );
    let mut parameters = wrappers.iter().flat_map(|wrapper| &wrapper.parameters);
    if parameters.any(Parameter::is_list) {
        text += "struct halide_rt_list_t;\n";
    }
    text += kernel_declarations(&wrappers);
    for wrapper in &wrappers {
        let declarations = wrapper
            .functions()
            .into_iter()
            .map(|function| function.declaration + ";\n");
        text += &wrapper.structs.definitions();
        text += &wrapper.enclose(&declarations.collect::<String>());
    }
    Ok(text + "\n#endif\n")
}

/// Defines the modules' exports. One that is in several modules picks among their CPU levels.
pub fn wrappers(modules: &[Module]) -> Result<Source, String> {
    let wrappers = Wrapper::all(modules)?;
    let mut text = [
        RUNTIME_HEADER,
        crate::ABI_HEADER,
        DESCRIPTION,
        kernel_declarations(&wrappers),
    ]
    .concat();
    for wrapper in &wrappers {
        let definitions = wrapper
            .functions()
            .into_iter()
            .map(|Definition { declaration, body }| format!("{declaration} {{\n{body}}}\n"));
        text += &wrapper.structs.definitions();
        text += &with_c_linkage(&wrapper.description());
        text += &wrapper.enclose(&definitions.collect::<String>());
    }
    let is_cpp = wrappers
        .iter()
        .any(|wrapper| wrapper.export.name.namespaces.is_some());
    Ok(Source { text, is_cpp })
}

fn kernel_declarations(wrappers: &[Wrapper]) -> &'static str {
    let has_kernel = wrappers
        .iter()
        .any(|wrapper| wrapper.export.reflection.is_some());
    if has_kernel {
        reflection::DECLARATIONS
    } else {
        ""
    }
}

fn with_c_linkage(text: &str) -> String {
    format!("\n#ifdef __cplusplus\nextern \"C\" {{\n#endif\n{text}#ifdef __cplusplus\n}}\n#endif\n")
}

/// The most dimensions that Halide's old `buffer_t` has.
const OLD_BUFFER_DIMENSIONS: usize = 4;

/// The `halide_type_t` of an argument that Halide's metadata cannot describe.
const HANDLE: &str = "{halide_type_handle, 64, 1}";

/// The runtime's function that takes `halide_buffer_t`s.
const CALL: &str = "halide_rt_call_5";

/// One of the compiled function's arguments, as expressions of C.
enum Given<'a> {
    /// To a buffer or a list.
    Pointer(String),
    /// With the pointer to the struct that holds them, if one does. The runtime refuses a null one.
    Scalars(Vec<String>, Option<&'a str>),
}

/// A function of the C interface.
struct Definition {
    declaration: String,
    body: String,
}

/// A pipeline as it was compiled for one CPU level.
struct Level<'a> {
    target: &'a Target,
    function: &'a Function,
}

/// One exported pipeline.
struct Wrapper<'a> {
    export: &'a Export,
    /// The best first.
    levels: Vec<Level<'a>>,
    parameters: Vec<Parameter<'a>>,
    structs: Structs,
}

/// The C parameter for one name of the compiled function's parameter at `place`.
struct Passed<'a> {
    place: usize,
    component: usize,
    name: String,
    parameter: &'a Parameter<'a>,
}

impl<'a> Wrapper<'a> {
    fn all(modules: &'a [Module]) -> Result<Vec<Self>, String> {
        let (mut wrappers, mut names) = (Vec::<Self>::new(), Vec::new());
        for Module {
            target, functions, ..
        } in modules
        {
            if target.triple != modules[0].target.triple {
                return Err(format!(
                    "one library cannot be for both {} and {}",
                    modules[0].target.triple, target.triple
                ));
            }
            for function in functions {
                let Some(export) = function.interface.visible_export() else {
                    continue;
                };
                let lacks_level = |wrapper: &&mut Self| {
                    wrapper.export == export
                        && wrapper.levels.iter().all(|level| level.target != target)
                };
                if let Some(wrapper) = wrappers.iter_mut().find(lacks_level) {
                    wrapper.levels.push(Level { target, function });
                    wrapper
                        .levels
                        .sort_by_key(|level| Reverse(level.target.cpu));
                    continue;
                }
                let own = function.interface.names();
                if let Some(name) = own.iter().find(|name| names.contains(*name)) {
                    return Err(format!(
                        "two exported functions are named `{name}`: rename one"
                    ));
                }
                names.extend(own);
                wrappers.push(Wrapper {
                    export,
                    levels: vec![Level { target, function }],
                    parameters: export.arguments.iter().map(Parameter).collect(),
                    structs: Structs::new(export),
                });
            }
        }
        Ok(wrappers)
    }

    /// Puts C text in the export's C++ namespaces, or else gives it C's linkage.
    fn enclose(&self, text: &str) -> String {
        let Some(namespaces) = &self.export.name.namespaces else {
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

    /// The functions that the header declares for this pipeline.
    fn functions(&self) -> Vec<Definition> {
        let name = &self.export.name.word;
        let mut functions = vec![self.call("", "halide_buffer_t", CALL)];
        if self
            .parameters
            .iter()
            .all(|parameter| parameter.rank() <= Some(OLD_BUFFER_DIMENSIONS))
        {
            functions.push(self.call("_old_buffer_t", "buffer_t", "halide_rt_call_old_5"));
        }
        if self.levels[0].function.interface.linkage == Linkage::ExternalWithMetadata {
            functions.push(Definition {
                declaration: format!("int {name}_argv(void **halide_rt_argv)"),
                body: self.argv(),
            });
            functions.push(Definition {
                declaration: format!(
                    "const struct halide_filter_metadata_t *{name}_metadata(void)"
                ),
                body: self.metadata(),
            });
        }
        if let Some(kernel) = &self.export.reflection {
            functions.push(Definition {
                declaration: format!(
                    "const struct halide_rt_kernel_metadata *{name}_kernel_metadata(void)"
                ),
                body: reflection::definition(&self.export.pipeline, kernel),
            });
        }
        functions
    }

    /// The function that takes buffers of the C type `buffer`, and passes them to the function
    /// `runtime`. Parameters are numbered, since a name from Rust may be a keyword or a macro in C.
    fn call(&self, suffix: &str, buffer: &str, runtime: &str) -> Definition {
        let export = self.export;
        let mut declared = Vec::from_iter(
            export
                .has_user_context
                .then(|| "void const *user_context".to_owned()),
        );
        for Passed {
            place,
            component,
            name,
            parameter,
        } in self.passed()
        {
            if let Some(member) = self.member(place) {
                declared.extend(member.declaration.clone().filter(|_| component == 0));
                continue;
            }
            declared.push(match parameter.rank() {
                None if parameter.is_list() => {
                    let item = match parameter.length {
                        0 => parameter.scalar.to_string(),
                        length => format!("[{}; {length}]", parameter.scalar),
                    };
                    let about = comment(&format!("{name}: list of {item}"));
                    format!("struct halide_rt_list_t *p{place} {about}")
                }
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
        let arguments = self
            .parameters
            .iter()
            .enumerate()
            .map(
                |(place, parameter)| match (self.member(place), &parameter.role) {
                    (Some(member), _) => {
                        Given::Scalars(member.values.clone(), Some(&member.pointer))
                    }
                    (None, Role::Scalar { .. }) => {
                        let components = 0..parameter.names().len();
                        Given::Scalars(
                            components.map(|at| format!("p{place}_{at}")).collect(),
                            None,
                        )
                    }
                    (None, _) => Given::Pointer(format!("p{place}")),
                },
            );
        let declaration = format!(
            "int {}{suffix}(\n    {})",
            export.name.word,
            declared.join(",\n    ")
        );
        let body = self.forward(runtime, "(void *)user_context", arguments);
        Definition { declaration, body }
    }

    /// The struct's member that holds the argument at this place.
    fn member(&self, place: usize) -> Option<&Member> {
        self.structs.members.iter().find(|it| it.place == place)
    }

    /// The body of `NAME_argv`, which takes the address of each argument that the metadata lists.
    fn argv(&self) -> String {
        let mut places = usize::from(self.export.has_user_context)..;
        let mut next = |cast: &str| format!("{cast}halide_rt_argv[{}]", places.next().unwrap_or(0));
        let arguments = self
            .parameters
            .iter()
            .map(|parameter| match parameter.role {
                Role::Buffer { .. } => Given::Pointer(next("")),
                Role::List => Given::Pointer(next("*(struct halide_rt_list_t **)")),
                Role::Scalar { .. } => {
                    let cast = format!("*({} *)", parameter.scalar_type());
                    Given::Scalars(
                        parameter.names().iter().map(|_| next(&cast)).collect(),
                        None,
                    )
                }
            });
        self.forward(CALL, "*(void **)halide_rt_argv[0]", arguments)
    }

    /// Statements that pass the compiled function's arguments to the function `runtime`, with the
    /// user's context if the export has one.
    fn forward<'g>(
        &self,
        runtime: &str,
        context: &str,
        arguments: impl Iterator<Item = Given<'g>>,
    ) -> String {
        let (mut body, mut addresses) = (String::new(), Vec::new());
        for (place, (given, parameter)) in arguments.zip(&self.parameters).enumerate() {
            addresses.push(match given {
                Given::Pointer(pointer) => pointer,
                Given::Scalars(values, holder) => {
                    let (ty, values) = (parameter.scalar_type(), values.join(", "));
                    body += &format!("    const {ty} p{place}[] = {{{values}}};\n");
                    holder.map_or(format!("p{place}"), |it| format!("{it} ? p{place} : NULL"))
                }
            });
        }
        let context = if self.export.has_user_context {
            context
        } else {
            "NULL"
        };
        format!(
            "{body}    const void *arguments[] = {{{}, NULL}};\n    struct halide_rt_slot slots[{}];\n    \
             return {runtime}({context}, &{}, arguments, slots);\n",
            addresses.join(", "),
            addresses.len(),
            self.export.name.symbol("pipeline")
        )
    }

    /// The body of `NAME_metadata`.
    fn metadata(&self) -> String {
        let (mut values, mut rows) = (Constants::new("value"), Vec::new());
        let row = |name: &str, kind: &str, rank: usize, ty: &str, scalars: [String; 3]| {
            format!(
                "        {{{}, halide_argument_kind_{kind}, {rank}, {ty}, {}, NULL, NULL}},\n",
                string(name),
                scalars.join(", ")
            )
        };
        if self.export.has_user_context {
            rows.push(row(
                "__user_context",
                "input_scalar",
                0,
                HANDLE,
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
                Role::Scalar {
                    min,
                    max,
                    ref default,
                } => (
                    "input_scalar",
                    [default.as_ref().map(|default| default[component]), min, max],
                ),
                Role::Buffer { is_written, .. } => (
                    if is_written {
                        "output_buffer"
                    } else {
                        "input_buffer"
                    },
                    [None; 3],
                ),
                // Halide has no lists, so the list's address is passed as a handle.
                Role::List => {
                    let none = [None; 3].map(|none| values.address(none));
                    rows.push(row(&name, "input_scalar", 0, HANDLE, none));
                    continue;
                }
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
        let name = &self.export.name.word;
        let levels = Vec::from_iter(
            self.levels
                .iter()
                .map(|Level { target, .. }| format!("{}-{}", target.triple, target.cpu.name())),
        );
        format!(
            "{}    static const struct halide_filter_argument_t arguments[] = {{\n{}    }};\n    \
             static const struct halide_filter_metadata_t metadata = {{1, {}, arguments, {}, {}}};\n    return &metadata;\n",
            values.definitions,
            rows.concat(),
            rows.len(),
            string(&levels.join(",")),
            string(name)
        )
    }

    /// The `halide_rt_pipeline` that the runtime works from.
    fn description(&self) -> String {
        let export = self.export;
        let [parameters, levels, chosen, pipeline] =
            ["parameters", "levels", "chosen", "pipeline"].map(|part| export.name.symbol(part));
        let mut limits = Constants::new(&export.name.symbol("limit"));
        let mut text = format!("static const struct halide_rt_parameter {parameters}[] = {{\n");
        for parameter in &self.parameters {
            let (flags, dimensions, alignment, range) = match parameter.role {
                Role::Scalar { min, max, .. } => {
                    ("false, false, false, false".to_owned(), 0, 1, [min, max])
                }
                Role::List => ("false, false, false, true".to_owned(), 0, 1, [None; 2]),
                Role::Buffer {
                    dimensions,
                    is_read,
                    is_written,
                    alignment,
                } => (
                    format!("true, {is_read}, {is_written}, false"),
                    dimensions,
                    alignment,
                    [None; 2],
                ),
            };
            let name = string(&parameter.name);
            let ty = parameter.halide_type();
            let range = range.map(|limit| limits.address(limit)).join(", ");
            text += &format!(
                "    {{{name}, {flags}, {ty}, {dimensions}, {}, {alignment}, {range}}},\n",
                parameter.length
            );
        }
        text += &format!("}};\nstatic const struct halide_rt_level {levels}[] = {{\n");
        let required = &export.bounds;
        let mut entries = format!("halide_rt_entry {required}");
        for Level { target, function } in &self.levels {
            let entry = &function.name;
            let runner = if function.kernels.is_empty() {
                "NULL"
            } else {
                "halide_rt_run_on_device_5"
            };
            text += &format!(
                "    {{{}, {}, {entry}, {runner}}},\n",
                string(target.cpu.name()),
                string(&optional_features(target))
            );
            entries += &format!(", {entry}");
        }
        format!(
            "{entries};\nstatic const struct halide_rt_level *{chosen};\n{}{text}}};\n\
             static const struct halide_rt_pipeline {pipeline} = {{{}, {}, {}, {parameters}, {levels}, {required}, &{chosen}}};\n",
            limits.definitions,
            string(&export.pipeline),
            self.parameters.len(),
            self.levels.len()
        )
    }
}

/// The features that some processors of the triple lack, each followed by a space.
fn optional_features(target: &Target) -> String {
    let optional = target.optional_features().into_iter();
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
