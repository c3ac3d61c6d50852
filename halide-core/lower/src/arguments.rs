//! A function's parameters, and the layout in which its body sees each buffer.
//!
//! The body is compiled for one layout. A buffer with another, or an output that is too small for
//! all that its stage must hold, goes through a dense temporary.
//!
//! The body is not built twice for that. It works on an allocation that *aliases* the caller's buffer
//! where that suits:
//!
//! ```text
//! let direct = input.stride0 == 1
//! allocate working, or if direct use input's memory
//!     if !direct: copy input to working
//!     the body, which reads working with stride 1
//! ```
//!
//! The runtime makes the copies, so their vector code is in a program once. Before any is made, it is
//! offered the chance to avoid them or to keep them small (`build/offers`).
//!
//! Those copies are on the host. So for kernels that must take any layout, the body is built twice
//! after all, and the second uses the strides that it is given.

use super::entry::bind;
use super::flatten::{Flat, FlatDimension, Spacing};
use halide_analysis::Facts;
use halide_analysis::bounds::Interval;
use halide_analysis::regions::Region;
use halide_ir::abi::CopySide;
use halide_ir::{
    Allocation, Argument, Block, BoxCopy, Buffer, BufferArgument, Constant, Dimension, Expr,
    Function, Map, Memory, Parameter, ParameterDimension, ParameterSpacing, Pipeline, Source, Stmt,
    TableId, Var,
};
use halide_schedule::turning::reordered;

pub struct Arguments {
    /// The memory of each input, output and table, as the caller or the compiler laid it out.
    pub flats: Map<Source, Flat>,
    parameters: Vec<Parameter>,
    constants: Vec<Constant>,
}

impl Arguments {
    /// With `have_offsets`, a buffer's min corner need not be at index 0.
    pub fn of(pipeline: &Pipeline, have_offsets: bool) -> Arguments {
        let mut arguments = Arguments {
            flats: Map::default(),
            parameters: Vec::new(),
            constants: Vec::new(),
        };
        for argument in &pipeline.arguments {
            match *argument {
                Argument::Scalar(index) => arguments
                    .parameters
                    .push(Parameter::Scalars(pipeline.scalars[index].vars.clone())),
                Argument::Input(id) => {
                    arguments.add_buffer(Source::Input(id), &pipeline.inputs[id.0], have_offsets)
                }
                Argument::Output(index) if pipeline.is_list(*argument) => arguments
                    .parameters
                    .push(Parameter::List(pipeline.outputs[index].buffer.scalar)),
                Argument::Output(index) => {
                    let output = &pipeline.outputs[index];
                    arguments.add_buffer(Source::Stage(output.stage), &output.buffer, have_offsets);
                }
            }
        }
        for (index, table) in pipeline.tables.iter().enumerate() {
            let buffer = Buffer::fresh(&table.name, table.scalar);
            let dims = table.extents.iter().scan(1, |stride, &extent| {
                let own = std::mem::replace(stride, *stride * extent as i64);
                Some(FlatDimension::new(Expr::index(0), Expr::index(own)))
            });
            arguments.flats.insert(
                Source::Table(TableId(index)),
                Flat::adjacent(buffer, 1, dims.collect()),
            );
            arguments.constants.push(Constant {
                buffer,
                values: table.values.clone(),
            });
        }
        arguments
    }

    fn add_buffer(&mut self, source: Source, argument: &BufferArgument, has_offset: bool) {
        let buffer = Buffer::fresh(&argument.name, argument.scalar);
        let dims = argument
            .part
            .iter()
            .enumerate()
            .map(|(index, dim)| ParameterDimension {
                min: dim.min,
                extent: dim.extent,
                stride: Var::index(&format!("{}.stride{index}", argument.name)),
                whole: Some(argument.dims[index]),
            });
        let dims: Vec<_> = dims.collect();
        let flat = dims
            .iter()
            .map(|dim| FlatDimension::new(dim.min.expr(), dim.stride.expr()));
        let var = |field| Var::index(&format!("{}.{field}", argument.name));
        let spacing = ParameterSpacing {
            component_stride: (argument.components > 1).then(|| var("component_stride")),
            first: has_offset.then(|| var("first")),
        };
        let given = Spacing {
            first: spacing.first.map_or(Expr::index(0), Var::expr),
            component_stride: spacing.component_stride.map_or(Expr::index(1), Var::expr),
        };
        self.flats.insert(
            source,
            Flat::spaced(buffer, argument.components, given, flat.collect()),
        );
        self.parameters.push(Parameter::Buffer {
            buffer,
            dims,
            spacing,
            written: matches!(source, Source::Stage(_)),
        });
    }

    /// For each dimension that a plan gives a buffer, the parameter's. They differ if the plan has
    /// [turned](halide_schedule::turning) it.
    pub fn order_of(&self, source: Source, argument: &BufferArgument) -> Vec<usize> {
        let given = &self.flats[&source].dims;
        let place = |dim: &Dimension| given.iter().position(|it| it.min == dim.min.expr());
        let places = argument.part.iter().map(place);
        places
            .map(|it| it.expect("a dimension keeps its variables"))
            .collect()
    }

    /// The caller's memory, by the dimensions that a plan gives it. Lists, and the inputs of `InOut`s, have none.
    pub fn given(&self, source: Source, argument: &BufferArgument) -> Option<Flat> {
        let mut flat = self.flats.get(&source)?.clone();
        flat.dims = reordered(&flat.dims, &self.order_of(source, argument));
        Some(flat)
    }

    /// A function with these parameters and no body yet.
    pub fn function(&self, pipeline: &Pipeline, symbol: &str) -> Function {
        Function {
            name: symbol.to_owned(),
            interface: Default::default(),
            origins: Default::default(),
            parameters: self.parameters.clone(),
            constants: self.constants.clone(),
            fast_math: pipeline.fast_math,
            body: Block::new(),
            kernels: Vec::new(),
            scalar_kernels: Default::default(),
            remarks: Vec::new(),
        }
    }
}

/// One buffer in the layout that the body expects: the caller's own memory if that will do.
pub struct Working {
    pub flat: Flat,
    /// Whether the caller's strides are not the expected ones.
    pub misfit: Expr,
    allocation: Allocation,
    before: Block,
    /// The statements inside the allocation that come before the body, and after it.
    copy_in: Block,
    copy_out: Block,
}

/// How the body uses a buffer.
pub struct Usage<'a> {
    pub argument: &'a BufferArgument,
    pub given: &'a Flat,
    /// All the points that it touches.
    pub region: &'a Region,
    pub strides: Strides,
    /// Whether rows are addressed from the first point that is touched. A caller who passes just
    /// the required region has aligned that point, and kernels test for it.
    pub from_first_touched: bool,
    pub read: bool,
    pub written: bool,
}

/// What the body assumes of a buffer's strides.
#[derive(Clone, Copy, PartialEq)]
pub enum Strides {
    Any,
    /// The components are side by side, and so are the elements of a row.
    Dense,
    /// Dense, where the innermost dimension is this one, with min 0 and this extent.
    Interleaved(usize, i64),
}

impl Strides {
    /// The dimensions whose strides it fixes, with those.
    fn fixed(self, argument: &BufferArgument) -> Vec<(usize, i64)> {
        let components = argument.components as i64;
        let mut fixed = match self {
            Strides::Any => Vec::new(),
            Strides::Dense => vec![(0, components)],
            Strides::Interleaved(dim, extent) => {
                vec![
                    (dim, components),
                    (usize::from(dim == 0), components * extent),
                ]
            }
        };
        fixed.truncate(argument.dims.len());
        fixed
    }

    /// Whether a caller's buffer has them.
    pub fn hold(self, argument: &BufferArgument, given: &Flat) -> Expr {
        let holds = |(dim, stride): (usize, i64)| {
            given.dims[dim].stride.equals(stride) | argument.part[dim].extent.expr().le(1)
        };
        let rows = Expr::all(self.fixed(argument).into_iter().map(holds));
        match self != Strides::Any && argument.components > 1 {
            true => rows.and(given.spacing().component_stride.equals(1)),
            false => rows,
        }
    }
}

impl Working {
    pub fn new(usage: &Usage, facts: &mut Facts) -> Working {
        let Usage {
            argument,
            given,
            strides,
            ..
        } = *usage;
        let (name, own) = (&argument.name, Region::of(&argument.part));
        let mut touched = usage.region.clone();
        let mut order: Vec<_> = (0..argument.dims.len()).collect();
        if let Strides::Interleaved(dim, extent) = strides {
            order[..=dim].rotate_right(1);
            touched.dims[dim] = Interval::new(Expr::index(0), Expr::index(extent - 1));
        }
        let mut dense = vec![Expr::index(0); order.len()];
        let mut stride = Expr::index(argument.components as i64);
        for &dim in &order {
            dense[dim] = facts.simplify(stride);
            stride = stride * touched.extent(dim);
        }
        let fixed = Vec::from_iter(strides.fixed(argument).into_iter().map(|(dim, _)| dim));
        let mut suits = strides.hold(argument, given);
        let misfit = !suits;
        if usage.written {
            let within = |(part, whole): (&Interval, &Interval)| {
                whole.min.le(part.min) & part.max.le(whole.max)
            };
            suits = suits.and(Expr::all(touched.dims.iter().zip(&own.dims).map(within)));
        }
        let (mut before, mut copy_in) = (Block::new(), Block::new());
        let direct = bind(
            &format!("{name}.direct"),
            (!touched.used).or(suits),
            facts,
            &mut before,
        );

        let buffer = Buffer::fresh(name, argument.scalar);
        let dims = (0..order.len()).map(|dim| {
            let mut choose = |part, theirs, ours| {
                bind(
                    &format!("{name}.{part}{dim}"),
                    direct.select(theirs, ours),
                    facts,
                    &mut copy_in,
                )
            };
            let (theirs, ours) = (given.dims[dim].min, touched.dims[dim].min);
            let min = if usage.from_first_touched && fixed.contains(&dim) {
                ours - choose("skipped", ours - theirs, Expr::index(0))
            } else {
                choose("origin", theirs, ours)
            };
            let stride = if fixed.contains(&dim) {
                dense[dim]
            } else {
                choose("step", given.dims[dim].stride, dense[dim])
            };
            FlatDimension::new(min, stride)
        });
        let dims = dims.collect();
        let mut choose = |part, theirs: Expr, ours| match theirs.is_constant() {
            true => theirs,
            false => bind(
                &format!("{name}.{part}"),
                direct.select(theirs, ours),
                facts,
                &mut copy_in,
            ),
        };
        let spacing = Spacing {
            first: choose("start", given.spacing().first, 0),
            component_stride: match strides {
                Strides::Any => choose("component_step", given.spacing().component_stride, 1),
                _ => Expr::index(1),
            },
        };
        let flat = Flat::spaced(buffer, argument.components, spacing, dims);
        let copy = |from: &Flat, to: &Flat, dims: &[Interval]| {
            Stmt::when(!direct, vec![Stmt::Copy(box_copy(from, to, dims))])
        };
        if usage.read {
            copy_in.extend(copy(given, &flat, &touched.dims));
        }
        let copy_out = if usage.written {
            Stmt::when(own.used, copy(&flat, given, &own.dims))
        } else {
            Block::new()
        };
        let extents = (0..order.len())
            .map(|dim| touched.extent(dim).max(0))
            .chain([Expr::index(argument.components as i64)]);
        let alias = Some((direct, given.buffer()));
        let allocation = Allocation {
            buffer,
            extents: extents.collect(),
            memory: Memory::Heap,
            alias,
            body: Block::new(),
        };
        Working {
            flat,
            misfit,
            allocation,
            before,
            copy_in,
            copy_out,
        }
    }

    pub fn around(self, body: Block) -> Block {
        let Working {
            mut allocation,
            mut before,
            copy_in,
            copy_out,
            ..
        } = self;
        allocation.body = copy_in.into_iter().chain(body).chain(copy_out).collect();
        before.push(Stmt::Allocate(allocation));
        before
    }
}

/// Between two buffers, each of which has all of a point's components.
fn box_copy(from: &Flat, to: &Flat, dims: &[Interval]) -> BoxCopy {
    let corner = Vec::from_iter(dims.iter().map(|dim| dim.min));
    let components = CopySide {
        extent: Expr::index(to.components.len() as i64),
        to_stride: to.spacing().component_stride,
        from_stride: from.spacing().component_stride,
    };
    let sides = dims.iter().enumerate().map(|(dim, interval)| CopySide {
        extent: interval.max - interval.min + 1,
        to_stride: to.dims[dim].stride,
        from_stride: from.dims[dim].stride,
    });
    let components = (to.components.len() > 1 || dims.is_empty()).then_some(components);
    BoxCopy {
        to: to.buffer(),
        from: from.buffer(),
        to_first: to.address(0, &corner).1,
        from_first: from.address(0, &corner).1,
        sides: components.into_iter().chain(sides).collect(),
    }
}
