//! Storage flattening: coordinates become addresses, and realisations become allocations.
//!
//! A stage that is stored over `x` in `2..=11` and `y` in `5..=7`, with room for 10 in each row, has
//! `f(x, y)` at index `(x - 2) + (y - 5) * 10`. If `y` is folded into 4 rows, as a sliding window's
//! is, the second term is `y.rem_euclid(4) * 10`.

use super::Lowering;
use halide_analysis::bounds::Interval;
use halide_analysis::simplify::simplify;
use halide_ir::{
    Allocation, Block, Buffer, Expr, Function, Kind, Loop, LoopKind, Map, Memory, Origins,
    Realization, Rewriter, Scalar, Source, Stmt, Store, StoreMode, Var,
};
use halide_manifest::diagnostic::Result;
use halide_manifest::refuse;
use halide_schedule::Plan;
use std::sync::Arc;

/// The most bytes of buffers that a schedule can ask for on one thread's stack at a time.
pub const STACK_LIMIT: i64 = 256 << 10;

/// Where the points of a source are in memory.
#[derive(Clone, Debug)]
pub struct Flat {
    /// For each component, its buffer and its offset from the point's address.
    pub components: Vec<(Buffer, Expr)>,
    pub dims: Vec<FlatDimension>,
}

#[derive(Clone, Copy, Debug)]
pub struct FlatDimension {
    pub min: Expr,
    pub stride: Expr,
    /// The size of the circular buffer, if the storage is folded. `min` is then not used. Unless it is a
    /// constant, it is a power of two.
    pub fold: Option<Expr>,
}

/// Where the components of the point at the mins are, in a buffer that has them all.
#[derive(Clone, Copy)]
pub struct Spacing {
    pub first: Expr,
    pub component_stride: Expr,
}

impl Spacing {
    pub fn adjacent() -> Spacing {
        Spacing {
            first: Expr::index(0),
            component_stride: Expr::index(1),
        }
    }
}

impl FlatDimension {
    pub fn new(min: Expr, stride: Expr) -> FlatDimension {
        FlatDimension {
            min,
            stride,
            fold: None,
        }
    }
}

impl Flat {
    /// One buffer, in which a point's components are side by side.
    pub fn adjacent(buffer: Buffer, components: usize, dims: Vec<FlatDimension>) -> Flat {
        Flat::spaced(buffer, components, Spacing::adjacent(), dims)
    }

    /// One buffer for all of a point's components.
    pub fn spaced(
        buffer: Buffer,
        components: usize,
        spacing: Spacing,
        dims: Vec<FlatDimension>,
    ) -> Flat {
        let offset = |at: i64| simplify(spacing.first + spacing.component_stride * at);
        Flat {
            components: (0..components as i64)
                .map(|at| (buffer, offset(at)))
                .collect(),
            dims,
        }
    }

    /// One buffer for each component.
    pub fn separate(buffers: &[Buffer], dims: Vec<FlatDimension>) -> Flat {
        Flat {
            components: buffers
                .iter()
                .map(|&buffer| (buffer, Expr::index(0)))
                .collect(),
            dims,
        }
    }

    /// Of one that has a single buffer.
    pub fn spacing(&self) -> Spacing {
        let first = self.components[0].1;
        let second = self.components.get(1);
        Spacing {
            first,
            component_stride: second.map_or(Expr::index(1), |it| simplify(it.1 - first)),
        }
    }

    /// One buffer for each component of a stage.
    pub fn of(realization: &Realization, buffers: &[Buffer]) -> Flat {
        let mut dims =
            vec![FlatDimension::new(Expr::index(0), Expr::index(0)); realization.dims.len()];
        let mut stride = Expr::index(1);
        for &index in &realization.order {
            let dim = realization.dims[index];
            dims[index] = FlatDimension {
                min: dim.min,
                stride,
                fold: dim.folded.then_some(dim.room),
            };
            stride = stride * dim.room;
        }
        Flat::separate(buffers, dims)
    }

    pub fn buffer(&self) -> Buffer {
        self.components[0].0
    }

    pub fn address(&self, component: usize, site: &[Expr]) -> (Buffer, Expr) {
        let (buffer, offset) = self.components[component];
        let along = |(dim, &coord): (&FlatDimension, &Expr)| match dim.fold {
            Some(fold) if fold.is_constant() => coord.rem_euclid(fold) * dim.stride,
            Some(fold) => {
                let [coord, mask] = [coord, fold - 1].map(|it| it.cast(Scalar::I64));
                (coord & mask).cast(Scalar::Index) * dim.stride
            }
            None => (coord - dim.min) * dim.stride,
        };
        (
            buffer,
            self.dims
                .iter()
                .zip(site)
                .map(along)
                .fold(offset, |sum, term| sum + term),
        )
    }

    pub fn load(&self, component: usize, site: &[Expr], mask: Expr) -> Expr {
        let (buffer, index) = self.address(component, site);
        Expr::masked_load(buffer, index, mask)
    }

    /// Evaluates the site and all the values, and then writes them.
    pub fn store(&self, site: &[Expr], values: &[Expr], mode: StoreMode) -> Block {
        let mut block = Block::new();
        let mut settle = |exprs: &[Expr]| -> Vec<Expr> {
            let settle = |&expr: &Expr| {
                if values.len() > 1 {
                    evaluate_now(expr, &mut block)
                } else {
                    expr
                }
            };
            exprs.iter().map(settle).collect()
        };
        let (site, values) = (settle(site), settle(values));
        for (component, value) in values.into_iter().enumerate() {
            let (buffer, index) = self.address(component, &site);
            block.push(Stmt::Store(Store {
                buffer,
                index,
                value,
                mask: Expr::bool(true),
                mode,
            }));
        }
        block
    }
}

/// An expression that keeps its present value whatever is stored later.
pub fn evaluate_now(expr: Expr, block: &mut Block) -> Expr {
    if !expr.touches_memory() {
        return expr;
    }
    let var = Var::fresh("value", expr.ty());
    block.push(Stmt::Let(var, expr));
    var.expr()
}

/// Turns the reads of these sources into loads.
pub fn loads_from(flats: &Map<Source, Flat>) -> Rewriter<'_> {
    Rewriter::new(Expr::has_reads, |node| match node.kind() {
        Kind::Read(read) if flats.contains_key(&read.source) => {
            flats[&read.source].load(read.component, &read.coords, read.guard)
        }
        _ => node,
    })
}

pub fn flatten_storage(function: &mut Function, lowering: &Lowering) -> Result<()> {
    let mut flattener = Flattener {
        plan: lowering.plan,
        flats: Map::default(),
        origins: Arc::make_mut(&mut function.origins),
    };
    function.body = flattener.block(
        std::mem::take(&mut function.body),
        Stack { bytes: 0, lanes: 1 },
    )?;
    Ok(())
}

struct Flattener<'a> {
    plan: &'a Plan,
    flats: Map<Source, Flat>,
    origins: &'a mut Origins,
}

#[derive(Clone, Copy)]
struct Stack {
    bytes: i64,
    /// How many copies of an allocation the enclosing vectorised loops need.
    lanes: i64,
}

impl Stack {
    /// Takes room for an allocation, or says that there is none.
    fn take(&mut self, element_bytes: u32, extents: &[Expr]) -> bool {
        let size =
            |size: i64, extent: &Expr| size.saturating_mul(extent.as_i64().unwrap_or(i64::MAX));
        let bytes = extents
            .iter()
            .fold(i64::from(element_bytes) * self.lanes, size);
        let fits = bytes <= STACK_LIMIT - self.bytes;
        if fits {
            self.bytes += bytes;
        }
        fits
    }
}

impl Flattener<'_> {
    fn block(&mut self, block: Block, stack: Stack) -> Result<Block> {
        let mut flat = Block::new();
        for mut stmt in block {
            let (mut loads, mut stack) = (loads_from(&self.flats), stack);
            stmt.map_own_exprs(&mut |expr| loads.apply(expr));
            drop(loads);
            match &mut stmt {
                Stmt::Provide {
                    stage,
                    site,
                    values,
                    mode,
                } => {
                    flat.extend(self.flats[&Source::Stage(*stage)].store(site, values, *mode));
                    continue;
                }
                Stmt::Realize(realization) => {
                    flat.extend(self.realize(realization, stack)?);
                    continue;
                }
                Stmt::For(each) if each.kind == LoopKind::Vectorized => {
                    stack.lanes *= each.extent.as_i64().unwrap_or(1)
                }
                Stmt::Allocate(Allocation {
                    buffer,
                    extents,
                    memory: memory @ (Memory::Stack | Memory::Register),
                    ..
                }) if !stack.take(buffer.element().bytes(), extents) => *memory = Memory::Heap,
                _ => {}
            }
            for inner in stmt.blocks_mut() {
                *inner = self.block(std::mem::take(inner), stack)?;
            }
            flat.push(stmt);
        }
        Ok(flat)
    }

    fn realize(&mut self, realization: &mut Realization, mut stack: Stack) -> Result<Block> {
        let (stage, name) = (realization.stage, &realization.name);
        let extents: Vec<_> = realization.dims.iter().map(|dim| dim.room).collect();
        let mut memory = realization.memory;
        let bytes = realization
            .components
            .iter()
            .map(|scalar| scalar.bytes())
            .sum();
        if realization.hoisted.is_none()
            && matches!(memory, Memory::Stack | Memory::Register)
            && !stack.take(bytes, &extents)
        {
            if let Some((_, span)) = self.plan.of(stage).memory {
                refuse!(
                    span,
                    "`{name}` does not fit on the stack, which holds {} KiB of buffers; compute it in a smaller tile, or use `Memory::Heap`",
                    STACK_LIMIT >> 10
                );
            }
            memory = Memory::Heap;
        }
        let buffers = realization
            .hoisted
            .clone()
            .unwrap_or_else(|| component_buffers(name, &realization.components));
        let flat = Flat::of(realization, &buffers);
        let size = extents.iter().fold(Expr::index(1), |all, &it| all * it);
        crate::origins::note_layout(self.origins, Source::Stage(stage), &flat, Some(size));
        self.flats.insert(Source::Stage(stage), flat);
        let body = self.block(std::mem::take(&mut realization.body), stack)?;
        self.flats.remove(&Source::Stage(stage));
        Ok(if realization.hoisted.is_some() {
            body
        } else {
            allocate(&buffers, &extents, memory, body)
        })
    }
}

pub fn component_buffers(name: &str, components: &[halide_ir::Scalar]) -> Vec<Buffer> {
    let buffer = |(index, &scalar)| match components.len() {
        1 => Buffer::fresh(name, scalar),
        _ => Buffer::fresh(&format!("{name}.{index}"), scalar),
    };
    components.iter().enumerate().map(buffer).collect()
}

/// Allocations of one shape around `body`.
pub fn allocate(buffers: &[Buffer], extents: &[Expr], memory: Memory, body: Block) -> Block {
    buffers.iter().rev().fold(body, |body, &buffer| {
        vec![Stmt::Allocate(Allocation {
            buffer,
            extents: extents.to_vec(),
            memory,
            alias: None,
            body,
        })]
    })
}

/// Plain loops over a box, with dimension 0 innermost.
pub fn for_each_point(dims: &[Interval], body: impl FnOnce(&[Expr]) -> Block) -> Block {
    let vars: Vec<_> = (0..dims.len())
        .map(|dim| Var::index(&format!("i{dim}")))
        .collect();
    let site: Vec<_> = vars
        .iter()
        .zip(dims)
        .map(|(&var, dim)| dim.min + var)
        .collect();
    vars.iter()
        .zip(dims)
        .fold(body(&site), |body, (&var, dim)| {
            vec![Stmt::For(Loop {
                partition: false,
                ..Loop::serial(var, dim.max - dim.min + 1, body)
            })]
        })
}
