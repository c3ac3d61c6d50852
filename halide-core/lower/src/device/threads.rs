//! Turns a kernel's loops over blocks and threads into the code of one thread.
//!
//! A block is one row of threads. A thread loop cuts the threads that reach it into equal groups,
//! one for each step and each as large as its body needs, and the rest sit it out. So nests of any
//! shapes share a block, and every one of them fills whole warps from the first.
//!
//! All threads must reach a barrier or a shuffle. A condition around one, if it differs between
//! threads, is therefore carried inwards to the statements that do the work.
//!
//! A block with a producer of 18×10 threads and a consumer of 16×8 has 180 threads. Thread `t` runs:
//!
//! ```text
//! y = t / 18; x = t % 18; if y < 10: produce (x, y)
//! barrier
//! y = t / 16; x = t % 16; if y < 8: consume (x, y)
//! ```

use super::bindings::Bindings;
use super::{involves_block, is_private, scoped};
use halide_analysis::simplify::simplify;
use halide_ir::{Block, Buffer, Expr, Kind, Loop, LoopKind, Set, Stmt, Var, for_each_stmt};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;

/// The number of threads that these statements need.
pub fn capacity(block: &[Stmt]) -> Expr {
    let need = |stmt: &Stmt| {
        let inside = stmt.blocks().into_iter().map(|inner| capacity(inner));
        let inside = inside.reduce(Expr::max)?;
        Some(match stmt {
            Stmt::For(each) if each.kind.is_thread() => each.extent.max(0) * inside,
            _ => inside,
        })
    };
    let needed = block
        .iter()
        .filter_map(need)
        .fold(Expr::index(1), Expr::max);
    let width = warp_width(block);
    simplify(needed.div_ceil(width) * width)
}

/// The least power of two that holds the lanes of each loop over lanes.
pub fn warp_width(block: &[Stmt]) -> i64 {
    let mut lanes = 1;
    for_each_stmt(block, &mut |stmt| match stmt {
        Stmt::For(each) if each.kind == LoopKind::GpuLane => {
            lanes = each.extent.as_i64().unwrap_or(1).max(lanes)
        }
        _ => {}
    });
    (lanes as u64).next_power_of_two() as i64
}

/// The directive of the nest that needs the most threads.
pub fn widest_loop(block: &[Stmt]) -> Option<Span> {
    let mut loops = Vec::new();
    for_each_stmt(block, &mut |stmt| match stmt {
        Stmt::For(each) if each.kind.is_thread() => {
            loops.push((capacity(std::slice::from_ref(stmt)).as_i64(), each.span))
        }
        _ => {}
    });
    loops
        .into_iter()
        .max_by_key(|&(threads, _)| threads)
        .map(|(_, span)| span)
}

/// The code of thread `thread`, of `threads`, in the block with these indices.
pub fn one_thread(
    body: Block,
    block: [Var; 3],
    thread: Var,
    threads: Expr,
    span: Span,
) -> Result<Block> {
    let mut fuser = Fuser {
        block,
        span,
        bindings: Bindings::default(),
        varying: [thread].into_iter().collect(),
        private: Set::default(),
    };
    let group = Group {
        place: thread.expr(),
        size: threads,
        active: Expr::bool(true),
    };
    fuser.block(body, group)
}

/// The threads that run one step of the enclosing thread loops together.
#[derive(Clone, Copy)]
struct Group {
    /// This thread's place among them.
    place: Expr,
    size: Expr,
    /// Where this fails, the thread only keeps the others company.
    active: Expr,
}

impl Group {
    fn only_if(self, condition: Expr) -> Group {
        let active = self.active.and(condition);
        Group { active, ..self }
    }
}

struct Fuser {
    block: [Var; 3],
    span: Span,
    bindings: Bindings,
    /// The variables that may differ between the threads of a block.
    varying: Set<Var>,
    /// The enclosing allocations of which each thread has its own.
    private: Set<Buffer>,
}

impl Fuser {
    fn block(&mut self, mut block: Block, group: Group) -> Result<Block> {
        let involves = |stmt: &Stmt| involves_block(std::slice::from_ref(stmt));
        let tail = block.split_off(block.iter().rposition(involves).map_or(0, |at| at + 1));
        let mut code = Block::new();
        for stmt in block {
            if involves(&stmt) || matches!(stmt, Stmt::Let(..)) {
                self.together(stmt, group, &mut code)?;
            } else {
                self.alone(vec![stmt], group, &mut code)?;
            }
        }
        self.alone(tail, group, &mut code)?;
        Ok(code)
    }

    /// Statements that need no other thread. Each thread fills its own memory, and the first of the
    /// group fills any other.
    fn alone(&mut self, block: Block, group: Group, code: &mut Block) -> Result<()> {
        let Writes { own, other } = writes(&block, &self.private);
        if own && other && group.size.as_int() != Some(1) {
            let is_whole = block.len() == 1;
            return block.into_iter().try_for_each(|stmt| match stmt {
                Stmt::Let(..) => self.together(stmt, group, code),
                _ if is_whole => self.together(stmt, group, code),
                _ => self.alone(vec![stmt], group, code),
            });
        }
        if own || other {
            let is_first = other.then(|| group.place.equals(0));
            code.push(scoped(group.active.and(Expr::all(is_first)), block));
        }
        Ok(())
    }

    /// A statement that every thread goes through.
    fn together(&mut self, mut stmt: Stmt, group: Group, code: &mut Block) -> Result<()> {
        self.bindings.enter(&stmt);
        if let Stmt::Exchange(exchange) = stmt {
            self.varying.insert(exchange.result);
        } else {
            stmt.map_own_exprs(&mut |expr| Expr::with_loads_masked(expr, group.active));
        }
        match stmt {
            Stmt::Let(var, value) => self.bind(var, value, code),
            Stmt::For(each) => self.each(each, group, code)?,
            Stmt::If {
                condition,
                then,
                otherwise,
            } if self.varies(condition) => {
                let holds = Var::fresh("runs", condition.ty());
                self.bind(holds, condition, code);
                for (arm, holds) in [(then, holds.expr()), (otherwise, !holds.expr())] {
                    let arm = self.block(arm, group.only_if(holds))?;
                    code.push(scoped(Expr::bool(true), arm));
                }
            }
            mut stmt => {
                if let Stmt::Allocate(allocation) = &stmt {
                    debug_assert!(is_private(allocation.memory));
                    self.private.insert(allocation.buffer);
                }
                for inner in stmt.blocks_mut() {
                    *inner = self.block(std::mem::take(inner), group)?;
                }
                if let Stmt::Allocate(allocation) = &stmt {
                    self.private.remove(&allocation.buffer);
                }
                code.push(stmt);
            }
        }
        Ok(())
    }

    fn each(&mut self, mut each: Loop, group: Group, code: &mut Block) -> Result<()> {
        let (var, body, mut inner) = (each.var, std::mem::take(&mut each.body), Block::new());
        let runs = var.expr().lt(each.min + each.extent);
        if let LoopKind::GpuBlock(axis) = each.kind {
            self.bind(var, self.block[usize::from(axis)].expr(), &mut inner);
            inner.extend(Stmt::when(runs, self.block(body, group)?));
        } else if each.kind.is_thread() {
            let size = capacity(&body);
            let place = group.place.rem_euclid(size);
            self.bind(var, group.place.div_euclid(size), &mut inner);
            let group = Group {
                place,
                size,
                ..group
            };
            inner.extend(self.block(body, group.only_if(runs))?);
        } else if self.varies(each.min) || self.varies(each.extent) {
            let Some(most) = self.bindings.most(each.extent) else {
                refuse!(
                    self.span,
                    "the threads of this kernel wait for each other inside `{}`, and nothing bounds how often; give that loop the same range in all of them",
                    var.name()
                );
            };
            let (first, count, step) =
                (Var::index("first"), Var::index("count"), Var::index("step"));
            self.bind(first, each.min, &mut inner);
            self.bind(count, each.extent, &mut inner);
            let mut steps = Block::new();
            self.bind(var, first.expr() + step, &mut steps);
            steps.extend(self.block(body, group.only_if(step.expr().lt(count)))?);
            inner.push(Stmt::For(Loop::serial(step, most, steps)));
        } else {
            // An exit is only a hint. No thread may take it while others would wait for that thread, and one
            // that sits the loop out has no flag.
            each.flag = each.flag.filter(|_| !involves_block(&body));
            let takes_part = each.flag.map_or(Expr::bool(true), |_| group.active);
            self.varying.remove(&var);
            each.body = self.block(body, group)?;
            inner.extend(Stmt::when(takes_part, vec![Stmt::For(each)]));
        }
        code.push(scoped(Expr::bool(true), inner));
        Ok(())
    }

    fn bind(&mut self, var: Var, value: Expr, code: &mut Block) {
        if self.varies(value) {
            self.varying.insert(var);
        } else {
            self.varying.remove(&var);
        }
        code.push(Stmt::Let(var, value));
    }

    fn varies(&self, expr: Expr) -> bool {
        expr.contains(&mut |node| match node.kind() {
            Kind::Var(var) => self.varying.contains(var),
            Kind::Load { buffer, .. } => self.private.contains(buffer),
            _ => false,
        })
    }
}

/// Whether some statements write a thread's own memory, and any other, that outlives them.
pub struct Writes {
    pub own: bool,
    pub other: bool,
}

pub fn writes(block: &[Stmt], private: &Set<Buffer>) -> Writes {
    let (mut inner, mut own, mut other) = (Set::default(), false, false);
    for_each_stmt(block, &mut |stmt| match stmt {
        Stmt::Allocate(allocation) => _ = inner.insert(allocation.buffer),
        Stmt::Store(store) if inner.contains(&store.buffer) => {}
        Stmt::Store(store) if private.contains(&store.buffer) => own = true,
        Stmt::Store(_) => other = true,
        _ => {}
    });
    Writes { own, other }
}
