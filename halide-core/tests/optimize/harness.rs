//! Builds small functions, and checks that every pass keeps their meaning.

use halide_core::ir::*;
use halide_core::passes;
use halide_interpret::{Access, Arg, Array, Interpreter, Observer, Value};

/// The number of elements in each buffer.
pub const SIZE: i64 = 4096;

pub const LEVELS: [Cpu; 3] = [Cpu::Baseline, Cpu::X86V3, Cpu::X86V4];

/// A function of an input, an output that it may also read, and three `Index` arguments.
pub struct Sample {
    pub input: Buffer,
    pub output: Buffer,
    pub arguments: [Expr; 3],
}

impl Sample {
    pub fn new(element: Scalar) -> Sample {
        Sample {
            input: Buffer::fresh("input", element),
            output: Buffer::fresh("output", element),
            arguments: ["a", "b", "n"].map(|name| Var::index(name).expr()),
        }
    }

    pub fn load(&self, index: Expr) -> Expr {
        Expr::load(self.input, index)
    }

    pub fn store(&self, index: Expr, value: Expr) -> Block {
        vec![Stmt::store(self.output, index, value)]
    }

    pub fn function(&self, body: Block) -> Function {
        let buffer = |buffer, written| Parameter::Buffer {
            buffer,
            dims: vec![ParameterDimension::fresh("argument")],
            spacing: Default::default(),
            written,
        };
        let scalars = self.arguments.iter().filter_map(|it| it.as_var());
        Function {
            name: "kernel".to_owned(),
            interface: Default::default(),
            origins: Default::default(),
            parameters: vec![
                buffer(self.input, false),
                buffer(self.output, true),
                Parameter::Scalars(scalars.collect()),
            ],
            constants: Vec::new(),
            fast_math: false,
            body,
            kernels: Vec::new(),
            scalar_kernels: Default::default(),
            remarks: Vec::new(),
        }
    }

    /// Checks the body on every level, and returns it as optimised for the widest.
    pub fn check(&self, body: Block, cases: &[[i64; 3]]) -> Function {
        let [.., widest] = LEVELS.map(|cpu| self.check_on(cpu, body.clone(), cases));
        widest
    }

    /// After each pass the function is valid, gives the same output, and reads nothing outside the
    /// span of what it read at first.
    pub fn check_on(&self, cpu: Cpu, body: Block, cases: &[[i64; 3]]) -> Function {
        let original = self.function(body);
        verify(&original).unwrap_or_else(|why| panic!("{why}\n{original}"));
        let run = |function: &Function, case| self.run(function, case, &original);
        let expected: Vec<_> = cases.iter().map(|case| run(&original, case)).collect();
        let mut before = original.body.clone();
        let mut check = |pass, _, function: &Function| {
            if function.body == before {
                return;
            }
            before = function.body.clone();
            let context = || format!("{pass}, {cpu:?}:\n{original}\n{function}");
            verify(function).unwrap_or_else(|why| panic!("{why} after {}", context()));
            for (case, (output, span)) in cases.iter().zip(&expected) {
                let (found, read) = run(function, case);
                assert!(found == *output, "wrong at {case:?} after {}", context());
                let within = span.first <= read.first && read.last <= span.last;
                assert!(within, "reads too far at {case:?} after {}", context());
            }
        };
        let mut function = original.clone();
        passes::run(&mut function, None, Some(&Target::x86(cpu)), &mut check)
            .expect("the passes accept it");
        function
    }

    fn run(&self, function: &Function, case: &[i64; 3], original: &Function) -> (Arg, InputSpan) {
        let element = self.input.element();
        let array = |seed: i64| {
            let value = |at: &[i64]| match (at[0] * at[0] + seed * at[0]) % 251 {
                small if element.is_float() => Value::float(element, small as f64),
                small => Value::int(element, small.into()),
            };
            Arg::Buffer(Array::from_fn(element, &[(0, SIZE)], value))
        };
        let scalars = Arg::Scalars(case.iter().map(|&value| value.into()).collect());
        let mut args = [array(7), array(100), scalars];
        let mut span = InputSpan {
            first: i64::MAX,
            last: i64::MIN,
        };
        Interpreter::default()
            .observe(function, &mut args, &mut span)
            .unwrap_or_else(|stop| panic!("{stop} at {case:?}:\n{original}\n{function}"));
        let [_, output, _] = args;
        (output, span)
    }
}

struct InputSpan {
    first: i64,
    last: i64,
}

impl Observer for InputSpan {
    fn access(&mut self, access: &Access) {
        if access.name == "input" {
            self.first = self.first.min(access.place[0]);
            self.last = self.last.max(access.place[0]);
        }
    }
}

pub fn loop_of(
    kind: LoopKind,
    name: &str,
    extent: Expr,
    body: impl FnOnce(Expr) -> Block,
) -> Block {
    let var = Var::index(name);
    let serial = Loop::serial(var, extent, body(var.expr()));
    vec![Stmt::For(Loop { kind, ..serial })]
}

pub fn serial(name: &str, extent: Expr, body: impl FnOnce(Expr) -> Block) -> Block {
    loop_of(LoopKind::Serial, name, extent, body)
}

pub fn vector(name: &str, extent: i64, body: impl FnOnce(Expr) -> Block) -> Block {
    loop_of(LoopKind::Vectorized, name, Expr::index(extent), body)
}

pub fn unrolled(name: &str, extent: i64, body: impl FnOnce(Expr) -> Block) -> Block {
    loop_of(LoopKind::Unrolled, name, Expr::index(extent), body)
}

pub fn let_in(name: &str, value: Expr, rest: impl FnOnce(Expr) -> Block) -> Block {
    let var = Var::fresh(name, value.ty());
    [vec![Stmt::Let(var, value)], rest(var.expr())].concat()
}

pub fn scratch(element: Scalar, size: i64, body: impl FnOnce(Buffer) -> Block) -> Block {
    let buffer = Buffer::fresh("scratch", element);
    vec![Stmt::Allocate(Allocation {
        buffer,
        extents: vec![Expr::index(size)],
        memory: Memory::Stack,
        alias: None,
        body: body(buffer),
    })]
}

/// The distinct nodes of a block.
pub fn nodes(block: &[Stmt]) -> Vec<Expr> {
    let (mut seen, mut nodes) = (Set::default(), Vec::new());
    for_each_expr(block, &mut |expr| {
        expr.walk_unseen(&mut seen, &mut |node| {
            nodes.push(node);
            true
        });
    });
    nodes
}

pub fn load_indices(block: &[Stmt]) -> Vec<Expr> {
    let index = |node: Expr| match *node.kind() {
        Kind::Load { index, .. } => Some(index),
        _ => None,
    };
    nodes(block).into_iter().filter_map(index).collect()
}

pub fn stores(block: &[Stmt]) -> Vec<Store> {
    let mut stores = Vec::new();
    for_each_stmt(block, &mut |stmt| {
        if let Stmt::Store(store) = stmt {
            stores.push(*store);
        }
    });
    stores
}

pub fn loops(block: &[Stmt]) -> Vec<&Loop> {
    let mut loops = Vec::new();
    for_each_stmt(block, &mut |stmt| {
        if let Stmt::For(inner) | Stmt::Parallel(inner, _) = stmt {
            loops.push(inner);
        }
    });
    loops
}

/// The lanes of each index, all of which must be dense.
pub fn dense_widths(indices: impl IntoIterator<Item = Expr>) -> Vec<u32> {
    let width = |index: Expr| match index.kind() {
        Kind::Ramp { stride, .. } if stride.as_int() == Some(1) => index.lanes(),
        _ if index.lanes() == 1 => 1,
        _ => panic!("{index} is not dense"),
    };
    indices.into_iter().map(width).collect()
}

pub fn load_widths(block: &[Stmt]) -> Vec<u32> {
    dense_widths(load_indices(block))
}

pub fn store_widths(block: &[Stmt]) -> Vec<u32> {
    dense_widths(stores(block).iter().map(|store| store.index))
}
