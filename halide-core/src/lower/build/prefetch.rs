//! `prefetch`: asks for the cache lines that a later iteration will read.

use super::Builder;
use super::frame::Frame;
use super::storage::CACHE_LINE;
use crate::bounds::Interval;
use crate::diagnostic::Result;
use crate::ir::{Block, Expr, Source, Stmt};
use crate::lower::arguments::for_each_point;
use crate::refuse;
use crate::regions::Needs;

impl<'a> Builder<'a> {
    pub(super) fn is_prefetched(&self, source: Source) -> bool {
        let nests = self
            .plan
            .stages
            .iter()
            .flat_map(|own| &own.nests)
            .flat_map(|nest| nest.variants());
        nests
            .flat_map(|nest| &nest.prefetches)
            .any(|prefetch| prefetch.source == source)
    }

    /// The prefetches of the loop that position `at` is just inside.
    pub(super) fn prefetches(&mut self, frame: &Frame<'a>, at: usize) -> Result<Block> {
        let mut block = Block::new();
        for prefetch in &frame.nest.prefetches {
            if frame
                .nest
                .find(&prefetch.at.text)
                .map(|position| position + 1)
                != Some(at)
            {
                continue;
            }
            self.refuse_in_kernel(prefetch.span, "a prefetch")?;
            let (source, name) = (prefetch.source, self.plan.pipeline.name_of(prefetch.source));
            let mut needs = Needs::default();
            self.add_needs(frame, at, Expr::bool(true), &mut needs)?;
            // The stages of this level have been computed, but their reads are this loop's too.
            let (available, placed) = (&self.available, &frame.placed[at].computed);
            let is_outside = |stage| {
                available.contains_key(&Source::Stage(stage))
                    && (!placed.contains(&stage) || source == Source::Stage(stage))
            };
            let flow = self
                .regions
                .flow(needs, &is_outside, &mut |_, region| Ok(region))?;
            let Some(region) = flow.needed.get(&source) else {
                refuse!(
                    prefetch.span,
                    "nothing in loop `{}` reads `{name}`",
                    prefetch.at.text
                );
            };
            let Some(flat) = self
                .externals
                .get(&source)
                .or(self.addressed.get(&source))
                .cloned()
            else {
                refuse!(
                    prefetch.span,
                    "`{name}` is computed inside loop `{}` or just before, so it is in the cache already",
                    prefetch.at.text
                );
            };
            let var = frame.vars[at - 1];
            let region = region.map(&mut |expr| expr.substitute(var, var.expr() + prefetch.ahead));

            // The points of the densest dimension that share a line need only one request.
            let strides: Vec<_> = flat
                .dims
                .iter()
                .map(|dim| self.facts.simplify(dim.stride).as_i64())
                .collect();
            let bytes = i64::from(flat.buffer().element().bytes());
            let steps: Vec<_> = strides
                .iter()
                .map(|stride| stride.map_or(1, |n| (CACHE_LINE / (n * bytes).max(1)).max(1)))
                .collect();
            let counts = steps.iter().enumerate().map(|(dim, &step)| {
                Interval::new(Expr::index(0), region.extent(dim).div_ceil(step) - 1)
            });
            let requests = for_each_point(&counts.collect::<Vec<_>>(), |counters| {
                let site: Vec<_> = (0..steps.len())
                    .map(|dim| region.dims[dim].min + counters[dim] * steps[dim])
                    .collect();
                let separate = (0..flat.components.len())
                    .filter(|&component| flat.components[component].1 == 0);
                separate
                    .map(|component| flat.address(component, &site))
                    .map(|(buffer, index)| Stmt::Prefetch { buffer, index })
                    .collect()
            });
            block.extend(Stmt::when(region.used, requests));
        }
        Ok(block)
    }
}
