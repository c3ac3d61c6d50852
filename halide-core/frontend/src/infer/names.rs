//! What paths and written types mean.

use super::types::USIZE;
use super::{Binding, Inference, Meaning, Shape, Ty};
use crate::ast::{Foreign, Function, Generic, Node, Path, Pattern, Type, TypeForm, Word};
use crate::eval::{Builtin, Value};
use crate::index::{Definition, Item, ItemId, Namespace};
use crate::{ConstantUse, limits};
use halide_ir::numerics::{self, Form};
use halide_ir::{Automatic, Expr, Memory, Scalar, Tail};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;

impl Inference<'_, '_> {
    pub(super) fn path(&mut self, node: &Node, path: &Path) -> Result<Ty> {
        if let Some(ty) = path.word().and_then(|name| self.local(name)) {
            return Ok(ty);
        }
        let (meaning, ty) = match self.global(node.span, path)? {
            Some(found) => found,
            None if self.unifier.erases_stages && path.word().is_some() => {
                return Ok(self.loop_name(node));
            }
            None => refuse!(
                node.span,
                "cannot find `{}`: a pipeline can use its own variables, and the `const`s and `#[helper]`s of its crate",
                path.names.join("::")
            ),
        };
        self.types.meanings.insert(node.id, meaning);
        Ok(self.record(node, ty))
    }

    pub(super) fn local(&self, name: &Word) -> Option<Ty> {
        self.locals
            .iter()
            .rfind(|(local, _)| local == name)
            .map(|(_, ty)| ty.clone())
    }

    /// The type of the constant that a name in a pattern stands for, if it does.
    pub(super) fn constant_pattern(
        &mut self,
        pattern: &Pattern,
        path: &Path,
    ) -> Result<Option<Ty>> {
        let names_constant = match self
            .evaluator
            .index
            .resolve(path, Namespace::Values, &|_| false)
        {
            Definition::Item(item) => matches!(self.evaluator.index.item(item), Item::Constant(_)),
            _ => &*path.names[0] == "None",
        };
        if names_constant && let Some((meaning, ty)) = self.global(pattern.span, path)? {
            self.types.meanings.insert(pattern.id, meaning);
            return Ok(Some(ty));
        }
        Ok(None)
    }

    fn generic(&self, path: &Path) -> Option<&Binding> {
        self.generics
            .iter()
            .find(|binding| path.word() == Some(&binding.name))
    }

    fn global(&mut self, span: Span, path: &Path) -> Result<Option<(Meaning, Ty)>> {
        if let Some(Binding {
            argument,
            constant: Some(ty),
            name,
        }) = self.generic(path)
        {
            let (&Ty::Count(value), Some(scalar)) = (argument, ty.scalar()) else {
                refuse!(
                    span,
                    "the value of `{name}` is not known: give it in the call, as in `::<3>`"
                );
            };
            return Ok(Some((
                Meaning::Constant(Expr::int(scalar, value).into()),
                ty.clone(),
            )));
        }
        let index = self.evaluator.index;
        let item = match index.resolve(path, Namespace::Values, &is_named_constant) {
            Definition::Item(item) => item,
            Definition::Outside(names) => return self.outside(span, path, &names),
            Definition::Module(_) => return Ok(None),
        };
        let name = path.names.join("::");
        match index.item(item) {
            Item::Constant(_) => {
                let (value, ty) = self.evaluator.constant_item(item, &name, span)?;
                if self.evaluator.noted.insert(span)
                    && let Some(text) = value.rust_text(&ty)
                {
                    self.evaluator.notes.constants.push(ConstantUse {
                        span,
                        path: name,
                        ty: ty.to_string(),
                        value: text,
                    });
                }
                Ok(Some((Meaning::Constant(value), ty)))
            }
            Item::Helper(function) => self
                .helper(span, item, function.as_ref().map_err(Clone::clone)?, path)
                .map(Some),
            Item::Pipeline(_) => refuse!(
                span,
                "`{name}` is a pipeline: move what is shared into a `#[helper]`, and call that"
            ),
            Item::Unusable(reason) => refuse!(span, "`{name}` {reason}"),
            Item::Foreign(foreign) => {
                let ty = match foreign.is_checked_stage {
                    true => self.filler(span, &name, foreign)?,
                    false => self.foreign(foreign),
                };
                Ok(Some((Meaning::Builtin(Builtin::Foreign(item)), ty)))
            }
            Item::Alias(_) | Item::Struct(_) => Ok(None),
        }
    }

    /// The type of an `#[extern_stage]`.
    fn filler(&mut self, span: Span, name: &str, foreign: &Foreign) -> Result<Ty> {
        if let Some((parameters, output)) = &foreign.signature
            && let Ty::Made(Shape::View, stage) = self.written(output)?
        {
            let given = match &self.all_written(parameters)?[..] {
                [only] => only.clone(),
                several => Ty::tuple(several.to_vec()),
            };
            return Ok(Ty::made(Shape::Filler, [given, stage[0].clone()]));
        }
        refuse!(
            span,
            "`{name}` must take scalars and `View`s, and last the `ViewMut` that it fills"
        );
    }

    /// A function whose types are not all scalars of one width on every target cannot be called.
    fn foreign(&mut self, foreign: &Foreign) -> Ty {
        let mut plain = |ty: &Type| {
            self.written(ty)
                .ok()
                .filter(|ty| matches!(ty, Ty::Scalar(scalar) if !scalar.is_half()))
        };
        let function = foreign.signature.as_ref().and_then(|(parameters, result)| {
            Some(Ty::function(
                parameters
                    .iter()
                    .map(&mut plain)
                    .collect::<Option<Vec<_>>>()?,
                plain(result)?,
            ))
        });
        function.unwrap_or_else(|| Ty::named("extern"))
    }

    fn helper(
        &mut self,
        span: Span,
        item: ItemId,
        function: &Function,
        path: &Path,
    ) -> Result<(Meaning, Ty)> {
        let bindings = self.instantiate(span, &function.generics, &path.generics)?;
        let arguments: Vec<Ty> = bindings
            .iter()
            .map(|binding| binding.argument.clone())
            .collect();
        let outer = std::mem::replace(&mut self.generics, bindings);
        for (generic, argument) in function.generics.iter().zip(&arguments) {
            if let Some(bound) = &generic.bound {
                let bound = self.written(bound)?;
                self.agree(span, argument, &bound)?;
            }
        }
        let parameters = function
            .parameters
            .iter()
            .map(|parameter| self.written(&parameter.ty));
        let parameters = parameters.collect::<Result<Vec<_>>>()?;
        let result = self.written(&function.result)?;
        self.generics = outer;
        Ok((
            Meaning::Helper(item, arguments),
            Ty::function(parameters, result),
        ))
    }

    /// Binds generic parameters to the arguments given, and the rest to unknown types.
    pub fn instantiate(
        &mut self,
        span: Span,
        generics: &[Generic],
        given: &[Type],
    ) -> Result<Vec<Binding>> {
        if given.len() > generics.len() {
            refuse!(
                span,
                "this takes {} generic arguments, not {}",
                generics.len(),
                given.len()
            );
        }
        let mut arguments = Vec::new();
        for place in 0..generics.len() {
            arguments.push(match given.get(place) {
                Some(ty) => self.written(ty)?,
                None => self.fresh(),
            });
        }
        self.bindings(generics, &arguments)
    }

    pub fn bindings(&mut self, generics: &[Generic], arguments: &[Ty]) -> Result<Vec<Binding>> {
        let bind = |(generic, argument): (&Generic, &Ty)| {
            let constant = generic
                .constant
                .as_ref()
                .map(|ty| self.written(ty))
                .transpose()?;
            Ok(Binding {
                name: generic.name.clone(),
                argument: argument.clone(),
                constant,
            })
        };
        generics.iter().zip(arguments).map(bind).collect()
    }

    /// An item of `std` or of the prelude.
    fn outside(
        &mut self,
        span: Span,
        path: &Path,
        names: &[Word],
    ) -> Result<Option<(Meaning, Ty)>> {
        if let Some((value, ty)) = named_constant(names) {
            return Ok(Some((Meaning::Constant(value), ty)));
        }
        let generics = path
            .generics
            .iter()
            .map(|ty| self.written(ty))
            .collect::<Result<Vec<_>>>()?;
        let words: Vec<&str> = names.iter().map(|name| &**name).collect();
        let (a, b) = (self.fresh(), self.fresh());
        let (builtin, parameters, result) = match words[..] {
            ["target"] => {
                return Ok(Some((
                    Meaning::Constant(Value::Target),
                    Ty::named("Target"),
                )));
            }
            [.., "None"] => return Ok(Some((Meaning::Constant(Value::none()), Ty::option(a)))),
            [.., "Some"] => (Builtin::Some, vec![a.clone()], Ty::option(a)),
            [.., "Vec", "new"] => (
                Builtin::NewVec,
                vec![],
                Ty::list(generics.first().cloned().unwrap_or(a)),
            ),
            [.., "Vec", "with_capacity"] => (
                Builtin::NewVec,
                vec![USIZE],
                Ty::list(generics.first().cloned().unwrap_or(a)),
            ),
            [.., "array", "from_fn"] => {
                generics
                    .iter()
                    .zip([&a, &b])
                    .try_for_each(|(given, part)| self.agree(span, given, part))?;
                (
                    Builtin::FromFn,
                    vec![Ty::function([USIZE], a.clone())],
                    Ty::array(a, b),
                )
            }
            [.., "mem", "swap"] => (Builtin::Swap, vec![a.clone(), a], Ty::unit()),
            [.., "iter", "zip"] => {
                let items = [
                    self.derive(span, &a, super::Rule::Item)?,
                    self.derive(span, &b, super::Rule::Item)?,
                ];
                (Builtin::Zip, vec![a, b], Ty::iterator(Ty::tuple(items)))
            }
            [.., "Default", "default"] => {
                self.with_traits.push((span, a.clone()));
                (Builtin::Default, vec![], a)
            }
            [.., "assume_in_range"] => (
                Builtin::AssumeInRange,
                vec![a.clone(), Ty::iterator(a.clone())],
                a,
            ),
            [.., "extern_stage"] => {
                generics
                    .iter()
                    .zip([&a, &b])
                    .try_for_each(|(given, part)| self.agree(span, given, part))?;
                let (function, given, stage) =
                    (self.fresh(), self.fresh(), Ty::stage(a, b.clone()));
                let filled = self.derive(span, &function, super::Rule::Filled(given.clone()))?;
                self.agree(span, &filled, &stage)?;
                let needs = Ty::made(Shape::Function, [Ty::made(Shape::Coordinates, [b]), given]);
                (Builtin::ExternStage, vec![function, needs], stage)
            }
            [.., "stage_named"] => (
                Builtin::StageNamed,
                vec![Ty::named("str"), USIZE],
                Ty::made(Shape::Stage, []),
            ),
            [.., "auto"] => (Builtin::Auto(Automatic::Cpu), vec![], Ty::unit()),
            [.., "auto_gpu"] => (Builtin::Auto(Automatic::Gpu), vec![], Ty::unit()),
            [.., "cmp" | "Ord", name @ ("min" | "max")] => {
                return self.numeric_function(span, name, &a, &generics, true);
            }
            [.., name] => {
                let Some(owner) = self.owner(span, path, &words)? else {
                    return self.numeric_function(span, name, &a, &generics, false);
                };
                if let Some(record) = owner.held_struct() {
                    refuse!(
                        span,
                        "a pipeline cannot use the `impl`s of `{}`: write a `const` or a `#[helper]`",
                        record.name
                    );
                }
                if let Some(constant) = owner
                    .scalar()
                    .and_then(|scalar| numerics::associated_constant(scalar, name))
                {
                    let ty = if Some(constant.scalar()) != owner.scalar() {
                        Ty::Scalar(constant.scalar())
                    } else {
                        owner
                    };
                    return Ok(Some((Meaning::Constant(constant.into()), ty)));
                }
                match name {
                    "from" => (Builtin::From, vec![a], owner),
                    "default" => (Builtin::Default, vec![], owner),
                    _ => return self.numeric_function(span, name, &owner, &generics, true),
                }
            }
            [] => return Ok(None),
        };
        Ok(Some((
            Meaning::Builtin(builtin),
            Ty::function(parameters, result),
        )))
    }

    /// The type before a path's last name.
    fn owner(&mut self, span: Span, path: &Path, resolved: &[&str]) -> Result<Option<Ty>> {
        let names = path.names[..path.names.len() - 1].to_vec();
        let written = Path {
            scope: path.scope,
            names,
            generics: Vec::new(),
        };
        if !written.names.is_empty()
            && let Some(ty) = self.named(span, &written)?
        {
            return Ok(Some(ty));
        }
        Ok(resolved
            .iter()
            .nth_back(1)
            .and_then(|name| Ty::primitive(name)))
    }

    fn numeric_function(
        &mut self,
        span: Span,
        name: &str,
        this: &Ty,
        generics: &[Ty],
        owned: bool,
    ) -> Result<Option<(Meaning, Ty)>> {
        let reachable = |method: &&numerics::Method| {
            owned || matches!(method.form, Form::Extension | Form::Function)
        };
        let Some(method) = numerics::method(name).filter(reachable) else {
            return Ok(None);
        };
        let (parameters, result) = self.numeric_signature(span, method, this, generics)?;
        Ok(Some((
            Meaning::Builtin(Builtin::Numeric(method)),
            Ty::function(parameters, result),
        )))
    }

    pub fn written(&mut self, ty: &Type) -> Result<Ty> {
        Ok(match &ty.form {
            TypeForm::Inferred => self.fresh(),
            TypeForm::Tuple(parts) => Ty::tuple(self.all_written(parts)?),
            TypeForm::Array(element, Some(length)) => {
                Ty::array(self.written(element)?, self.length(length)?)
            }
            TypeForm::Array(element, None) => Ty::list(self.written(element)?),
            TypeForm::Function(parameters, result) => {
                Ty::function(self.all_written(parameters)?, self.written(result)?)
            }
            TypeForm::Iterator(item) => Ty::iterator(self.written(item)?),
            TypeForm::Constant(value) => self.length(value)?,
            TypeForm::Named(path) => {
                if let Some(named) = self.named(ty.span, path)? {
                    return Ok(named);
                }
                // The parser cannot tell a constant's name from a type's.
                match self.global(ty.span, path)? {
                    Some((Meaning::Constant(value), _)) => count(ty.span, &value)?,
                    _ => refuse!(
                        ty.span,
                        "a pipeline has no type `{}`: use scalars of 8 to 64 bits, tuples, arrays and stages",
                        path.names.join("::")
                    ),
                }
            }
        })
    }

    pub(super) fn all_written(&mut self, types: &[Type]) -> Result<Vec<Ty>> {
        types.iter().map(|ty| self.written(ty)).collect()
    }

    fn named(&mut self, span: Span, path: &Path) -> Result<Option<Ty>> {
        if let Some(binding) = self.generic(path) {
            return Ok(Some(binding.argument.clone()));
        }
        let index = self.evaluator.index;
        let names = match index.resolve(path, Namespace::Types, &|_| false) {
            Definition::Outside(names) => names,
            Definition::Module(_) => path.names.clone(),
            Definition::Item(item) => {
                if let Item::Struct(read) = index.item(item) {
                    return self
                        .struct_type(span, &path.names.join("::"), item, read)
                        .map(Some);
                }
                let Item::Alias(alias) = index.item(item) else {
                    return Ok(None);
                };
                let (generics, ty) = alias.as_ref().map_err(Clone::clone)?;
                let bindings = self.instantiate(span, generics, &path.generics)?;
                self.evaluator.enter(item, &path.names.join("::"), span)?;
                let outer = std::mem::replace(&mut self.generics, bindings);
                let ty = self.written(ty);
                self.generics = outer;
                self.evaluator.leave();
                return ty.map(Some);
            }
        };
        let name = &*names[names.len() - 1];
        Ok(Some(match (name, &self.all_written(&path.generics)?[..]) {
            ("In" | "Out" | "InOut" | "Stage", [element, dimensions]) => {
                if matches!(*dimensions, Ty::Count(count) if !(0..=limits::DIMENSIONS as i128).contains(&count))
                {
                    refuse!(
                        span,
                        "a stage or a buffer has 0 to {} dimensions",
                        limits::DIMENSIONS
                    );
                }
                Ty::stage(element.clone(), dimensions.clone())
            }
            ("View" | "ViewMut", [element, dimensions]) => Ty::made(
                Shape::View,
                [Ty::stage(element.clone(), dimensions.clone())],
            ),
            ("Vec", [element]) => Ty::list(element.clone()),
            ("Option", [inner]) => Ty::option(inner.clone()),
            ("Range" | "RangeInclusive", [item]) => Ty::iterator(item.clone()),
            ("c_int", []) => Ty::Scalar(Scalar::I32),
            ("c_uint", []) => Ty::Scalar(Scalar::U32),
            ("c_float", []) => Ty::Scalar(Scalar::F32),
            ("c_double", []) => Ty::Scalar(Scalar::F64),
            ("KernelContext", []) => Ty::kernel_context(),
            ("AnyStage", []) => Ty::made(Shape::Stage, []),
            _ => {
                let plain = ["Loop", "Target", "Tail", "Memory", "str"]
                    .into_iter()
                    .find(|plain| *plain == name);
                return Ok(plain.map(Ty::named).or(Ty::primitive(name)));
            }
        }))
    }

    /// The value of a constant in a type.
    pub(super) fn length(&mut self, node: &Node) -> Result<Ty> {
        if let Some(binding) = self
            .generics
            .iter()
            .find(|binding| node.word() == Some(&binding.name))
        {
            return Ok(binding.argument.clone());
        }
        let mut generics = self.generics.clone();
        generics
            .iter_mut()
            .for_each(|binding| binding.argument = self.unifier.head(&binding.argument));
        count(node.span, &self.evaluator.constant(node, None, generics)?)
    }
}

fn count(span: Span, value: &Value) -> Result<Ty> {
    match value.as_scalar().and_then(Expr::as_int) {
        Some(count) => Ok(Ty::Count(count)),
        None => refuse!(span, "expected an integer constant"),
    }
}

pub fn is_named_constant(names: &[Word]) -> bool {
    named_constant(names).is_some()
}

/// The constants of `std::f32::consts` and `std::f64::consts`, and the settings of directives.
fn named_constant(names: &[Word]) -> Option<(Value, Ty)> {
    let words: Vec<&str> = names.iter().map(|name| &**name).collect();
    let tail = |tail| Some((Value::Tail(tail), Ty::named("Tail")));
    let memory = |memory| Some((Value::Memory(memory), Ty::named("Memory")));
    match words[..] {
        [.., float, "consts", name] => {
            let scalar = Scalar::from_name(float)?;
            Some((
                numerics::mathematical_constant(scalar, name)?.into(),
                Ty::Scalar(scalar),
            ))
        }
        [.., "Tail", "Guard"] => tail(Tail::Guard),
        [.., "Tail", "ShiftInwards"] => tail(Tail::ShiftInwards),
        [.., "Tail", "RoundUp"] => tail(Tail::RoundUp),
        [.., "Memory", "Heap"] => memory(Memory::Heap),
        [.., "Memory", "Stack"] => memory(Memory::Stack),
        [.., "Memory", "Register"] => memory(Memory::Register),
        [.., "Memory", "GpuShared"] => memory(Memory::GpuShared),
        _ => None,
    }
}
