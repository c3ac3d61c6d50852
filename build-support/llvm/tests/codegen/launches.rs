//! Builds kernels and their launches by hand.

use crate::harness::Case;
use halide_core::ir::*;

/// A kernel that is being built, for a grid along one axis.
pub struct Draft {
    pub kernel: Kernel,
    pub block: Expr,
    pub thread: Expr,
    threads: u32,
    shared_bytes: i64,
}

impl Draft {
    pub fn new(threads: u32) -> Draft {
        let [block, thread] = ["block", "thread"].map(|name| [name; 3].map(Var::index));
        Draft {
            block: block[0].expr(),
            thread: thread[0].expr(),
            threads,
            shared_bytes: 0,
            kernel: Kernel {
                name: String::new(),
                span: Default::default(),
                parameters: Vec::new(),
                buffers: Vec::new(),
                block,
                thread,
                threads: Some([threads, 1, 1]),
                shared: Vec::new(),
                narrow: true,
                rare: false,
                body: Vec::new(),
            },
        }
    }

    /// The thread's position in the whole grid.
    pub fn position(&self) -> Expr {
        self.block * i64::from(self.threads) + self.thread
    }

    pub fn shared(&mut self, element: Scalar, elements: i64) -> Buffer {
        let buffer = Buffer::fresh("shared", element);
        self.kernel.shared.push(SharedBuffer {
            buffer,
            offset: Expr::index(self.shared_bytes),
            elements: Expr::index(elements),
        });
        let bytes = elements.cast_unsigned() * u64::from(element.bytes());
        self.shared_bytes += bytes.next_multiple_of(16).cast_signed();
        buffer
    }

    /// Adds the kernel to the case's function, and gives the statement that launches it.
    pub fn launch(self, case: &mut Case, blocks: i64, body: Block) -> Stmt {
        let (function, mut kernel) = (&mut case.function, self.kernel);
        let whole = Loop::serial(kernel.block[0], Expr::index(blocks), body);
        let used = halide_core::ir::closure_of(&whole);
        let is_argument = |var: &Var| {
            let mut parameters = function.parameters.iter();
            parameters.any(|it| matches!(it, Parameter::Scalars(vars) if vars.contains(var)))
        };
        let is_global = |captured: &CapturedBuffer| {
            let tables = function.constants.iter().map(|table| table.buffer);
            let mut others = tables.chain(kernel.shared.iter().map(|part| part.buffer));
            others.all(|other| other != captured.buffer)
        };
        kernel.buffers = used.buffers.into_iter().filter(is_global).collect();
        kernel.parameters = used.vars.into_iter().filter(is_argument).collect();
        kernel.name = format!("k{}", function.kernels.len());
        kernel.body = whole.body;
        let launch = Launch {
            kernel: function.kernels.len(),
            grid: [blocks, 1, 1].map(Expr::index),
            threads: [self.threads.into(), 1, 1].map(Expr::index),
            shared_bytes: Expr::index(self.shared_bytes),
            values: kernel.parameters.iter().map(|var| var.expr()).collect(),
            buffers: kernel.buffers.clone(),
        };
        function.kernels.push(kernel);
        Stmt::Launch(launch)
    }

    /// The case, with nothing to do but launch this.
    pub fn finish(self, mut case: Case, blocks: i64, body: Block) -> Case {
        let launch = self.launch(&mut case, blocks, body);
        case.with_body(vec![launch])
    }
}

/// The case's function, after the passes that rewrite its kernels for devices.
pub fn for_devices(case: &Case) -> halide_core::diagnostic::Result<Function> {
    let mut function = case.function.clone();
    halide_core::passes::run(&mut function, None, None, &mut |_, _, _| {})?;
    assert_eq!(verify_scalar_kernels(&function), Ok(()));
    Ok(function)
}

pub fn atomic(op: BinOp, buffer: Buffer, index: Expr, value: Expr) -> Stmt {
    Stmt::Store(Store {
        buffer,
        index,
        value,
        mask: Expr::bool(true),
        mode: StoreMode::Atomic(op),
    })
}
