//! Where the lanes of a vector index lie, relative to each other.
//!
//! The passes that shape accesses need more than "a ramp or not". Two rows of four pixels have the
//! index `base + [0, 1, 2, 3, 0, 1, 2, 3] + stride * [0, 0, 0, 0, 1, 1, 1, 1]`. As a [`Spread`], those
//! three parts are `uniform`, `offsets` and `scaled`. As a [`Layout`], it is the two bases `base` and
//! `base + stride`, with the offsets `0..4` from each: two dense loads.

use super::shuffles::extract;
use halide_analysis::{Facts, Linear, gcd};
use halide_ir::{BinOp, Expr, Kind, Map};
use std::rc::Rc;

/// Offsets and factors stay below this, so that sums and differences of them cannot overflow.
const LARGEST: i64 = 1 << 40;

/// A vector `Index` as a sum of parts.
#[derive(Clone, Debug)]
pub(super) struct Spread {
    /// The part that every lane has. Its constant is 0.
    pub uniform: Linear,
    /// A constant for each lane.
    pub offsets: Vec<i64>,
    /// Scalars, each with a factor for each lane.
    pub scaled: Vec<(Expr, Vec<i64>)>,
    /// Vectors of which nothing is known, each with a factor.
    pub opaque: Vec<(Expr, i64)>,
}

/// A vector `Index` in which each lane is a constant away from one of a few scalars.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    pub bases: Vec<Expr>,
    pub lanes: Vec<Place>,
}

/// Where one lane of a [`Layout`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Place {
    /// The position of its base among the layout's.
    pub group: usize,
    pub offset: i64,
}

/// Takes vector indices apart, remembering the results. All its uses share one set of facts.
#[derive(Default)]
pub(super) struct Spreads {
    done: Map<Expr, Rc<Spread>>,
}

impl Spreads {
    pub fn of(&mut self, index: Expr, facts: &mut Facts) -> Rc<Spread> {
        if let Some(done) = self.done.get(&index) {
            return done.clone();
        }
        let spread = self.take_apart(index, facts).unwrap_or_else(|| Spread {
            opaque: vec![(index, 1)],
            ..Spread::zero(index.lanes())
        });
        let spread = Rc::new(spread);
        self.done.insert(index, spread.clone());
        spread
    }

    fn take_apart(&mut self, index: Expr, facts: &mut Facts) -> Option<Spread> {
        let lanes = index.lanes();
        match *index.kind() {
            _ if lanes == 1 => Spread::uniform(index, 1),
            Kind::Broadcast(scalar) => Spread::uniform(scalar, lanes),
            Kind::Ramp { base, stride } => {
                let steps = Spread {
                    offsets: (0..lanes.into()).collect(),
                    ..Spread::zero(lanes)
                };
                Spread::uniform(base, lanes)?.plus(&steps.times(stride)?, 1)
            }
            Kind::Shuffle(source, ref picks) => self.of(source, facts).picked(picks),
            Kind::Binary(op @ (BinOp::Add | BinOp::Sub), a, b) => {
                let sign = if op == BinOp::Add { 1 } else { -1 };
                Spread::clone(&self.of(a, facts)).plus(&self.of(b, facts), sign)
            }
            Kind::Binary(BinOp::Mul, a, b) => match (a.kind(), b.kind()) {
                (_, &Kind::Broadcast(factor)) => self.of(a, facts).times(factor),
                (&Kind::Broadcast(factor), _) => self.of(b, facts).times(factor),
                _ => None,
            },
            Kind::Binary(op @ (BinOp::DivEuclid | BinOp::RemEuclid), a, b) => {
                let divisor = b.as_i64().filter(|b| (1..LARGEST).contains(b))?;
                self.of(a, facts).divided(op, divisor, facts)
            }
            _ => None,
        }
    }
}

/// `a + factor * b`, if it is not too large.
fn mul_add(a: i64, factor: i64, b: i64) -> Option<i64> {
    let sum = a.checked_add(factor.checked_mul(b)?)?;
    (-LARGEST..LARGEST).contains(&sum).then_some(sum)
}

fn add_multiple(sums: &mut [i64], factor: i64, values: &[i64]) -> Option<()> {
    for (sum, &value) in sums.iter_mut().zip(values) {
        *sum = mul_add(*sum, factor, value)?;
    }
    Some(())
}

/// The difference between neighbours, if it is the same throughout.
pub(super) fn common_step(values: &[i64]) -> Option<i64> {
    let step = values.get(1).map_or(1, |second| second - values[0]);
    let regular = values.windows(2).all(|pair| pair[1] - pair[0] == step);
    regular.then_some(step)
}

impl Spread {
    fn zero(lanes: u32) -> Spread {
        Spread {
            uniform: Linear::default(),
            offsets: vec![0; lanes as usize],
            scaled: Vec::new(),
            opaque: Vec::new(),
        }
    }

    pub fn uniform(scalar: Expr, lanes: u32) -> Option<Spread> {
        let mut uniform = Linear::of(scalar);
        let offset = mul_add(0, 1, std::mem::take(&mut uniform.constant))?;
        let small = |term: &(Expr, i64)| term.1.abs() < LARGEST;
        uniform.terms.iter().all(small).then(|| Spread {
            uniform,
            offsets: vec![offset; lanes as usize],
            ..Spread::zero(0)
        })
    }

    fn lanes(&self) -> u32 {
        self.offsets.len() as u32
    }

    /// Whether the lanes differ from each other by constants.
    pub fn is_rigid(&self) -> bool {
        self.scaled.is_empty() && self.opaque.is_empty()
    }

    pub fn constant_stride(&self) -> Option<i64> {
        common_step(&self.offsets).filter(|_| self.is_rigid())
    }

    /// `self + factor * other`.
    pub fn plus(mut self, other: &Spread, factor: i64) -> Option<Spread> {
        self.uniform = self.uniform.plus(&other.uniform, factor)?;
        if self
            .uniform
            .terms
            .iter()
            .any(|term| term.1.abs() >= LARGEST)
        {
            return None;
        }
        add_multiple(&mut self.offsets, factor, &other.offsets)?;
        for (scalar, factors) in &other.scaled {
            self.add_scaled(*scalar, factor, factors)?;
        }
        for &(vector, own) in &other.opaque {
            match self.opaque.iter_mut().find(|known| known.0 == vector) {
                Some(known) => known.1 = mul_add(known.1, factor, own)?,
                None => self.opaque.push((vector, mul_add(0, factor, own)?)),
            }
        }
        Some(self)
    }

    fn add_scaled(&mut self, scalar: Expr, factor: i64, factors: &[i64]) -> Option<()> {
        if let Some(constant) = scalar.as_i64() {
            return add_multiple(&mut self.offsets, constant.checked_mul(factor)?, factors);
        }
        let known = self.scaled.iter().position(|known| known.0 == scalar);
        let place = known.unwrap_or_else(|| {
            self.scaled.push((scalar, vec![0; factors.len()]));
            self.scaled.len() - 1
        });
        add_multiple(&mut self.scaled[place].1, factor, factors)
    }

    fn times(&self, factor: Expr) -> Option<Spread> {
        if let Some(constant) = factor.as_i64() {
            return Spread::zero(self.lanes()).plus(self, constant);
        }
        if !self.opaque.is_empty() {
            return None;
        }
        let mut product = match self.uniform.terms.is_empty() {
            true => Spread::zero(self.lanes()),
            false => Spread::uniform(self.uniform.to_expr() * factor, self.lanes())?,
        };
        product.add_scaled(factor, 1, &self.offsets)?;
        for (scalar, factors) in &self.scaled {
            product.add_scaled(*scalar * factor, 1, factors)?;
        }
        Some(product)
    }

    fn picked(&self, picks: &[u32]) -> Option<Spread> {
        let pick = |values: &[i64]| picks.iter().map(|&lane| values[lane as usize]).collect();
        let scaled = self.scaled.iter();
        let mut result = Spread {
            uniform: self.uniform.clone(),
            offsets: pick(&self.offsets),
            scaled: scaled
                .map(|(scalar, factors)| (*scalar, pick(factors)))
                .collect(),
            opaque: Vec::new(),
        };
        for &(vector, factor) in &self.opaque {
            // Many short runs at a clamp are better loaded as a whole, under a mask.
            let clamps = matches!(vector.kind(), Kind::Binary(BinOp::Min | BinOp::Max, ..));
            let short_runs = vector.lanes() >= 8 && picks.len() < 8 * vector.lanes() as usize;
            if clamps && short_runs && !vector.touches_memory() {
                result.opaque.push((vector.shuffle(picks.to_vec()), factor));
                continue;
            }
            for lane in 0..vector.lanes() {
                let uses: Vec<i64> = picks.iter().map(|&pick| (pick == lane).into()).collect();
                result.add_scaled(extract(vector, lane), factor, &uses)?;
            }
        }
        Some(result)
    }

    /// The quotient or remainder by a constant, as in an upsampling. `(x + [0, 1, 2, 3]) / 2` is
    /// `x / 2 + [0, 1]` in lanes 0 and 2, and `(x + 1) / 2 + [0, 1]` in lanes 1 and 3. If `x` is
    /// known to be even, the two classes are one: `x / 2 + [0, 0, 1, 1]`.
    fn divided(&self, op: BinOp, divisor: i64, facts: &mut Facts) -> Option<Spread> {
        if !self.is_rigid() {
            return None;
        }
        let uniform = self.uniform.to_expr();
        let congruence = facts.congruence(uniform);
        let known = gcd(congruence.modulus, divisor);
        let (remainder, classes) = (congruence.remainder.rem_euclid(known), divisor / known);
        let mut result = Spread::zero(self.lanes());
        let offsets = self.offsets.iter().map(|offset| offset + remainder);
        if op == BinOp::RemEuclid {
            result.offsets = offsets.map(|offset| offset.rem_euclid(divisor)).collect();
            return (classes == 1).then_some(result);
        }
        let steps: Vec<i64> = offsets.map(|offset| offset.div_euclid(known)).collect();
        result.offsets = steps.iter().map(|step| step.div_euclid(classes)).collect();
        let mut seen = Vec::new();
        for class in steps.iter().map(|step| step.rem_euclid(classes)) {
            if seen.contains(&class) {
                continue;
            }
            seen.push(class);
            let quotient = facts.simplify((uniform + class * known).div_euclid(divisor));
            let member = |step: &i64| i64::from(step.rem_euclid(classes) == class);
            let members: Vec<i64> = steps.iter().map(member).collect();
            if members.contains(&0) {
                result.add_scaled(quotient, 1, &members)?;
            } else {
                result = result.plus(&Spread::uniform(quotient, self.lanes())?, 1)?;
            }
        }
        Some(result)
    }

    /// The value of one lane.
    pub fn lane(&self, lane: usize) -> Linear {
        let scaled = self
            .scaled
            .iter()
            .map(|(scalar, factors)| (*scalar, factors[lane]));
        let extracted = |&(vector, factor): &(Expr, i64)| (extract(vector, lane as u32), factor);
        let mut sum = self.uniform.clone();
        sum.constant = self.offsets[lane];
        for (scalar, factor) in scaled.chain(self.opaque.iter().map(extracted)) {
            sum.add_term(scalar, factor).expect("small factors");
        }
        sum
    }

    /// The index as a `Ramp`, if it is one.
    pub fn as_ramp(&self) -> Option<Expr> {
        let mut stride = Linear::number(common_step(&self.offsets)?);
        for (scalar, factors) in &self.scaled {
            stride.add_term(*scalar, common_step(factors)?)?;
        }
        let ramp = || Expr::ramp(self.lane(0).to_expr(), stride.to_expr(), self.lanes());
        self.opaque.is_empty().then(ramp)
    }

    pub fn layout(&self) -> Option<Layout> {
        if !self.opaque.is_empty() {
            return None;
        }
        // The first lane of each group of lanes that have the same factors.
        let mut leaders: Vec<usize> = Vec::new();
        let mut bases = Vec::new();
        let mut lanes = Vec::with_capacity(self.offsets.len());
        for (lane, &offset) in self.offsets.iter().enumerate() {
            let alike = |&leader: &usize| {
                self.scaled
                    .iter()
                    .all(|(_, factors)| factors[leader] == factors[lane])
            };
            let group = leaders.iter().position(alike).unwrap_or_else(|| {
                let mut base = self.lane(lane);
                base.constant = 0;
                leaders.push(lane);
                bases.push(base.to_expr());
                bases.len() - 1
            });
            lanes.push(Place { group, offset });
        }
        Some(Layout { bases, lanes })
    }
}

impl Layout {
    /// The distinct offsets from one base, in rising order.
    pub fn offsets(&self, group: usize) -> Vec<i64> {
        let members = self.lanes.iter().filter(|lane| lane.group == group);
        let mut offsets: Vec<i64> = members.map(|lane| lane.offset).collect();
        offsets.sort_unstable();
        offsets.dedup();
        offsets
    }

    /// Whether no two lanes can be at the same place.
    pub fn is_distinct(&self) -> bool {
        self.bases.len() == 1 && self.offsets(0).len() == self.lanes.len()
    }
}
