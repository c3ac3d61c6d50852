//! Dense copies of a box of a source, for code that cannot follow the source's own layout.

use super::Builder;
use crate::flatten::for_each_point;
use crate::flatten::{Flat, FlatDimension, allocate, component_buffers, loads_from};
use halide_analysis::regions::Region;
use halide_ir::{Block, Buffer, Expr, Memory, Source, StageId, Stmt, StoreMode};

/// A dense copy of a box of a source, with one buffer for each component.
pub struct Snapshot {
    source: Source,
    pub region: Region,
    buffers: Vec<Buffer>,
    pub extents: Vec<Expr>,
    pub flat: Flat,
}

impl Builder<'_> {
    /// Lays out a copy. `role` goes into its name.
    pub(super) fn copy_of(&self, source: Source, region: &Region, role: &str) -> Snapshot {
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
        let flat = Flat::separate(&buffers, dims.collect());
        extents.push(region.used.select(Expr::index(1), 0));
        Snapshot {
            source,
            region: region.clone(),
            buffers,
            extents,
            flat,
        }
    }

    pub(super) fn fill_copy(&self, copy: &Snapshot) -> Block {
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

    /// Stores a copy's values in the stage. Its region must not be empty.
    pub(super) fn write_back(&self, stage: StageId, copy: &Snapshot) -> Block {
        for_each_point(&copy.region.dims, |site| {
            let load = |component| copy.flat.load(component, site, Expr::bool(true));
            let values = Vec::from_iter((0..copy.buffers.len()).map(load));
            self.write(stage, site, &values, StoreMode::Plain)
        })
    }
}

impl Snapshot {
    /// Allocates the copy around `body`.
    pub fn around(&self, body: Block) -> Block {
        allocate(&self.buffers, &self.extents, Memory::Heap, body)
    }

    /// Each buffer, and how many elements it has.
    pub fn sized(&self) -> Vec<(Buffer, Expr)> {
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
