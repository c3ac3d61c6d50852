//! Statements and control flow.

use super::Generator;
use super::rows::chains_of;
use crate::text::{Odds, Ty, Value};
use halide_ir::abi::Service;
use halide_ir::{BinOp, Expr, Kind, Loop, LoopKind, Scalar, Stmt, UnOp};
use std::mem::{replace, take};

impl Generator<'_> {
    pub(super) fn block(&mut self, block: &[Stmt]) {
        self.scoped(|this| block.iter().for_each(|stmt| this.stmt(stmt)));
    }

    /// Forgets, afterwards, the values that `work` computed and the variables that it bound.
    pub(super) fn scoped(&mut self, work: impl FnOnce(&mut Self)) {
        let (values, facts) = (self.known.mark(), self.facts.mark());
        work(self);
        self.known.rewind(values);
        self.facts.rewind(facts);
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let b = self.b;
        match stmt {
            &Stmt::Let(var, definition) => {
                let value = self.lazily(definition);
                self.known.bind(var, value, Some(definition));
                self.depths.bind(var, Some(definition));
                if definition.scalar().is_integer() {
                    self.facts.define(var, definition);
                }
            }
            &Stmt::ThreadCount(var) => {
                let count = b.call(Ty::I64, self.service(Service::ThreadCount), &[self.runtime]);
                self.known.bind(var, count, None);
            }
            Stmt::Store(store) => {
                self.store(store);
                self.known.forget_loads_from(store.buffer);
            }
            Stmt::If {
                condition,
                then,
                otherwise,
            } => {
                let (condition, odds) = (self.condition(*condition), self.odds(*condition));
                b.either(condition, odds, |holds| {
                    self.block(if holds { then } else { otherwise })
                });
            }
            Stmt::For(looped) => {
                self.located(self.definition_of(looped), |this| this.serial(looped))
            }
            Stmt::Parallel(looped, closure) => {
                self.located(self.definition_of(looped), |this| {
                    this.parallel(looped, closure)
                });
                self.known.forget_loads();
            }
            Stmt::Allocate(allocation) => self.allocate(allocation),
            &Stmt::Free(buffer) => self.free(buffer),
            Stmt::Check {
                condition,
                code,
                message,
            } => {
                let (holds, code) = (self.condition(*condition), Value::i32(*code as i32));
                self.require(holds, code, |this| {
                    this.scoped(|this| this.report(code, message))
                });
            }
            &Stmt::Prefetch { buffer, index } => {
                let place = self.place(buffer, index);
                (0..index.lanes()).for_each(|lane| b.prefetch(place.lane(b, lane)));
            }
            Stmt::Launch(launch) => self.launch(launch),
            &Stmt::UseOnHost { buffer, writes } => self.use_on_host(buffer, writes),
            Stmt::Barrier | Stmt::Exchange(_) if !self.shared.is_device => {
                self.refuse("it has a kernel's statement outside one")
            }
            Stmt::Barrier => {
                b.barrier();
                self.known.forget_loads();
            }
            &Stmt::Exchange(exchange) => self.exchange(exchange),
            Stmt::Call(call) => self.call_stage(call),
            &Stmt::Deliver(delivery) => self.deliver(delivery),
            Stmt::Copy(copy) => self.copy_box(copy),
            Stmt::Offer(offer) => self.offer(offer),
            Stmt::StreamFence => self.shared.arch.stream_fence(b),
            Stmt::Memoize {
                keys,
                results,
                body,
            } => self.memoize(keys, results, body),
            Stmt::Produce { stage, body, .. } => {
                let definition = self
                    .shared
                    .locations
                    .and_then(|locations| locations.of_stage(*stage));
                self.located(definition, |this| {
                    this.profiled(*stage, |this| this.block(body))
                });
            }
            Stmt::Realize(_) | Stmt::Provide { .. } => self.refuse("its storage is not flattened"),
        }
    }

    /// The value of a `let`. A choice of coordinates that nearly always goes one way becomes a real
    /// branch, so that a coordinate that is wrapped or mirrored into an image skips its division
    /// where it is inside already.
    fn lazily(&mut self, expr: Expr) -> Value {
        match *expr.kind() {
            Kind::Select(condition, then, otherwise)
                if expr.ty() == Scalar::Index.lanes(1)
                    && !(self.shared.is_device || expr.has_loads())
                    && matches!(self.odds(condition), Odds::Mostly) =>
            {
                let (b, mark) = (self.b, self.known.mark());
                b.choose(b.freeze(self.value(condition)), Odds::Mostly, |holds| {
                    let value = self.value(if holds { then } else { otherwise });
                    self.known.rewind(mark);
                    value
                })
            }
            _ => self.value(expr),
        }
    }

    fn definition_of(&self, looped: &Loop) -> Option<usize> {
        self.shared.locations?.of_loop(looped.var)
    }

    fn serial(&mut self, looped: &Loop) {
        if looped.kind != LoopKind::Serial {
            return self.refuse(format!(
                "the loop `{}` is {:?}",
                looped.var.name(),
                looped.kind
            ));
        }
        let b = self.b;
        let (min, extent) = (self.value(looped.min), self.value(looped.extent));
        let outer_runs = take(&mut self.runs);
        if !self.shared.is_device && looped.flag.is_none() {
            self.runs = self.begin_runs(looped);
            self.chains = chains_of(looped, self.shared.target);
        }
        b.when(
            b.compare("sgt", extent, extent.ty.zero()),
            Odds::Unknown,
            || {
                let end = b.op("add nsw", min, extent);
                b.repeat(min, |index| {
                    let mut goes_on = None;
                    self.scoped(|this| {
                        this.known.forget_loads();
                        this.known.bind(looped.var, index, None);
                        this.note_range(looped);
                        this.depths.current += 1;
                        this.depths.bind(looped.var, None);
                        this.block(&looped.body);
                        this.depths.current -= 1;
                        goes_on = looped.goes_on().map(|flag| this.condition(flag));
                    });
                    let next = b.op_by("add nsw", index, 1);
                    let has_more = b.compare("ne", next, end);
                    (
                        next,
                        goes_on.map_or(has_more, |flag| b.op("and", has_more, flag)),
                    )
                });
            },
        );
        self.chains.clear();
        for run in replace(&mut self.runs, outer_runs) {
            run.finish(b, b.op("add", min, extent));
        }
    }

    /// Tells the facts the range of a loop's variable, if that is constant.
    pub(super) fn note_range(&mut self, looped: &Loop) {
        if let (Some(min), Some(extent @ 1..)) = (looped.min.as_i64(), looped.extent.as_i64()) {
            let last = Expr::int(looped.var.ty(), (min + extent - 1).into());
            self.facts.range(looped.var, looped.min, last);
        }
    }

    /// A scalar that is safe to branch on, even if a spare iteration made it of unwritten memory.
    pub(super) fn condition(&mut self, condition: Expr) -> Value {
        let value = self.value(condition);
        if condition.has_loads() {
            self.b.freeze(value)
        } else {
            value
        }
    }

    /// A condition is mostly true if it is marked `likely`, or is an `&` or `|` of one that is.
    pub(super) fn odds(&self, condition: Expr) -> Odds {
        let mut likely = false;
        self.peek(condition).walk(&mut |node| {
            likely |= matches!(self.peek(node).kind(), Kind::Unary(UnOp::Likely, _));
            matches!(node.kind(), Kind::Binary(BinOp::And | BinOp::Or, ..))
        });
        if likely { Odds::Mostly } else { Odds::Unknown }
    }
}
