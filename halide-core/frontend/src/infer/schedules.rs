//! Types in schedules, where every stage has one type and a name that is not declared is a loop's.

use super::types::{BOOL, Class, I32};
use super::{Inference, Meaning, Shape, Ty, check_count};
use crate::ast::{MethodCall, Node, ScheduleBlock, Syntax};
use halide_manifest::diagnostic::Result;
use halide_manifest::refuse;

#[derive(Clone, Copy)]
enum Parameter {
    Loop,
    Loops,
    Number,
    Numbers,
    Stage,
    Condition,
    Range,
    Named(&'static str),
    Directives,
}

fn parameters(directive: &str) -> Option<&'static [Parameter]> {
    use Parameter::*;
    Some(match directive {
        "compute_root" | "compute_inline" | "concurrent" | "memoize" | "store_root"
        | "hoist_storage_root" | "stream_stores" | "staged" | "atomic" | "allow_races" => &[],
        "parallel" | "vectorize_all" | "unroll_all" | "gpu_lanes" => &[Loop],
        "reorder" | "reorder_storage" | "dims" | "gpu_blocks" | "gpu_threads" => &[Loops],
        "vectorize" | "unroll" | "fold_storage" | "align_storage" => &[Loop, Number],
        "split" | "split_per_thread" => &[Loop, Loop, Loop, Number],
        "tile" | "gpu_tile" => &[Loops, Loops, Loops, Numbers],
        "fuse" => &[Loop, Loop, Loop],
        "rename" | "rfactor" => &[Loop, Loop],
        "as_update" => &[Number, Loop],
        "partition" => &[Loop, Condition],
        "tail" => &[Named("Tail")],
        "store_in" => &[Named("Memory")],
        "compute_at" | "compute_with" | "store_at" | "hoist_storage" => &[Stage, Loop],
        "prefetch" => &[Stage, Loop, Number],
        "staged_for" | "clone_for" => &[Stage],
        "bound" => &[Loop, Range],
        "interleaved" => &[Number, Number],
        "estimate" => &[Numbers],
        "specialize" => &[Condition, Directives],
        "update" => &[Number],
        _ => return None,
    })
}

pub fn is_directive(name: &str) -> bool {
    name == "inner" || parameters(name).is_some()
}

/// Whether a helper with a parameter of this type is a piece of schedule.
pub fn is_for_schedules(ty: &Ty) -> bool {
    *ty == any_stage()
        || matches!(ty.shape(), Some(Shape::Named("Loop" | "Target")))
        || ty.parts().iter().any(is_for_schedules)
}

fn any_stage() -> Ty {
    Ty::made(Shape::Stage, [])
}

impl Inference<'_, '_> {
    pub(super) fn schedule(&mut self, block: &ScheduleBlock) -> Result<()> {
        let results = std::mem::take(&mut self.results);
        self.unifier.erases_stages = true;
        self.locals.push(("target".into(), Ty::named("Target")));
        self.infer(&block.body)?;
        self.locals.pop();
        self.unifier.erases_stages = false;
        self.results = results;
        Ok(())
    }

    /// The result of a call, if it is a directive's.
    pub(super) fn directive(&mut self, call: &MethodCall, receiver: &Ty) -> Result<Option<Ty>> {
        if !self.unifier.erases_stages || !is_directive(&call.name) {
            return Ok(None);
        }
        self.agree(call.receiver.span, receiver, &any_stage())?;
        let Some(parameters) = parameters(&call.name) else {
            if !matches!(&call.arguments[..], [name] if name.word().is_some()) {
                refuse!(
                    call.name_span,
                    "`inner` takes the name of a stage: `levels[1].inner(rows)`"
                );
            }
            return Ok(Some(self.fresh()));
        };
        check_count(call.name_span, parameters.len(), call.arguments.len())?;
        for (argument, parameter) in call.arguments.iter().zip(parameters) {
            let expected = match parameter {
                Parameter::Loop => Ty::named("Loop"),
                Parameter::Loops => Ty::list(Ty::named("Loop")),
                Parameter::Number => self.unifier.fresh(Class::Integer),
                Parameter::Numbers => Ty::list(self.unifier.fresh(Class::Integer)),
                Parameter::Stage => any_stage(),
                Parameter::Condition => BOOL,
                Parameter::Range => Ty::iterator(I32),
                Parameter::Named(name) => Ty::named(name),
                Parameter::Directives => Ty::function([any_stage()], self.fresh()),
            };
            self.expect(argument, &expected)?;
        }
        Ok(Some(any_stage()))
    }

    /// Whether the type is that of a loop, or of an array or a tuple of them.
    pub(super) fn wants_loops(&mut self, ty: &Ty) -> bool {
        self.unifier.erases_stages && self.holds_loops(ty, 3)
    }

    fn holds_loops(&mut self, ty: &Ty, levels: usize) -> bool {
        match self.unifier.head(ty) {
            Ty::Made(Shape::Named("Loop"), _) => true,
            Ty::Made(Shape::Array | Shape::Tuple, parts) if levels > 0 => parts
                .first()
                .is_some_and(|first| self.holds_loops(first, levels - 1)),
            _ => false,
        }
    }

    /// Where a loop is wanted, a name is a loop's even if a stage or a number has it too.
    pub(super) fn loop_names(&mut self, node: &Node, expected: &Ty) -> Result<()> {
        let expected = self.unifier.head(expected);
        let found = match (&node.syntax, expected.shape(), node.word()) {
            (Syntax::Array(items), Some(Shape::Array), _) => {
                let element = &expected.parts()[0];
                items
                    .iter()
                    .try_for_each(|item| self.expect(item, element))?;
                Ty::array(element.clone(), Ty::Count(items.len() as i128))
            }
            (_, Some(Shape::Named(_)), Some(name)) => match self.local(name) {
                Some(ty) if self.holds_loops(&ty, 0) || self.may_be_loop(name, &ty) => ty,
                _ => self.loop_name(node),
            },
            _ => self.infer(node)?,
        };
        self.agree(node.span, &found, &expected)
    }

    /// Whether a variable was declared in the schedule, with a type not yet known.
    fn may_be_loop(&mut self, name: &str, ty: &Ty) -> bool {
        let mut in_schedule = self
            .locals
            .iter()
            .rev()
            .take_while(|(local, _)| &**local != "target");
        in_schedule.any(|(local, _)| &**local == name)
            && matches!(self.unifier.class(ty), Some(Class::Any | Class::Parameter))
    }

    pub(super) fn loop_name(&mut self, node: &Node) -> Ty {
        self.types.meanings.insert(node.id, Meaning::Loop);
        if self.evaluator.noted.insert(node.span) {
            self.evaluator.notes.loops.push(node.span);
        }
        Ty::named("Loop")
    }
}
