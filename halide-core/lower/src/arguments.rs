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

use super::entry::bind;
use super::flatten::{Flat, FlatDimension};
use halide_analysis::Facts;
use halide_analysis::bounds::Interval;
use halide_analysis::regions::Region;
use halide_ir::{
    Allocation, Argument, Block, Buffer, BufferArgument, Constant, Expr, Function, Loop, Map,
    Memory, Parameter, ParameterDimension, Pipeline, Source, Stmt, StoreMode, TableId, Var,
};

pub struct Arguments {
    /// The memory of each input, output and table, as the caller or the compiler laid it out.
    pub flats: Map<Source, Flat>,
    parameters: Vec<Parameter>,
    constants: Vec<Constant>,
}

impl Arguments {
    pub fn of(pipeline: &Pipeline) -> Arguments {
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
                    arguments.add_buffer(Source::Input(id), &pipeline.inputs[id.0])
                }
                Argument::Output(index) if pipeline.is_list(*argument) => arguments
                    .parameters
                    .push(Parameter::List(pipeline.outputs[index].buffer.scalar)),
                Argument::Output(index) => {
                    let output = &pipeline.outputs[index];
                    arguments.add_buffer(Source::Stage(output.stage), &output.buffer);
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

    fn add_buffer(&mut self, source: Source, argument: &BufferArgument) {
        let buffer = Buffer::fresh(&argument.name, argument.scalar);
        let dims = argument
            .dims
            .iter()
            .enumerate()
            .map(|(index, dim)| ParameterDimension {
                min: dim.min,
                extent: dim.extent,
                stride: Var::index(&format!("{}.stride{index}", argument.name)),
            });
        let dims: Vec<_> = dims.collect();
        let flat = dims
            .iter()
            .map(|dim| FlatDimension::new(dim.min.expr(), dim.stride.expr()));
        self.flats.insert(
            source,
            Flat::adjacent(buffer, argument.components, flat.collect()),
        );
        self.parameters.push(Parameter::Buffer {
            buffer,
            dims,
            written: matches!(source, Source::Stage(_)),
        });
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
    /// A dimension that has stride 1, min 0 and this extent.
    pub interleaved: Option<(usize, i64)>,
    /// Whether rows are addressed from the first point that is touched. A caller who passes just
    /// the required region has aligned that point, and kernels test for it.
    pub from_first_touched: bool,
    pub read: bool,
    pub written: bool,
}

impl Working {
    pub fn new(usage: &Usage, facts: &mut Facts) -> Working {
        let Usage {
            argument,
            given,
            interleaved,
            ..
        } = *usage;
        let (name, own) = (&argument.name, Region::of(argument));
        let mut touched = usage.region.clone();
        let mut order: Vec<_> = (0..argument.dims.len()).collect();
        if let Some((dim, extent)) = interleaved {
            order[..=dim].rotate_right(1);
            touched.dims[dim] = Interval::new(Expr::index(0), Expr::index(extent - 1));
        }
        let mut dense = vec![Expr::index(0); order.len()];
        let mut stride = Expr::index(argument.components as i64);
        for &dim in &order {
            dense[dim] = facts.simplify(stride);
            stride = stride * touched.extent(dim);
        }
        let fixed = &order[..order.len().min(if interleaved.is_some() { 2 } else { 1 })];
        let as_expected = |&dim: &usize| {
            given.dims[dim].stride.equals(dense[dim]) | argument.dims[dim].extent.expr().le(1)
        };
        let mut suits = Expr::all(fixed.iter().map(as_expected));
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
        let flat = Flat::adjacent(buffer, argument.components, dims.collect());
        let copy = |from: &Flat, to: &Flat, dims: &[Interval]| {
            let each = |site: &[Expr]| {
                let load = |component| from.load(component, site, Expr::bool(true));
                to.store(
                    site,
                    &(0..argument.components).map(load).collect::<Vec<_>>(),
                    StoreMode::Plain,
                )
            };
            Stmt::when(!direct, for_each_point(dims, each))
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
