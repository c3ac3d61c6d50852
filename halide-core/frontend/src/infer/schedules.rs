//! Types in schedules, where every stage has one type and a name that is not declared is a loop's.

use super::types::{BOOL, I32};
use super::unify::Class;
use super::{Around, Inference, Meaning, Shape, Ty, check_count};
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
    Stages,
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
        "staged_for_all" | "clone_for_all" => &[Stages],
        "bound" => &[Loop, Range],
        "interleaved" => &[Number, Number],
        "estimate" => &[Numbers],
        "specialize" => &[Condition, Directives],
        "update" | "ring_buffer" => &[Number],
        "align_bounds" => &[Loop, Number, Number],
        _ => return None,
    })
}

pub fn is_directive(name: &str) -> bool {
    name == "inner" || parameters(name).is_some()
}

/// Whether a helper with a parameter that holds this type is a piece of schedule.
pub fn is_for_schedules(ty: &Ty) -> bool {
    *ty == Ty::any_stage() || matches!(ty.shape(), Some(Shape::Named("Loop" | "Target")))
}

impl<'i> Inference<'_, 'i> {
    pub(super) fn schedule(&mut self, block: &'i ScheduleBlock) -> Result<()> {
        let inside = Around {
            result: None,
            in_schedule: true,
            ..self.around.clone()
        };
        self.surrounded(inside, |this| {
            this.add_local(
                block.target,
                &"target".into(),
                block.scope,
                Ty::named("Target"),
            );
            this.infer(&block.body).map(drop)
        })
    }

    /// The result of a call, if it is a directive's.
    pub(super) fn directive(
        &mut self,
        node: &Node,
        call: &'i MethodCall,
        receiver: &Ty,
    ) -> Result<Option<Ty>> {
        if !self.around.in_schedule || !is_directive(&call.name) {
            return Ok(None);
        }
        let (subject, _) = self.follow_references(call.receiver.id, receiver);
        // `fuse` and `split` are also the names of other types' methods.
        if subject.shape().is_some() && !subject.is_callable() && subject != Ty::named("Loop") {
            self.types.adjustments.remove(&call.receiver.id);
            return Ok(None);
        }
        if self.unifier.is_open(&subject) {
            self.finally_follow(&call.receiver, receiver);
        } else {
            self.agree(call.receiver.span, &subject, &Ty::any_stage())?;
        }
        self.types.is_beyond_rust = true;
        self.mean(node.id, Meaning::StageMethod(Vec::new()));
        match parameters(&call.name) {
            Some(parameters) => {
                check_count(call.name_span, parameters.len(), call.arguments.len())?;
                let mut arguments = call.arguments.iter().zip(parameters);
                arguments
                    .try_for_each(|(argument, parameter)| self.argument(argument, *parameter))?;
            }
            None if matches!(&call.arguments[..], [name] if name.word().is_some()) => {}
            None => refuse!(
                call.name_span,
                "`inner` takes the name of a stage: `levels[1].inner(rows)`"
            ),
        }
        Ok(Some(Ty::any_stage()))
    }

    /// A closure's parameter that only directives use is a stage, or a reference to one.
    fn finally_follow(&mut self, receiver: &'i Node, ty: &Ty) {
        let (own, patience) = (ty.clone(), super::waiting::Otherwise::Guesses);
        let follow = move |this: &mut Self| {
            let (subject, _) = this.follow_references(receiver.id, &own);
            this.agree(receiver.span, &subject, &Ty::any_stage())
                .map(|()| Ty::unit())
        };
        // It waits, so it cannot fail now.
        let _ = self.after(
            receiver.span,
            ty,
            (super::waiting::Need::Pointee, patience),
            follow,
        );
    }

    fn argument(&mut self, argument: &'i Node, parameter: Parameter) -> Result<()> {
        let (name, number) = (Ty::named("Loop"), self.unifier.fresh(Class::Integer));
        let expected = match parameter {
            Parameter::Loop => name,
            Parameter::Loops => return self.list_of(argument, name),
            Parameter::Number => number,
            Parameter::Numbers => return self.list_of(argument, number),
            Parameter::Stage => Ty::any_stage(),
            Parameter::Stages => return self.list_of(argument, Ty::any_stage()),
            Parameter::Condition => BOOL,
            Parameter::Range => {
                let found = self.infer(argument)?;
                return self.expect_range_of(argument.span, &found, &I32);
            }
            Parameter::Named(name) => Ty::made(Shape::Record(self.index.known(name)), []),
            Parameter::Directives => Ty::function([Ty::any_stage()], self.fresh()),
        };
        self.expect(argument, &expected)
    }

    /// An array, or anything else that yields these.
    fn list_of(&mut self, argument: &'i Node, element: Ty) -> Result<()> {
        if let Syntax::Array(items) = &argument.syntax {
            return self.expect_each(items, &element);
        }
        let found = self.infer(argument)?;
        let item = self.item_of(argument.span, &found)?;
        self.same_behind_references(argument.span, &item, &element)
    }

    pub(super) fn wants_loops(&self, ty: &Ty) -> bool {
        self.around.in_schedule && self.unifier.head(ty) == Ty::named("Loop")
    }

    /// Where a loop is wanted, a name is a loop's even if a stage or a number has it too.
    pub(super) fn loop_names(&mut self, node: &'i Node, expected: &Ty) -> Result<Ty> {
        let (Syntax::Path(path), Some(_)) = (&node.syntax, node.word()) else {
            return self.infer(node);
        };
        // A variable of the schedule's own, whose type is not known yet, may hold a loop.
        let holds_loop = self.local(path).is_some_and(|local| {
            self.wants_loops(&local.ty) || local.in_schedule && self.unifier.is_open(&local.ty)
        });
        if holds_loop {
            return self.infer(node);
        }
        self.mean(node.id, Meaning::LoopName);
        Ok(expected.clone())
    }
}
