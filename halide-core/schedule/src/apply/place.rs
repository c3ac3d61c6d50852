//! The directives about where a whole stage is computed, and how it is stored.

use super::{Scheduler, check_count};
use crate::{Level, Placement, StagePlan};
use halide_analysis::regions::Alignment;
use halide_ir::{Action, Directive, Name, Source};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;

impl Scheduler<'_> {
    /// Applies a directive about where a whole stage is computed or stored.
    pub(super) fn place(&self, own: &mut StagePlan, directive: &Directive) -> Result<()> {
        let (span, source) = (directive.span, self.source(directive.subject));
        let name = self.plan.pipeline.name_of(source);
        if directive.subject.update.is_some() {
            refuse!(
                span,
                "this directive is about all of `{name}`, not one update; call it on `{name}`"
            );
        }
        let placement = match &directive.action {
            Action::ComputeRoot => Placement::At(Level::Root),
            Action::ComputeAt(handle, var) => Placement::At(self.level(*handle, var)?),
            Action::ComputeInline => Placement::Inline,
            Action::Dims(names) => return rename_dims(own, names, span),
            _ => {
                own.needs_storage.get_or_insert(span);
                return self.store(own, directive);
            }
        };
        if own.placed_by.replace(span).is_some() {
            let same = match (&own.compute, &placement) {
                (Placement::At(earlier), Placement::At(level)) => earlier.same_as(level),
                (earlier, later) => {
                    matches!((earlier, later), (Placement::Inline, Placement::Inline))
                }
            };
            if !same {
                refuse!(
                    span,
                    "`{name}` is placed somewhere else already; remove one of the two"
                );
            }
        }
        own.compute = placement;
        Ok(())
    }

    fn store(&self, own: &mut StagePlan, directive: &Directive) -> Result<()> {
        let (span, source) = (directive.span, self.source(directive.subject));
        match &directive.action {
            Action::Concurrent => own.concurrent = Some(span),
            Action::Memoize => own.memoized = Some(span),
            Action::StreamStores => own.streams = Some(span),
            Action::StoreRoot => own.store = Some((Level::Root, span)),
            &Action::AlignBounds {
                ref var,
                modulus,
                remainder,
            } => {
                if !(0..check_count(modulus, span)?).contains(&remainder) {
                    refuse!(
                        span,
                        "the remainder is {remainder}, but it must be from 0 to {}",
                        modulus - 1
                    );
                }
                own.aligned_bounds
                    .insert(self.dim(source, var)?, Alignment { modulus, remainder });
            }
            action => {
                own.needs_own_memory.get_or_insert(span);
                match action {
                    Action::StoreAt(handle, var) => {
                        own.store = Some((self.level(*handle, var)?, span))
                    }
                    Action::HoistStorage(handle, var) => {
                        own.hoist = Some((self.level(*handle, var)?, span))
                    }
                    Action::HoistStorageRoot => own.hoist = Some((Level::Root, span)),
                    Action::RingBuffer(n) => own.ring = Some((check_count(*n, span)?, span)),
                    Action::FoldStorage(var, n) => {
                        own.folds
                            .insert(self.dim(source, var)?, (check_count(*n, span)?, span));
                    }
                    Action::AlignStorage(var, n) => {
                        own.alignments
                            .insert(self.dim(source, var)?, check_count(*n, span)?);
                    }
                    Action::ReorderStorage(names) => self.reorder_storage(own, source, names)?,
                    Action::StoreIn(memory) => own.memory = Some((*memory, span)),
                    other => unreachable!("{other:?} is applied elsewhere"),
                }
            }
        }
        Ok(())
    }

    fn reorder_storage(&self, own: &mut StagePlan, source: Source, names: &[Name]) -> Result<()> {
        let mut dims = Vec::new();
        for name in names {
            let dim = self.dim(source, name)?;
            if dims.contains(&dim) {
                refuse!(name.span, "`{}` is listed twice", name.text);
            }
            dims.push(dim);
        }
        let places = own
            .storage_order
            .iter_mut()
            .filter(|dim| dims.contains(dim));
        places.zip(&dims).for_each(|(place, &dim)| *place = dim);
        Ok(())
    }
}

fn rename_dims(own: &mut StagePlan, names: &[Name], span: Span) -> Result<()> {
    let dims = own.dim_names.len();
    if names.len() != dims {
        refuse!(
            span,
            "this stage has {dims} dimensions, so `dims` needs {dims} names"
        );
    }
    if !own.nests[0].steps.is_empty() {
        refuse!(
            span,
            "`dims` must come before the directives that reshape loops"
        );
    }
    for (dim, name) in names.iter().enumerate() {
        if names[..dim].iter().any(|earlier| earlier.text == name.text) {
            refuse!(name.span, "`{}` is listed twice", name.text);
        }
        own.dim_names[dim] = name.text.clone();
        own.nests[0].names[dims - 1 - dim] = name.text.clone();
    }
    Ok(())
}
