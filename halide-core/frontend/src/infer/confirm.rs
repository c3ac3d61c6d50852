//! Has rustc confirm what names were taken to mean.
//!
//! The index is filled with no macro expanded, no crate read but libraries of helpers, and some `cfg`s guessed. So for
//! each name that a pipeline reaches, the expansion gets a few lines of Rust that compile only if rustc
//! finds the same thing. For a call of `gain` that came from `use base::*`, they are:
//!
//! ```text
//! const _: () = { fn __check() { confirm(gain, self::base::gain); } };
//! ```
//!
//! Each function has a type of its own, so this fails if a macro has made another `gain`.
//!
//! A check goes to the macro of the pipeline or helper in which the name is written. A `const fn`, a
//! constant, a type or an unmarked `impl` has no macro, so the pipeline checks its names from outside.
//! Where privacy forbids that, the name is refused if any macro on the way was given it. The helpers
//! of a dependency were checked when it was compiled, by its [survey](crate::survey).

use super::text::complete;
use super::{Inference, Shape, Ty};
use crate::ast::{MethodCall, Node, Path, Site, Style, Syntax};
use crate::eval::Value;
use crate::index::{Definition, Edition, ItemId, ModuleId, Namespace, Resolution, escaped};
use crate::library;
use crate::{Check, Placement};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use halide_manifest::{RUNTIME_IN_CHECKS, TOKENS_IN_CHECKS};

/// The path of a function of `halide-rt` that checks use.
pub fn support(name: &str) -> String {
    format!("{RUNTIME_IN_CHECKS}::language::expansion::{name}")
}

fn checked(statements: &str) -> String {
    let (caller, assumed) = (support("Caller"), support("InPipeline"));
    format!(
        "const _: () = {{ fn __check() where for<'a> {caller}<'a>: {assumed} {{ {statements} }} }};"
    )
}

/// An item that compiles only if two paths lead to the same item, of any kind and however generic: two
/// globs may bring in one name only then.
pub fn same_item(first: &str, second: &str) -> String {
    let [first, second] = [first, second].map(|path| match path.strip_prefix("self::") {
        Some(rest) => format!("super::super::{rest}"),
        None => path.to_owned(),
    });
    format!(
        "const _: () = {{ mod both {{
            mod written {{ pub(super) use {first} as ItemThatTheBuildScriptRead; }}
            mod read {{ pub(super) use {second} as ItemThatTheBuildScriptRead; }}
            use self::{{read::*, written::*}};
            use self::ItemThatTheBuildScriptRead as _;
        }} }};"
    )
}

impl<'i> Inference<'_, 'i> {
    /// Resolves a path, and takes note of what the answer rests on.
    pub(super) fn resolve(
        &mut self,
        path: &Path,
        length: usize,
        namespace: Namespace,
    ) -> Result<Resolution> {
        let found = self.index.resolve(path, length, namespace);
        if self.trials == 0 {
            if let Some((name, called)) = &found.trail.declared_by_macro {
                refuse!(
                    path.span,
                    "`{called}!` declares a `{name}`, and the build script expands no macro: write the item out"
                );
            }
            if !matches!(found.definition, Definition::Outside(_)) {
                self.evaluator.rely_on(&found.trail.conditions);
            }
        }
        Ok(found)
    }

    pub(super) fn note_use(&mut self, item: ItemId) {
        if self.trials == 0 {
            self.evaluator.note_use(item);
        }
    }

    /// The scope in which the check of something at `site` will stand.
    fn viewer(&self, site: Site) -> ModuleId {
        if site.owner.is_some() {
            site.scope
        } else {
            self.evaluator.scope_of_pipeline
        }
    }

    fn is_checked(&self, span: Span) -> bool {
        self.trials == 0 && span.file != library::FILE
    }

    fn add_check(&mut self, at: Span, site: Site, code: String) {
        let anchor = self
            .index
            .anchor(site.scope)
            .filter(|_| site.owner.is_some());
        self.evaluator.add_check(Check {
            owner: site.owner,
            at,
            placement: anchor.map_or(Placement::Beside, Placement::Before),
            code,
        });
    }

    /// Adds the check that `write` makes of a path's text and the scope that it will stand in.
    fn check_path(
        &mut self,
        path: &Path,
        found: &Resolution,
        namespace: Namespace,
        write: impl FnOnce(&mut Self, &str, ModuleId) -> Option<String>,
    ) -> Result<()> {
        // A launch is written with this name, whatever the package calls the crate.
        if !self.is_checked(path.span)
            || &*path.names[0] == library::RUNTIME
            || self.index.is_confirmed_elsewhere(path.site)
        {
            return Ok(());
        }
        let viewer = self.viewer(path.site);
        let used = match path.site.owner {
            Some(_) => {
                // A check is read in the macros' edition.
                let start = match self.index.edition_of(viewer) {
                    Edition::Of2015 if path.is_global => "crate::".to_owned(),
                    _ => path.text(0),
                };
                Some(start + &escaped(&path.names[..found.length]))
            }
            None => self.index.retrace(path, found.length, namespace, viewer),
        };
        match (
            used.and_then(|used| write(self, &used, viewer)),
            &found.trail.given_to_macro,
        ) {
            (Some(code), _) => self.add_check(path.span, path.site, code),
            (None, Some((name, called))) if path.site.owner.is_none() => refuse!(
                path.span,
                "`{called}!` may declare a `{name}`, and the build script expands no macro: import the one that is meant by name"
            ),
            (None, _) => {}
        }
        Ok(())
    }

    pub(super) fn confirm_type(
        &mut self,
        path: &Path,
        found: &Resolution,
        arguments: &[Ty],
        ty: &Ty,
    ) -> Result<()> {
        self.check_path(path, found, Namespace::Types, |this, used, viewer| {
            let arguments = arguments
                .iter()
                .map(|argument| this.unifier.sketch(argument));
            let arguments = match found.definition {
                Definition::Item(item) => {
                    this.index
                        .arguments_text(item, &Vec::from_iter(arguments), Some(viewer))
                }
                _ => Vec::from_iter(arguments)
                    .iter()
                    .map(|it| this.index.rust_text(it, viewer))
                    .collect(),
            };
            let meant = this.index.exact_text(&this.unifier.sketch(ty), viewer)?;
            let used = complete(format!("{used}<{}>", arguments.join(", ")))?;
            Some(checked(&format!(
                "{}::<{used}, {meant}>();",
                support("confirm_type")
            )))
        })
    }

    pub(super) fn confirm_function(
        &mut self,
        path: &Path,
        found: &Resolution,
        item: ItemId,
    ) -> Result<()> {
        let has_parameters = self
            .index
            .all_generics(item)
            .is_ok_and(|all| !all.is_empty());
        let is_generic =
            has_parameters || matches!(self.index.item(item), crate::index::Item::Native);
        let (confirm, viewer) = (support("confirm"), self.viewer(path.site));
        let meant = self.index.path_to_item(item, viewer);
        // Only where it is used can rustc infer a generic function's arguments.
        if let (true, Some(meant), Some(_)) = (is_generic, &meant, path.site.owner) {
            if self.is_checked(path.span) && path.site.owner != Some(path.span) {
                self.evaluator.add_check(Check {
                    owner: path.site.owner,
                    at: path.span,
                    placement: Placement::Around,
                    code: format!("{}{confirm}({TOKENS_IN_CHECKS}, {meant})", field_of(path)),
                });
            }
            return Ok(());
        }
        self.check_path(path, found, Namespace::Values, |_, used, _| {
            let meant = meant?;
            match is_generic {
                true => (used.starts_with("self::")
                    || used.starts_with("crate::")
                    || used.starts_with("::"))
                .then(|| same_item(used, &meant)),
                false => Some(checked(&format!("{confirm}({used}, {meant});"))),
            }
        })
    }

    pub(super) fn confirm_variant(
        &mut self,
        path: &Path,
        found: &Resolution,
        item: ItemId,
        variant: usize,
    ) -> Result<()> {
        self.check_path(path, found, Namespace::Values, |this, used, viewer| {
            let (record, meant) = (
                this.index.record(item)?,
                this.index.path_to(&found.definition, viewer)?,
            );
            let count = record.generics.parameters.len();
            // Any argument will do for `Option` and `Result`, which have no bounds.
            let can_name = count == 0 || this.index.is_library(item);
            let arguments = if count == 0 {
                String::new()
            } else {
                format!("::<{}>", "(), ".repeat(count))
            };
            let is_value = record.variants[variant].style != Style::Named;
            let is_public = record.variants[variant]
                .fields
                .iter()
                .all(|it| this.index.sees(viewer, it.private_to));
            let is_open = record.variants[variant].is_exhaustive
                || this
                    .index
                    .is_same_crate(viewer, this.index.declared(item).scope);
            (can_name && is_value && is_public && is_open).then(|| {
                checked(&format!(
                    "{}({used}{arguments}, {meant}{arguments});",
                    support("confirm")
                ))
            })
        })
    }

    pub(super) fn confirm_constant(
        &mut self,
        path: &Path,
        found: &Resolution,
        value: &Value,
        ty: &Ty,
    ) -> Result<()> {
        self.check_path(path, found, Namespace::Values, |this, used, viewer| {
            let mut tests = Vec::new();
            this.tests_of_constant(used, value, ty, viewer, &mut tests);
            let text = format!(
                "the build script found another value for `{path}` than rustc does. It expands no macro, and knows of a custom `cfg` only through `Build::cfg`"
            );
            let require = |test: &String| format!("const _: () = {}({test}, {text:?});", support("require"));
            (!tests.is_empty()).then(|| tests.iter().map(require).collect())
        })
    }

    /// Splits a value into numbers and arrays of numbers, and tests each part that `viewer` can reach.
    fn tests_of_constant(
        &mut self,
        place: &str,
        value: &Value,
        ty: &Ty,
        viewer: ModuleId,
        tests: &mut Vec<String>,
    ) {
        let is_same = |actual: String, values: Option<Vec<String>>| {
            Some(format!(
                "unsafe {{ {}({actual}, &[{}]) }}",
                support("same_bytes"),
                values?.join(", ")
            ))
        };
        let record = ty.record().and_then(|item| self.index.record(item));
        match (value, ty.as_reference(), ty.element(), record) {
            (_, Some((_, pointee)), ..) => {
                self.tests_of_constant(&format!("(*{place})"), value, pointee, viewer, tests)
            }
            (Value::Scalar(_), ..) => tests.extend(is_same(
                format!("&[{place}]"),
                number_text(value, ty).map(|it| vec![it]),
            )),
            (Value::Array(items), _, Some(element), _) if element.scalar().is_some() => {
                let values = items
                    .iter()
                    .map(|item| number_text(item, element))
                    .collect();
                tests.extend(is_same(format!("{place}.split_at(0).1"), values));
            }
            (Value::Array(items), _, Some(element), _) => {
                tests.push(format!("{place}.len() == {}", items.len()));
                for (at, item) in items.iter().enumerate() {
                    self.tests_of_constant(&format!("{place}[{at}]"), item, element, viewer, tests);
                }
            }
            (Value::Tuple(parts), ..) => {
                let types = self.fields_of(Span::default(), ty, 0).unwrap_or_default();
                for (at, (part, ty)) in parts.iter().zip(&types).enumerate() {
                    let field = record.map(|record| &record.variants[0].fields[at]);
                    if field.is_none_or(|field| self.index.sees(viewer, field.private_to)) {
                        let name =
                            field.map_or_else(|| at.to_string(), |field| member_text(&field.name));
                        let ty = self.unifier.resolve(ty);
                        self.tests_of_constant(
                            &format!("{place}.{name}"),
                            part,
                            &ty,
                            viewer,
                            tests,
                        );
                    }
                }
            }
            (Value::Enum(tag, payloads), .., Some(record)) => {
                let variant = tag.as_int().unwrap_or_default() as usize;
                let Some(path) = ty.record().and_then(|it| {
                    self.index
                        .path_to(&Definition::Variant(it, variant), viewer)
                }) else {
                    return;
                };
                tests.push(format!("::core::matches!({place}, {path} {{ .. }})"));
                let types = self
                    .fields_of(Span::default(), ty, variant)
                    .unwrap_or_default();
                let parts = payloads[variant]
                    .parts()
                    .into_iter()
                    .flat_map(|parts| parts.iter());
                for ((part, ty), field) in parts.zip(&types).zip(&record.variants[variant].fields) {
                    let name = member_text(&field.name);
                    let place = format!(
                        "(*match &{place} {{ {path} {{ {name}: part, .. }} => part, _ => ::core::panic!() }})"
                    );
                    let ty = self.unifier.resolve(ty);
                    self.tests_of_constant(&place, part, &ty, viewer, tests);
                }
            }
            _ => {}
        }
    }

    /// `name @ _` cannot shadow a constant, so this fails if the name is one to rustc.
    pub(super) fn confirm_binding(&mut self, path: &Path) {
        if self.is_checked(path.span) && self.viewer(path.site) == path.site.scope {
            let code = checked(&format!("let {} @ _ = ();", escaped(&path.names)));
            self.add_check(path.span, path.site, code);
        }
    }

    /// A glob in a block hides the variables from outside the block that have one of its names.
    pub(super) fn confirm_variable(&mut self, path: &Path, declared_in: ModuleId) {
        if path.site.scope != declared_in && self.is_checked(path.span) && path.site.owner.is_some()
        {
            let name = escaped(&path.names);
            for glob in self
                .index
                .open_globs(path.site.scope, declared_in, &path.names[0])
            {
                let code = format!(
                    "struct __Variable; let {name} = __Variable; {{ use {glob}::*; let _: __Variable = {name}; }}"
                );
                self.add_check(path.span, path.site, checked(&code));
            }
        }
    }

    /// A macro that gives a value must be `std`'s. Any `assert_eq!` will do.
    pub(super) fn confirm_macro(&mut self, path: &Path) -> Result<()> {
        let name = &path.names[path.names.len() - 1];
        if !self.is_checked(path.span) {
            return Ok(());
        }
        let found = self.resolve(path, path.names.len(), Namespace::Macros)?;
        let is_foreign = matches!(&found.definition, Definition::Outside(names) if names.len() > 1 && self.index.is_elsewhere(path.site.scope, &names[0]));
        let is_own = path.names.len() == 1 && self.index.has_macro_rules(path.site.scope, name);
        if is_own || is_foreign && !name.starts_with("assert") {
            refuse!(
                path.span,
                "this `{name}!` may not be that of `std`, and the build script expands no other macro: write `std::{name}!`"
            );
        }
        Ok(())
    }

    /// No trait that the index lacks may have the method for an earlier form of the receiver.
    ///
    /// A trait of our own is given the method for the last such form. A call then reaches it only if
    /// nothing comes before.
    pub(super) fn confirm_method(
        &mut self,
        call: &'i MethodCall,
        receiver: &Ty,
        earlier: Option<Ty>,
    ) {
        let is_in_view = self.viewer(call.site) == call.site.scope;
        let Some(earlier) = earlier.filter(|_| self.is_checked(call.name_span) && is_in_view)
        else {
            return;
        };
        let receiver = receiver.clone();
        self.finally.push(Box::new(move |this| {
            let text = |this: &mut Self, ty| {
                let ty = this.unifier.resolve(ty);
                this.stand_in(&ty, call.site.scope)
            };
            if !this.unifier.has_generics(&receiver)
                && let Some((receiver, earlier)) = text(this, &receiver).zip(text(this, &earlier))
            {
                let (name, same) = (&call.name, support("MethodThatTheBuildScriptRead"));
                let code = format!(
                    "const _: () = {{
                        trait __Probe: Sized {{ fn r#{name}(self) -> {same} {{ {same} }} }}
                        impl __Probe for {earlier} {{}}
                        fn __check(mut value: {receiver}) {{ loop {{}} let _: {same} = value.r#{name}(); }}
                    }};"
                );
                this.add_check(call.name_span, call.site, code);
            }
            Ok(())
        }));
    }

    /// The text of a type, or of one that has the same methods.
    fn stand_in(&self, ty: &Ty, viewer: ModuleId) -> Option<String> {
        match (ty.shape(), ty.parts()) {
            (Some(super::ITEMS), [item]) => Some(format!(
                "::core::iter::Empty<{}>",
                self.index.exact_text(item, viewer)?
            )),
            (Some(Shape::Reference(mutability)), [inner]) => {
                let start = if mutability == crate::ast::Mutability::Shared {
                    "&"
                } else {
                    "&mut "
                };
                let is_slice = inner.shape() == Some(Shape::Slice);
                let inner = if is_slice {
                    self.index.exact_text(inner, viewer)
                } else {
                    self.stand_in(inner, viewer)
                };
                Some(format!("{start}{}", inner?))
            }
            // A variable cannot hold a slice, and no closure can be named.
            _ if ty.shape() == Some(Shape::Slice) || ty.contains(&Ty::is_callable) => None,
            _ => self.index.exact_text(ty, viewer),
        }
    }

    /// A trait's member has been chosen, so the type must have none of its own by that name: one that a
    /// macro has made, or one of `std`'s that the library lacks. Where no other trait is in scope, the name
    /// then leads to a constant of the check's. It stands in an `impl`, because the trait of the nearest one is always in scope.
    pub(super) fn confirm_trait_member(
        &mut self,
        span: Span,
        site: Site,
        member: ItemId,
        this: &Ty,
    ) {
        if !self.is_checked(span) {
            return;
        }
        let (index, this, viewer) = (self.index, this.clone(), self.viewer(site));
        self.finally.push(Box::new(move |inference| {
            let (name, ty) = (
                &index.declared(member).name,
                inference.unifier.resolve(&this),
            );
            let may_have = index.own_record(&ty).is_some()
                || !index.is_library(member) && ty.as_reference().is_none();
            if may_have
                && !inference.unifier.has_generics(&this)
                && !inference.has_inherent(span, &ty, name)
                && let Some(ty) = index.exact_text(&ty, viewer)
            {
                let (ty, same) = (
                    from_child_module(&ty),
                    support("MethodThatTheBuildScriptRead"),
                );
                let code = format!(
                    "const _: () = {{ #[no_implicit_prelude] mod probe {{
                        trait Probe {{ const r#{name}: {same} = {same}; }}
                        impl<T: ?::core::marker::Sized> Probe for T {{}}
                        struct Alone;
                        impl Alone {{ const CHECK: {same} = <{ty}>::r#{name}; }}
                    }} }};"
                );
                inference.add_check(span, site, code);
            }
            Ok(())
        }));
    }

    /// With our traits in scope, another crate's method of the same name is ambiguous to rustc.
    pub(super) fn confirm_extension(&mut self, span: Span, site: Site) {
        if self.is_checked(span) && site.owner.is_some() {
            let traits = [
                "FixedPoint",
                "FloatFunctions",
                "Lerp",
                "SaturatingCast",
                "Widening",
            ];
            self.evaluator.add_check(Check {
                owner: site.owner,
                at: span,
                placement: Placement::First,
                code: format!(
                    "use {RUNTIME_IN_CHECKS}::numeric::{{{} as _}};",
                    traits.join(" as _, ")
                ),
            });
        }
    }

    /// To rustc a stage can be called, but has no `Fn` trait. So it is turned into a function.
    pub(super) fn pass_stage_as_function(&mut self, node: &Node, borrow: &str) {
        self.convert_for_rustc(node, borrow, "Passed");
    }

    /// In a schedule, the stages that a method or a helper gives are `AnyStage`s.
    pub(super) fn enter_stages(&mut self, node: &'i Node, ty: &Ty) {
        let (ty, around) = (ty.clone(), self.around.clone());
        self.finally.push(Box::new(move |this| {
            let is_stage = |part: &Ty| part.shape() == Some(Shape::Stage) && !part.parts().is_empty();
            let is_own = matches!(this.types.meanings.get(&node.id), Some(&super::Meaning::Function(item, _))
                if !this.index.is_library(item) || this.index.library_name(item) == Some("index"));
            if is_own && this.unifier.resolve(&ty).contains(&is_stage) {
                this.surrounded(around, |this| this.convert_for_rustc(node, "", "Entering"));
            }
            Ok(())
        }));
    }

    fn convert_for_rustc(&mut self, node: &Node, borrow: &str, wrapper: &str) {
        let field = match &node.syntax {
            Syntax::Path(path) => field_of(path),
            _ => String::new(),
        };
        if self.is_checked(node.span) {
            self.evaluator.add_check(Check {
                owner: (self.around.instance.item).and_then(|item| self.index.owner_of(item)),
                at: node.span,
                placement: Placement::AroundStage,
                code: format!(
                    "{field}({borrow}{{ use {} as _; {}({TOKENS_IN_CHECKS}).__enter() }})",
                    support("Unchanged"),
                    support(wrapper),
                ),
            });
        }
    }
}

/// What must stand before an expression that takes the place of a path: in `Point { x }`, the field's name.
fn field_of(path: &Path) -> String {
    match path.is_shorthand {
        true => format!("{TOKENS_IN_CHECKS}: "),
        false => String::new(),
    }
}

/// The text of a type, as a module inside the viewer's would write it.
fn from_child_module(ty: &str) -> String {
    let pieces = ty.split_inclusive([' ', '<', '(', '[', '&']);
    let moved = |piece: &str| {
        piece
            .strip_prefix("self::")
            .map_or_else(|| piece.to_owned(), |rest| format!("super::{rest}"))
    };
    pieces.map(moved).collect()
}

fn member_text(name: &str) -> String {
    match name.starts_with(|letter: char| letter.is_ascii_digit()) {
        true => name.to_owned(),
        false => format!("r#{name}"),
    }
}

/// A constant scalar, as Rust would write it.
fn number_text(value: &Value, ty: &Ty) -> Option<String> {
    use halide_ir::Scalar;
    let value = value.as_scalar()?;
    Some(match (ty, value.as_int(), value.as_float()) {
        (Ty::Scalar(Scalar::Bool), Some(truth), _) => (truth == 1).to_string(),
        (Ty::Scalar(half), Some(bits), _) if half.is_half() => {
            format!("{RUNTIME_IN_CHECKS}::{half}::from_bits({bits})")
        }
        (Ty::Char, Some(code), _) => format!("'\\u{{{code:x}}}'"),
        (Ty::Size(scalar), Some(value), _) => {
            format!("{value}{}size", if scalar.is_signed() { 'i' } else { 'u' })
        }
        (_, Some(integer), _) => format!("{integer}{}", value.scalar()),
        (Ty::Scalar(Scalar::F32), _, float) => format!(
            "::core::primitive::f32::from_bits({})",
            (float? as f32).to_bits()
        ),
        (_, _, float) => format!("::core::primitive::f64::from_bits({})", float?.to_bits()),
    })
}
