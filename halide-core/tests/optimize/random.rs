//! Random loop nests with awkward indices, checked after every pass.

use crate::harness::*;
use fastrand::Rng;
use halide_core::ir::*;

#[test]
fn random_loops_keep_their_meaning() {
    let long = std::env::var_os("HALIDE_LONG").is_some();
    for seed in 0..if long { 6000 } else { 240 } {
        let mut rng = Rng::with_seed(seed);
        let element = rng.choice([Scalar::U8, Scalar::I16, Scalar::I32]).unwrap();
        let kernel = Sample::new(element);
        let mut case = || [rng.i64(-9..9), rng.i64(0..40), rng.i64(0..9)];
        let cases = [case(), case(), [0, 39, 8]];
        let body = Generator {
            rng,
            kernel: &kernel,
            vars: Vec::new(),
        }
        .nest();
        println!("seed {seed}");
        kernel.check_on(LEVELS[seed as usize % 3], body, &cases);
    }
}

struct Generator<'a> {
    rng: Rng,
    kernel: &'a Sample,
    /// Coordinates that vary inside the nest.
    vars: Vec<Expr>,
}

impl Generator<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// Tiles of three inner loops of any kinds, laid out in the output in any order.
    fn nest(&mut self) -> Block {
        use LoopKind::*;
        let kinds = [Vectorized, Vectorized, Unrolled, Serial];
        let mut extents = [
            self.pick(&[3, 4, 8, 8]),
            self.pick(&[1, 2, 3, 4]),
            self.pick(&[1, 1, 2]),
        ];
        self.rng.shuffle(&mut extents);
        let inner = extents.map(|extent| (Var::index("i"), extent, self.pick(&kinds)));
        let mut layout = inner;
        self.rng.shuffle(&mut layout);
        let tile = Var::index("tile");
        let (mut place, mut size) = (Expr::index(SIZE / 2), 1);
        for (var, extent, _) in layout {
            size *= self.pick(&[1, 1, 1, 2]);
            place = place + var.expr() * (size * self.pick(&[1, 1, 1, 1, -1]));
            size *= extent;
        }
        let x = tile.expr() * layout[0].1 + layout[0].0;
        self.vars = vec![x, x, layout[1].0.expr(), layout[2].0.expr()];
        let mut body = self.statements(place + tile.expr() * (size.min(200)), 2);
        for (var, extent, kind) in inner {
            let serial = Loop::serial(var, Expr::index(extent), body);
            body = vec![Stmt::For(Loop { kind, ..serial })];
        }
        if self.rng.u32(..4) == 0 {
            self.vars = vec![tile.expr(); 4];
            let edge = self.statements(tile.expr(), 1);
            body = Stmt::either(self.condition().likely(), body, edge);
        }
        let tiles = Loop::serial(tile, self.kernel.arguments[2], body);
        vec![Stmt::For(tiles)]
    }

    fn statements(&mut self, place: Expr, depth: u32) -> Block {
        let (kernel, element) = (self.kernel, self.kernel.input.element());
        match self.rng.u32(..if depth == 0 { 2 } else { 8 }) {
            0 | 6 | 7 => kernel.store(place, self.value(2)),
            1 => kernel.store(place, Expr::load(kernel.output, place) + self.value(1)),
            2 => {
                let (condition, then) = (self.condition(), self.statements(place, depth - 1));
                let otherwise = self.rng.bool().then(|| self.statements(place, depth - 1));
                Stmt::either(condition, then, otherwise.unwrap_or_default())
            }
            3 => let_in("t", self.coordinate(2), |t| self.with(t, place, depth)),
            4 => {
                let extent = self.coordinate(1).min(3);
                serial("r", extent, |r| self.with(r, place, depth))
            }
            _ => scratch(element, 2, |pair| {
                let fill = |at| Stmt::store(pair, Expr::index(at), self.value(1));
                let filled = [0, 1].map(fill).to_vec();
                let either = Expr::load(pair, self.coordinate(1).rem_euclid(2));
                [filled, kernel.store(place, either)].concat()
            }),
        }
    }

    fn with(&mut self, var: Expr, place: Expr, depth: u32) -> Block {
        self.vars.push(var);
        let body = self.statements(place, depth - 1);
        self.vars.pop();
        body
    }

    fn value(&mut self, depth: u32) -> Expr {
        let input = self.kernel.input;
        match self.rng.u32(..if depth == 0 { 3 } else { 6 }) {
            0 | 1 => self.kernel.load(self.address()),
            2 => self.coordinate(2).cast(input.element()),
            3 => self.value(depth - 1) * 3 + self.value(depth - 1),
            4 => Expr::masked_load(input, self.address(), self.condition()),
            _ => (self.condition()).select(self.value(depth - 1), self.value(depth - 1)),
        }
    }

    fn address(&mut self) -> Expr {
        let depth = self.rng.u32(..3);
        let mut address = self.coordinate(depth) + SIZE / 2;
        if self.rng.bool() {
            address = address + self.vars[self.rng.usize(2..4)] * self.kernel.arguments[1];
        }
        address
    }

    fn condition(&mut self) -> Expr {
        let op = self.pick(&[CmpOp::Lt, CmpOp::Le, CmpOp::Le, CmpOp::Eq, CmpOp::Ne]);
        let sides = [self.coordinate(1), self.invariant()];
        let first = self.rng.usize(..2);
        let condition = sides[first].compare(op, sides[1 - first]);
        match self.rng.u32(..6) {
            0 => condition.likely(),
            1 => condition & self.condition(),
            _ => condition,
        }
    }

    fn invariant(&mut self) -> Expr {
        let [a, b, _] = self.kernel.arguments;
        let constant = Expr::index(self.rng.i64(-2..9));
        self.pick(&[a, b, constant])
    }

    fn coordinate(&mut self, depth: u32) -> Expr {
        if depth == 0 {
            return self.vars[self.rng.usize(..self.vars.len())];
        }
        let operand = self.coordinate(depth - 1);
        let [a, b, _] = self.kernel.arguments;
        match self.rng.u32(..12) {
            0 | 1 => operand + self.invariant(),
            2 => operand + self.coordinate(0),
            3 => self.invariant() - operand,
            4 => (operand * self.pick(&[2, 3, 4, 5, -2]) + self.coordinate(0)).clamp(-300, 300),
            5 => operand * self.pick(&[2, 3]) + self.rng.i64(0..3),
            6 | 7 => {
                use BinOp::*;
                let op = self.pick(&[DivEuclid, DivEuclid, RemEuclid, Div, Rem]);
                (operand + self.invariant()).binary(op, self.pick(&[2, 2, 3, 4, 8]))
            }
            8 => operand.clamp(a, b),
            9 => operand.binary(self.pick(&[BinOp::Min, BinOp::Max]), self.coordinate(0)),
            10 => (operand.lt(b)).select(operand, self.coordinate(0) + self.invariant()),
            _ => (self.kernel.load(operand + SIZE / 2) & 15).cast(Scalar::Index),
        }
    }
}
