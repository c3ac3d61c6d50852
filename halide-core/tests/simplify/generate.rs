//! Random expressions.

use fastrand::Rng;
use halide_core::ir::Scalar::{self, *};
use halide_core::ir::{BinOp, CmpOp, Expr, Type, UnOp, Var};
use halide_interpret::Value;

pub const DATA: [Scalar; 10] = [U8, I8, U16, I16, U32, I32, U64, I64, F32, F64];

pub struct Generator {
    pub rng: Rng,
    pub vars: Vec<Var>,
    /// Earlier results, which later ones share.
    made: Vec<Expr>,
}

impl Generator {
    pub fn new(seed: u64, vars: Vec<Var>) -> Generator {
        Generator {
            rng: Rng::with_seed(seed),
            vars,
            made: Vec::new(),
        }
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// Mostly small, a power of two or near a limit.
    pub fn constant(&mut self, scalar: Scalar) -> Expr {
        if scalar.is_float() {
            let special = [
                0.0,
                -0.0,
                1.0,
                -1.0,
                0.5,
                2.0,
                255.0,
                0.1,
                -3.75,
                1e9,
                3e38,
                1e-42,
                f64::INFINITY,
                f64::NAN,
            ];
            return Expr::float(scalar, self.pick(&special));
        }
        let (low, high) = scalar.limits();
        let power = 1 << self.rng.u32(..scalar.bits());
        let value = match self.rng.u8(..10) {
            _ if scalar == Index => self.pick(&[0, 1, 1, 2, 2, 3, 4, 4, 6, 8, 16, -1, -2, -5]),
            0..4 => self.rng.i128(-2..10),
            4 | 5 => power,
            6 => power - 1,
            7 => self.pick(&[low, high, 255]),
            _ => self.rng.i128(low..=high),
        };
        Expr::int(scalar, value)
    }

    pub fn value(&mut self, scalar: Scalar) -> Value {
        Value::of(self.constant(scalar)).unwrap()
    }

    fn leaf(&mut self, ty: Type) -> Expr {
        let known = self.vars.iter().map(|var| var.expr());
        let mut choices: Vec<Expr> = known.filter(|var| var.ty() == ty).collect();
        if self.rng.u8(..3) == 0 {
            choices.extend(
                self.made
                    .iter()
                    .filter(|made| made.ty() == ty && made.tree_size() < 12),
            );
        }
        match self.rng.u8(..5) {
            0 => self.constant(ty.scalar).broadcast(ty.lanes),
            1 | 2 if ty.is_vector() && ty.scalar.is_integer() => Expr::ramp(
                self.leaf(ty.scalar.into()),
                self.pick(&[1, 1, 2, -1, 4]),
                ty.lanes,
            ),
            _ if !choices.is_empty() => self.pick(&choices),
            _ if ty.is_vector() => self.leaf(ty.scalar.into()).broadcast(ty.lanes),
            _ => self.constant(ty.scalar),
        }
    }

    /// The arithmetic of regions: sums, `min`, `max`, selects and division by constants.
    pub fn coordinate(&mut self, depth: u32, lanes: u32) -> Expr {
        use BinOp::*;
        let ty = Index.lanes(lanes);
        if depth == 0 || self.rng.u8(..8) == 0 {
            return self.leaf(ty);
        }
        let a = self.coordinate(depth - 1, lanes);
        let constant = self.constant(Index).broadcast(lanes);
        let expr = match self.rng.u8(..16) {
            0..7 => a.binary(
                self.pick(&[Add, Sub, Min, Max]),
                self.coordinate(depth - 1, lanes),
            ),
            7..13 => a.binary(
                self.pick(&[
                    Add, Add, Mul, Mul, DivEuclid, DivEuclid, RemEuclid, Div, Rem,
                ]),
                constant,
            ),
            13 => a.binary(
                self.pick(&[Mul, Mul, DivEuclid, RemEuclid, Div]),
                self.coordinate(depth.min(2) - 1, lanes),
            ),
            _ => self
                .condition(depth - 1, lanes)
                .select(a, self.coordinate(depth - 1, lanes)),
        };
        self.made.push(expr);
        expr
    }

    /// A condition on coordinates.
    pub fn condition(&mut self, depth: u32, lanes: u32) -> Expr {
        match self.rng.u8(..if depth == 0 { 5 } else { 9 }) {
            0..5 => self
                .coordinate(depth, lanes)
                .compare(self.comparison(), self.coordinate(depth.min(1), lanes)),
            5 => self
                .condition(depth - 1, lanes)
                .unary(self.pick(&[UnOp::Not, UnOp::Likely])),
            _ => self.condition(depth - 1, lanes).binary(
                self.pick(&[BinOp::And, BinOp::Or]),
                self.condition(depth - 1, lanes),
            ),
        }
    }

    fn comparison(&mut self) -> CmpOp {
        use CmpOp::*;
        self.pick(&[Lt, Lt, Le, Le, Eq, Ne])
    }

    /// Any operation on data.
    pub fn data(&mut self, depth: u32, ty: Type) -> Expr {
        let Type { scalar, lanes } = ty;
        if depth == 0 {
            return self.leaf(ty);
        }
        let expr = match self.rng.u8(..20) {
            0 => self
                .data(depth - 1, Bool.lanes(lanes))
                .select(self.data(depth - 1, ty), self.data(depth - 1, ty)),
            1 | 2 if lanes > 1 => self.rearranged(depth - 1, ty),
            0..14 if scalar == Bool => {
                let of = self.pick(&DATA).lanes(lanes);
                self.data(depth - 1, of)
                    .compare(self.comparison(), self.operand(depth - 1, of))
            }
            _ if scalar == Bool => {
                match self.pick(&[Some(BinOp::And), Some(BinOp::Or), Some(BinOp::Xor), None]) {
                    Some(op) => self
                        .data(depth - 1, ty)
                        .binary(op, self.data(depth - 1, ty)),
                    None => !self.data(depth - 1, ty),
                }
            }
            1..4 => self.coordinate(depth.min(2), lanes).cast(scalar),
            4..9 => {
                let from = self.pick(&[
                    U8, U8, U8, I8, U16, I16, I32, I32, U32, I64, U64, F32, F32, F64,
                ]);
                self.data(depth - 1, from.lanes(lanes)).cast(scalar)
            }
            10 if scalar.is_integer() => self.mix(depth - 1, ty),
            10 if lanes == 1 => {
                use halide_core::ir::Intrinsic::{Exp, MaxNumber, MinNumber, Round};
                let intrinsic = self.pick(&[Round, Round, MinNumber, MaxNumber, Exp]);
                let operands = [self.data(depth - 1, ty), self.operand(depth - 1, ty)];
                intrinsic.of(&operands[..intrinsic.arity()])
            }
            9 => self.data(depth - 1, ty).unary(self.unary(scalar)),
            _ => self
                .data(depth - 1, ty)
                .binary(self.binary(scalar), self.operand(depth - 1, ty)),
        };
        self.made.push(expr);
        expr
    }

    /// Two values with weights whose sum is a constant, unless it wraps.
    fn mix(&mut self, depth: u32, ty: Type) -> Expr {
        let mut narrow = || {
            let from = self.pick(&[U8, U8, I8, U16]);
            self.data(depth.min(1), from.lanes(ty.lanes))
                .cast(ty.scalar)
        };
        let (a, b, weight) = (narrow(), narrow(), narrow());
        a * weight + (Expr::int(ty, self.pick(&[128, 255, 256])) - weight) * b
    }

    fn operand(&mut self, depth: u32, ty: Type) -> Expr {
        if self.rng.bool() {
            self.constant(ty.scalar).broadcast(ty.lanes)
        } else {
            self.data(depth, ty)
        }
    }

    fn unary(&mut self, scalar: Scalar) -> UnOp {
        use UnOp::*;
        match scalar {
            F32 | F64 => self.pick(&[Neg, Abs, Sqrt, Floor, Ceil, Trunc, RoundTiesEven]),
            _ if scalar.is_signed() => self.pick(&[Not, Abs, Abs, LeadingZeros]),
            _ => self.pick(&[Not, CountOnes, TrailingZeros]),
        }
    }

    fn binary(&mut self, scalar: Scalar) -> BinOp {
        use BinOp::*;
        match self.rng.u8(..2) {
            _ if scalar.is_float() => {
                self.pick(&[Add, Sub, Mul, Div, Min, Min, Max, Max, CopySign])
            }
            0 => self.pick(&[Add, Add, Sub, Mul, Min, Max, Shr]),
            _ => self.pick(&[
                Div,
                Rem,
                DivEuclid,
                RemEuclid,
                And,
                And,
                Or,
                Xor,
                Shl,
                Shr,
                SaturatingAdd,
                SaturatingSub,
            ]),
        }
    }

    /// A broadcast, shuffle, concatenation or reduction.
    fn rearranged(&mut self, depth: u32, ty: Type) -> Expr {
        let Type { scalar, lanes } = ty;
        let pair = Expr::concat(vec![self.data(depth, ty), self.data(depth, ty)]);
        let (start, step) = (self.rng.u32(..2 * lanes), self.rng.u32(..3));
        let picks = (0..lanes).map(|lane| (start + lane * step) % (2 * lanes));
        match self.rng.u8(..5) {
            0 => self.data(depth, scalar.into()).broadcast(lanes),
            1 if scalar.is_integer() => pair.reduce(self.pick(&[BinOp::Add, BinOp::Min]), lanes),
            2 => Expr::concat(picks.map(|pick| pair.shuffle(vec![pick])).collect()),
            3 => self
                .data(depth, ty)
                .shuffle(picks.map(|pick| pick % lanes).collect()),
            _ => pair.shuffle(picks.collect()),
        }
    }
}
