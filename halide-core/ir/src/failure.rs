//! How a call fails where Rust would panic, when no check on entry can tell.

use crate::{
    BinOp, Callee, ErrorCode, Expr, Kind, MessagePart, Pipeline, Rewriter, Scalar, Stage, StageId,
    Var,
};

/// The type of a failure's code, which is 0 if there is none.
pub const FAILURE: Scalar = Scalar::U16;

/// One place at which a pipeline can fail.
#[derive(Clone, Debug)]
pub struct FailureCause {
    pub code: ErrorCode,
    /// Its values depend only on arguments. Lowering puts the pipeline's name before it.
    pub message: Vec<MessagePart>,
}

impl FailureCause {
    /// The code of a place in [`Pipeline::failures`]. Codes fall, so the greater of two is the
    /// earlier in the program, which the other may only follow from.
    pub fn code_at(place: usize) -> Expr {
        Expr::int(FAILURE, (FAILURE.limits().1 - place as i128).max(1))
    }

    pub fn place_of(code: Expr) -> usize {
        (FAILURE.limits().1 - code.as_int().unwrap_or_default()) as usize
    }
}

/// What lets most calls run without the checks that they are sure to pass.
#[derive(Clone, Copy, Debug)]
pub struct Clearance {
    /// A `Bool` that is fixed for a call, as an argument is. Results are the same if it is false. It may be true
    /// only if `condition` holds and, with it true, the inputs and tables hold all the boxes that are read of them.
    pub var: Var,
    pub condition: Expr,
    /// Some reads depend on it, so calls that succeed are not always all clear.
    pub covers_reads: bool,
}

impl Expr {
    /// The same value, computing which fails the call unless `code` is 0.
    pub fn reporting(self, code: Expr) -> Expr {
        Expr::new(Kind::Call(Callee::Report, vec![self, code]), self.ty())
    }

    /// The value without its reports, and the code that they give if it has any. They stand only at the top of a
    /// pure definition's first value, or among the selects and `&`s at the top of an assignment's condition.
    pub fn without_reports(self) -> (Expr, Option<Expr>) {
        let none = Expr::zero(FAILURE);
        let greater = |a: Option<Expr>, b: Option<Expr>| a.into_iter().chain(b).reduce(Expr::max);
        match *self.kind() {
            _ if !self.has_reports() => (self, None),
            Kind::Call(Callee::Report, ref operands) => {
                let (value, code) = operands[0].without_reports();
                (value, greater(code, Some(operands[1])))
            }
            Kind::Binary(BinOp::And, a, b) => {
                let [(a, first), (b, second)] = [a, b].map(Expr::without_reports);
                (
                    a.and(b),
                    greater(first, second.map(|code| a.select(code, none))),
                )
            }
            Kind::Select(condition, a, b) => {
                let [(condition, first), (a, then), (b, otherwise)] =
                    [condition, a, b].map(Expr::without_reports);
                let second = then
                    .or(otherwise)
                    .map(|_| condition.select(then.unwrap_or(none), otherwise.unwrap_or(none)));
                (condition.select(a, b), greater(first, second))
            }
            _ => unreachable!("a report is inside {self}"),
        }
    }

    /// The same value, for which the entry checks also see what `unused` reads.
    pub fn touching(self, unused: Expr) -> Expr {
        Expr::new(Kind::Call(Callee::Touch, vec![self, unused]), self.ty())
    }
}

impl Stage {
    /// Whether computing it can fail the call.
    pub fn reports(&self) -> bool {
        self.exprs().iter().any(|expr| expr.has_reports())
    }
}

impl Pipeline {
    /// A stage's pure definition, without the component that carries its failures.
    pub fn own_values(&self, stage: StageId) -> &[Expr] {
        let values = &self.stage(stage).values;
        &values[..values.len() - usize::from(self.carriers.contains(&stage))]
    }

    /// Removes the reads that are there only for the entry checks.
    pub fn remove_touches(&mut self) {
        // What was touched may have lost its reads since.
        let mut untouched = Rewriter::new(
            |_| true,
            |node| match node.kind() {
                Kind::Call(Callee::Touch, operands) => operands[0],
                _ => node,
            },
        );
        for stage in &mut self.stages {
            stage.map_exprs(&mut |expr| untouched.apply(expr));
        }
    }

    /// Gives each read the place that it has in a call that is all clear.
    pub fn assume_reads_clear(&mut self) {
        let Some(clear) = self.clearance.map(|clearance| clearance.var.expr()) else {
            return;
        };
        let mut cleared = Rewriter::new(
            |_| true,
            |node| match *node.kind() {
                Kind::Select(condition, index, _)
                    if condition == clear && node.scalar() == Scalar::Index =>
                {
                    index
                }
                Kind::Binary(BinOp::Or, a, _) if a == clear => Expr::bool(true),
                _ => node,
            },
        );
        self.stages
            .iter_mut()
            .for_each(|stage| stage.map_exprs(&mut |expr| cleared.apply(expr)));
    }
}
