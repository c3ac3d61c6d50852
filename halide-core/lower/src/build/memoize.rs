//! `memoize`: a stage's values are cached under the bytes of everything that they depend on, so
//! an entry can never be stale.
//!
//! The key is a header (a hash of the code, the scalars and the boxes) and a dense copy of what the
//! stage needs of each source that is already available. On a miss the stage is computed and copied
//! to a dense result, which the runtime keeps. Either way, the result is then copied to the stage.

use super::{Builder, Then};
use crate::flatten::for_each_point;
use crate::flatten::{Flat, FlatDimension, allocate, component_buffers, loads_from};
use halide_analysis::regions::{Needs, Region};
use halide_ir::{Block, Buffer, Expr, Memory, Scalar, Source, StageId, Stmt, StoreMode};
use halide_manifest::diagnostic::Result;
use std::hash::{DefaultHasher, Hash, Hasher};

/// A dense copy of a box of a source, with one buffer for each component.
struct Snapshot {
    source: Source,
    region: Region,
    buffers: Vec<Buffer>,
    extents: Vec<Expr>,
    flat: Flat,
}

impl<'a> Builder<'a> {
    /// What `compute` builds, behind the cache if the stage is memoised.
    pub(super) fn memoized(
        &mut self,
        stage: StageId,
        region: &Region,
        compute: Then<'a, '_>,
    ) -> Result<Block> {
        let Some(span) = self.plan.of(stage).memoized else {
            return compute(self);
        };
        self.require_plain_host(span, "a memoised stage")?;
        let mut needs = Needs::default();
        self.regions.add_stage(stage, region, &mut needs)?;
        let flow = self.flow(needs, &mut |_, region| Ok(region))?;
        let is_key = |source: &Source| {
            self.available.contains_key(source) && !matches!(source, Source::Table(_))
        };
        let mut sources: Vec<_> = flow.needed.keys().copied().filter(is_key).collect();
        sources.sort();
        let keys: Vec<_> = sources
            .iter()
            .map(|source| self.copy_of(*source, &flow.needed[source], "key"))
            .collect();
        let result = self.copy_of(Source::Stage(stage), region, "cached");

        let mut stages: Vec<_> = flow.stored.keys().copied().chain([stage]).collect();
        stages.sort();
        let values = self.header(&stages, keys.iter().chain([&result]));
        let header = Buffer::fresh("header", Scalar::I64);
        let count = Expr::index(values.len() as i64);
        let mut block: Block = values
            .into_iter()
            .enumerate()
            .map(|(place, value)| Stmt::store(header, Expr::index(place as i64), value))
            .collect();
        keys.iter()
            .for_each(|key| block.extend(self.fill_copy(key)));
        let body = [compute(self)?, self.fill_copy(&result)].concat();
        let sized = [(header, count)]
            .into_iter()
            .chain(keys.iter().flat_map(Snapshot::sized));
        block.push(Stmt::Memoize {
            keys: sized.collect(),
            results: result.sized(),
            body,
        });
        block.extend(for_each_point(&region.dims, |site| {
            let load = |component| result.flat.load(component, site, Expr::bool(true));
            self.write(
                stage,
                site,
                &(0..result.buffers.len()).map(load).collect::<Vec<_>>(),
                StoreMode::Plain,
            )
        }));
        let block = keys.iter().chain([&result]).fold(block, |block, copy| {
            allocate(&copy.buffers, &copy.extents, Memory::Heap, block)
        });
        Ok(allocate(&[header], &[count], Memory::Stack, block))
    }

    /// The part of the key that is not pixels: the code, the scalars that it uses, and the boxes.
    fn header<'c>(
        &self,
        stages: &[StageId],
        copies: impl Iterator<Item = &'c Snapshot>,
    ) -> Vec<Expr> {
        let pipeline = &self.plan.pipeline;
        // Fused floats may round differently on another level.
        let code = (pipeline.to_string(), stages, self.target);
        let mut values: Vec<_> = (0..2u8)
            .map(|salt| {
                let mut hasher = DefaultHasher::new();
                (salt, &code).hash(&mut hasher);
                Expr::int(Scalar::I64, hasher.finish().into())
            })
            .collect();
        let mut arguments = pipeline.argument_vars();
        arguments.insert(self.plan.threads);
        for var in stages
            .iter()
            .flat_map(|&stage| pipeline.stage(stage).exprs())
            .flat_map(Expr::vars)
        {
            if arguments.remove(&var) {
                let scalar = var.ty().scalar;
                let bits = if scalar.is_integer() {
                    None
                } else {
                    Scalar::integer(false, scalar.bits())
                };
                values.push(
                    bits.map_or(var.expr(), |bits| var.expr().bitcast(bits))
                        .cast(Scalar::I64),
                );
            }
        }
        for Snapshot {
            region, extents, ..
        } in copies
        {
            let mins = region.dims.iter().map(|dim| region.used.select(dim.min, 0));
            values.extend(
                mins.chain(extents.iter().copied())
                    .map(|value| value.cast(Scalar::I64)),
            );
        }
        values
    }

    fn copy_of(&self, source: Source, region: &Region, role: &str) -> Snapshot {
        let pipeline = &self.plan.pipeline;
        let buffers = component_buffers(
            &format!("{}.{role}", pipeline.name_of(source)),
            &pipeline.components_of(source),
        );
        let mut extents: Vec<_> = (0..region.dims.len())
            .map(|dim| region.used.select(region.extent(dim), 0))
            .collect();
        let dims =
            region
                .dims
                .iter()
                .zip(&extents)
                .scan(Expr::index(1), |stride, (dim, &extent)| {
                    Some(FlatDimension::new(
                        dim.min,
                        std::mem::replace(stride, *stride * extent),
                    ))
                });
        let flat = Flat {
            components: buffers.iter().map(|&buffer| (buffer, 0)).collect(),
            dims: dims.collect(),
        };
        extents.push(region.used.select(Expr::index(1), 0));
        Snapshot {
            source,
            region: region.clone(),
            buffers,
            extents,
            flat,
        }
    }

    fn fill_copy(&self, copy: &Snapshot) -> Block {
        let mut loads = loads_from(&self.externals);
        let each = |site: &[Expr]| {
            let read = |(component, buffer): (usize, &Buffer)| {
                loads.apply(Expr::read(
                    copy.source,
                    component,
                    site.to_vec(),
                    buffer.element(),
                ))
            };
            copy.flat.store(
                site,
                &copy
                    .buffers
                    .iter()
                    .enumerate()
                    .map(read)
                    .collect::<Vec<_>>(),
                StoreMode::Plain,
            )
        };
        Stmt::when(copy.region.used, for_each_point(&copy.region.dims, each))
    }
}

impl Snapshot {
    fn sized(&self) -> Vec<(Buffer, Expr)> {
        let elements = self
            .extents
            .iter()
            .fold(Expr::index(1), |product, &extent| product * extent);
        self.buffers
            .iter()
            .map(|&buffer| (buffer, elements))
            .collect()
    }
}
