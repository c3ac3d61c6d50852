//! Coordinates as numbers: near enough to price an access, and far quicker than expressions.

use super::sizes::{Side, Sizes};
use halide_analysis::Linear;
use halide_analysis::bounds::Interval;
use halide_ir::{BinOp, Expr, Kind, Scalar, UnOp, Var};

/// A definition's loops are its *axes*. A `domain()` loop has its dimension's number, and the
/// ranges follow from here, innermost first.
pub const FIRST_RANGE: usize = 8;
pub const AXES: usize = 16;

/// One bit for each axis, and [`FOLD`].
pub type AxisSet = u32;
/// Stands for the loops inside an expression that stay loops.
pub const FOLD: AxisSet = 1 << AXES;
/// The loops that run inside a tile of points.
pub const INNER_LOOPS: AxisSet = !0 << FIRST_RANGE;

/// A side for each axis.
pub type Sides = [Side; AXES];

/// No tile is so long that it would gain from a slower [pace](Coord::pace).
const SLOWEST_PACE: f64 = 0.125;
/// Beyond any coordinate.
const FAR: f64 = 1e10;
/// Beyond the side of any image, and of any table.
const VAST: f64 = 1e7;

/// `Σ slope × axis + low..=high`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coord {
    pub slopes: [f64; AXES],
    pub low: f64,
    pub high: f64,
    /// All that it depends on.
    pub moves: AxisSet,
    /// What it follows in no regular way, such as through data.
    pub wild: AxisSet,
    /// The axes that it divides by a power of two, so that it stands still for some of their steps.
    pub halved: AxisSet,
    pub is_clamped: bool,
    /// Whether it is regular inside an image, and may be anywhere at its edges.
    pub is_wrapped: bool,
    /// Whether it is irregular, and other arguments could spread its points far wider.
    pub is_scaled: bool,
    /// The same, for one that mixes axes or divides by one. A strip's box may then be the whole image's.
    pub is_warped: bool,
    /// Whether other arguments could make its slopes or its width quite different.
    pub is_elastic: bool,
    /// The ranges that it follows, and whose lengths only a call decides.
    pub loose: AxisSet,
    /// Stands for an offset that an argument could make as large as it likes. Two coordinates may be
    /// any distance apart unless they have the same.
    pub shift: f64,
    /// Tells irregular coordinates apart.
    pub tag: u64,
}

pub fn members(set: AxisSet) -> impl Iterator<Item = usize> {
    let mut left = set & (FOLD - 1);
    std::iter::from_fn(move || {
        let axis = (left != 0).then(|| left.trailing_zeros() as usize);
        left &= left.wrapping_sub(1);
        axis
    })
}

/// The same axes of a stage that is inlined at the point `at`.
pub fn axes_at(set: AxisSet, at: &[Coord]) -> AxisSet {
    members(set).fold(set & FOLD, |all, axis| all | at[axis].moves)
}

pub fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(23) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Coord {
    pub fn between(low: f64, high: f64) -> Coord {
        Coord {
            low,
            high,
            ..Coord::default()
        }
    }

    pub fn along(axis: usize) -> Coord {
        let mut coord = Coord::default();
        (coord.slopes[axis], coord.moves) = (1.0, 1 << axis);
        coord
    }

    pub fn add(&mut self, other: &Coord, factor: f64) {
        for axis in members(other.moves) {
            self.slopes[axis] += factor * other.slopes[axis];
        }
        let (a, b) = (factor * other.low, factor * other.high);
        self.low += a.min(b);
        self.high += a.max(b);
        self.moves |= other.moves;
        self.wild |= other.wild;
        self.halved |= other.halved;
        self.is_clamped |= other.is_clamped;
        self.is_wrapped |= other.is_wrapped;
        self.is_scaled |= other.is_scaled;
        self.is_warped |= other.is_warped;
        self.is_elastic |= other.is_elastic;
        self.loose |= other.loose;
        self.shift += factor * other.shift;
        self.tag = self.tag.wrapping_add(other.tag);
    }

    /// The same coordinate of a stage that is inlined at the point `at`.
    pub fn at(&self, at: &[Coord]) -> Coord {
        let mut result = Coord {
            slopes: [0.0; AXES],
            moves: self.moves & FOLD,
            wild: self.wild & FOLD,
            halved: axes_at(self.halved, at),
            ..*self
        };
        for dim in members(self.moves) {
            result.add(&at[dim], self.slopes[dim]);
            if self.wild & (1 << dim) != 0 {
                result.wild |= at[dim].moves;
                result.tag = mix(result.tag, at[dim].key());
            }
        }
        result
    }

    pub fn over(&self, sides: &Sides) -> Side {
        let mut side = if self.is_wrapped {
            (-FAR, FAR)
        } else {
            (self.low, self.high)
        };
        for axis in members(self.moves) {
            let slope = self.slopes[axis];
            let (a, b) = (slope * sides[axis].0, slope * sides[axis].1);
            side = (side.0 + a.min(b), side.1 + a.max(b));
        }
        side
    }

    /// Equal for coordinates that differ only by a constant.
    pub fn direction(&self) -> u64 {
        members(self.moves).fold(u64::from(self.moves), |hash, axis| {
            mix(hash, self.slopes[axis].to_bits())
        })
    }

    pub fn key(&self) -> u64 {
        let ends = mix((self.low + 0.0).to_bits(), (self.high + 0.0).to_bits());
        mix(mix(self.direction(), self.tag), ends)
    }

    /// Whether it moves at all with the axis.
    pub fn moves_with(&self, axis: usize) -> bool {
        self.moves & (1 << axis) != 0
    }

    /// The share of an axis's steps at which it moves.
    pub fn pace(&self, axis: usize) -> f64 {
        match self.halved & !self.wild & (1 << axis) {
            0 => 1.0,
            _ => self.slopes[axis].abs().clamp(SLOWEST_PACE, 0.5),
        }
    }

    /// Whether it moves one point for each step of the axis.
    pub fn follows(&self, axis: usize) -> bool {
        self.wild & (1 << axis) == 0 && self.slopes[axis].abs() == 1.0
    }
}

/// Turns the coordinates of one definition into numbers.
pub struct Reader<'a> {
    pub sizes: &'a mut Sizes,
    /// The loops' variables that are in scope.
    pub vars: Vec<(Var, Coord)>,
    /// Where each axis runs.
    pub sides: Sides,
    /// How many more times it may ask for an interval.
    pub probes: &'a mut u32,
}

impl Reader<'_> {
    /// `is_input` says that only the usual case matters, since no region will be computed from it.
    pub fn coord(&mut self, expr: Expr, is_input: bool) -> Coord {
        let linear = Linear::of(self.sizes.with_known(expr));
        let mut sum = Coord::between(linear.constant as f64, linear.constant as f64);
        for &(term, factor) in &linear.terms {
            let regular = self.regular(term, is_input);
            sum.add(&regular.unwrap_or_else(|| self.probe(term)), factor as f64);
        }
        sum
    }

    /// The middle of a coordinate's values when each axis is at its own middle.
    pub fn middle(&self, coord: &Coord) -> f64 {
        let (low, high) = coord.over(&self.middles());
        (low + high) / 2.0
    }

    fn middles(&self) -> Sides {
        self.sides.map(|(low, high)| {
            let middle = ((low + high) / 2.0).floor();
            (middle, middle)
        })
    }

    fn regular(&mut self, term: Expr, is_input: bool) -> Option<Coord> {
        // Data may move a clamped coordinate as a whole, and leave neighbours side by side.
        let is_edge = matches!(
            term.kind(),
            Kind::Binary(BinOp::Min | BinOp::Max, ..) | Kind::Select(..)
        );
        if term.has_reads() && !is_edge || term.has_folds() || term.tree_size() > 400 {
            return None;
        }
        if let Some((_, coord)) = self.vars.iter().rfind(|it| term.as_var() == Some(it.0)) {
            return Some(*coord);
        }
        if !term.has_reads() && !self.vars.iter().any(|it| term.uses(it.0)) {
            let value = self.sizes.number(term)?;
            let is_far = self.sizes.has_no_limit(term);
            return Some(Coord {
                is_elastic: true,
                shift: f64::from(u8::from(is_far)) * f64::from(term.fingerprint() as u16 | 1),
                ..Coord::between(value, value)
            });
        }
        let coord = match *term.kind() {
            Kind::Binary(BinOp::Div | BinOp::DivEuclid, a, b) => {
                let divisor = b.as_i64().filter(|&b| b > 0)? as f64;
                let mut quotient = Coord::between(1.0 / divisor - 1.0, 0.0);
                quotient.add(&self.coord(a, is_input), 1.0 / divisor);
                if divisor > 1.0 && divisor.log2().fract() == 0.0 {
                    quotient.halved |= quotient.moves & !INNER_LOOPS;
                }
                quotient
            }
            Kind::Binary(BinOp::Min | BinOp::Max, a, b) => {
                let (a, b) = (self.coord(a, is_input), self.coord(b, is_input));
                let (free, limit) = if a.moves == 0 { (b, a) } else { (a, b) };
                (limit.moves == 0 && free.moves != 0).then_some(Coord {
                    is_clamped: true,
                    shift: 0.0,
                    ..free
                })?
            }
            Kind::Select(condition, usual, _)
                if matches!(condition.kind(), Kind::Unary(UnOp::Likely, _)) =>
            {
                Coord {
                    is_clamped: true,
                    is_wrapped: !is_input,
                    shift: 0.0,
                    ..self.coord(usual, is_input)
                }
            }
            _ => return None,
        };
        (coord.wild == 0 || is_edge && coord.moves & !coord.wild & !INNER_LOOPS != 0)
            .then_some(coord)
    }

    /// Measures an irregular term, by its intervals at the middle of the region and beside it.
    fn probe(&mut self, term: Expr) -> Coord {
        let middles = self.middles();
        let used = self.vars.iter().filter(|it| term.uses(it.0));
        let used: Vec<_> = used.map(|it| (it.0, it.1, it.1.over(&middles))).collect();
        let mut is_scaled = false;
        let mut measure = |widened: Option<(Var, f64)>| {
            *self.probes = self.probes.checked_sub(1)?;
            let scope = used.iter().map(|&(var, _, (low, high))| {
                let more = widened.filter(|it| it.0 == var).map_or(0.0, |it| it.1);
                let ends = [low, high + more].map(|end| Expr::index(end.clamp(-1e9, 1e9) as i64));
                (var, Interval::new(ends[0], ends[1]))
            });
            let found = self.sizes.bounds.of(term, &Vec::from_iter(scope)).ok()?;
            is_scaled |= self.sizes.may_grow(found.min) || self.sizes.may_grow(found.max);
            Some((self.sizes.number(found.min)?, self.sizes.number(found.max)?))
        };
        let mut result = Coord::between(-FAR, FAR);
        if let Some((low, high)) = measure(None) {
            result = Coord::between(low, high);
            for (var, coord, near) in used.iter().filter(|it| it.1.moves & !FOLD != 0) {
                let (first, last) = coord.over(&self.sides);
                let step = ((last - first) / 4.0).ceil().max(1.0);
                let (wider_low, wider_high) = measure(Some((*var, step))).unwrap_or((-FAR, FAR));
                let (down, up) = (wider_low - low, wider_high - high);
                if down != 0.0 && up != 0.0 {
                    result.add(&Coord::between(down, up), 1.0);
                    continue;
                }
                let mut offset = *coord;
                offset.low = coord.low - near.0;
                offset.high = offset.low;
                result.add(&offset, (down + up) / step);
            }
        }
        result.tag = term.fingerprint();
        for (_, coord, _) in &used {
            result.moves |= coord.moves;
            result.tag = mix(result.tag, coord.key());
        }
        result.wild = result.moves;
        result.is_scaled = is_scaled;
        result.is_warped = self.is_warp(term, &result);
        result.is_elastic = true;
        result
    }

    /// Whether a term mixes axes or divides by one, and grows without limit as they or the arguments do.
    fn is_warp(&mut self, term: Expr, coord: &Coord) -> bool {
        let varies = |expr: Expr| self.vars.iter().any(|it| expr.uses(it.0));
        let divides = term.contains(&mut |node| matches!(*node.kind(), Kind::Binary(BinOp::Div | BinOp::DivEuclid, _, by) if varies(by)));
        if !divides && (coord.moves & !INNER_LOOPS).count_ones() < 2 {
            return false;
        } else if coord.is_scaled && !term.has_reads() {
            return true;
        }
        let everywhere = Interval::new(Expr::index(-VAST as i64), Expr::index(VAST as i64));
        let used = self
            .vars
            .iter()
            .filter(|it| it.0.ty().scalar == Scalar::Index && term.uses(it.0));
        let scope = Vec::from_iter(used.map(|it| (it.0, everywhere)));
        let found = self.sizes.bounds.of(term, &scope).ok();
        // A clamp to an image's edges still lets a strip reach all of that image.
        let found = found.filter(|it| !self.sizes.may_grow(it.min) && !self.sizes.may_grow(it.max));
        let ends = found.and_then(|it| self.sizes.number(it.min).zip(self.sizes.number(it.max)));
        ends.is_none_or(|(low, high)| high - low > VAST / 8.0)
    }
}
