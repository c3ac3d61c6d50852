//! Random updates: reductions, scans, scatters and overwrites.

use super::algorithm::Algorithm;
use super::expression::{Scope, plus};
use super::model::{Definition, Element, Freedom, Loop};

/// An update's loops, and the point that it assigns.
struct Nest {
    stage: usize,
    headers: Vec<String>,
    loops: Vec<Loop>,
    site: Vec<String>,
    /// The dimensions that are not `domain()` ones.
    swept: Vec<usize>,
    scope: Scope,
    /// Whether it is to carry a variable, so that its ranges must not be unrolled.
    carries: bool,
}

impl Algorithm<'_> {
    /// Adds an update that reads each of `wanted`. One that is in place keeps to its buffer.
    pub fn update(&mut self, stage: usize, wanted: &[usize], is_in_place: bool) {
        let mut nest = self.nest(stage, is_in_place);
        let is_range = |each: &&Loop| each.freedom != Freedom::Independent;
        let (ranges, count) = (
            nest.loops.iter().filter(is_range).count(),
            nest.headers.len(),
        );
        let scan = (nest.carries && ranges > 0).then(|| {
            let mut point = self.nodes[stage].dims.clone();
            nest.swept
                .iter()
                .for_each(|&dim| point[dim] = "n".to_owned());
            let outer = &mut Scope::over(&point);
            self.scan(stage, (count - ranges, count), outer, &mut nest.scope)
        });
        let (mut body, mut freedom) = self.assignment(&mut nest, wanted, is_in_place);
        if scan.is_some() {
            freedom = Freedom::Ordered;
        }
        if self.dice.chance(20) {
            body = format!("if {} {{ {body} }}", self.condition(0, &mut nest.scope));
        }
        if !nest.headers.is_empty() && self.dice.chance(8) {
            if let (Some(&dim), false) = (nest.swept.first(), is_in_place) {
                nest.site[dim] = plus(&nest.site[dim], self.dice.int(0..=2));
            }
            body = format!("{body} {}", self.assignment(&mut nest, &[], is_in_place).0);
            freedom = Freedom::Ordered;
        }
        for each in nest
            .loops
            .iter_mut()
            .filter(|each| each.freedom != Freedom::Independent)
        {
            each.freedom = freedom;
        }
        let wrap = |body, header| format!("{header} {{ {body} }}");
        self.lines.push(match scan {
            Some(scan) => scan.around(&nest.headers, &body),
            None => nest.headers.iter().rev().fold(body, wrap),
        });
        let definition = Definition {
            loops: nest.loops,
            reads: nest.scope.reads,
        };
        self.nodes[stage].definitions.push(definition);
    }

    fn nest(&mut self, stage: usize, is_in_place: bool) -> Nest {
        let (name, dims) = (
            self.nodes[stage].name.clone(),
            self.nodes[stage].dims.clone(),
        );
        let chance = self.dice.pick(&[0, 0, 50, 50, 100]);
        let swept: Vec<usize> = (0..dims.len())
            .filter(|_| self.dice.chance(chance))
            .collect();
        let domain = (0..dims.len()).rev().filter(|dim| !swept.contains(dim));
        let loops: Vec<_> = domain.map(|dim| Loop::over(dim, &dims[dim])).collect();
        let mut headers = Vec::new();
        if !loops.is_empty() {
            let mut pattern = dims.clone();
            swept.iter().for_each(|&dim| pattern[dim] = "_".to_owned());
            headers.push(format!("for {} in {name}.domain()", tuple(&pattern)));
        }
        // Until a range sweeps it, such a dimension has an argument for its coordinate.
        let mut site = dims;
        swept.iter().for_each(|&dim| site[dim] = "n".to_owned());
        let mut nest = Nest {
            stage,
            headers,
            loops,
            scope: Scope::over(&site),
            site,
            swept,
            carries: !self.is_smooth && self.dice.chance(20),
        };

        for dim in nest.swept.clone().into_iter().rev() {
            if is_in_place || self.dice.chance(80) {
                let range = if is_in_place {
                    (format!("{name}.range({dim})"), None)
                } else {
                    self.long_range(dim, &mut nest)
                };
                let var = self.open(&mut nest, range);
                (nest.site[dim], nest.scope.coordinates[dim]) = (var.clone(), var);
            }
        }
        for _ in 0..if nest.swept.is_empty() {
            self.dice.pick(&[0, 1, 1, 1, 2])
        } else {
            self.dice.pick(&[0, 0, 0, 1])
        } {
            let dim = self.dice.below(2);
            let is_long =
                nest.scope.offsets.is_empty() && nest.swept.is_empty() && self.dice.chance(40);
            let range = if is_long {
                self.long_range(dim, &mut nest)
            } else {
                self.short_range(&mut nest.scope)
            };
            let var = self.open(&mut nest, range);
            nest.scope.offsets.push((var, dim));
        }
        for dim in nest.swept.clone().into_iter().filter(|_| !is_in_place) {
            let (var, offset) = (nest.site[dim].clone(), self.dice.int(-1..=1));
            nest.site[dim] = match self.dice.below(12) {
                0..=3 => self.small_datum(&mut nest.scope),
                4 => plus(&format!("(2 * {var})"), offset),
                5 => format!("({var} {})", self.dice.pick(&[">> 1", "% 3", "& 1"])),
                6 => format!("(7 - {var})"),
                _ => plus(&var, offset),
            };
        }
        nest
    }

    fn long_range(&mut self, dim: usize, nest: &mut Nest) -> (String, Option<i64>) {
        let (start, extent) = (self.dice.int(-1..=2), self.dice.pick(&[4, 6, 8, 9, 13, 16]));
        let input = self
            .dice
            .pick_any(self.measured.iter().map(|&input| &self.nodes[input]));
        let outer = nest
            .loops
            .last()
            .filter(|each| each.freedom != Freedom::Independent);
        match (self.dice.below(10), input, outer) {
            (0..=2, Some(input), _) => (
                format!("{}.range({})", input.name, dim % input.dims.len()),
                None,
            ),
            (3, _, Some(outer)) => (format!("{start}..{}", outer.name), None),
            (4, ..) => (format!("{start}..3 * n"), None),
            (5, ..) => self.short_range(&mut nest.scope),
            _ => (format!("{start}..{}", start + extent), Some(extent)),
        }
    }

    /// Adds a loop over a range, and returns its variable.
    fn open(&mut self, nest: &mut Nest, (range, extent): (String, Option<i64>)) -> String {
        let ranges = nest
            .loops
            .iter()
            .filter(|each| each.freedom != Freedom::Independent);
        let var = ["r", "s", "p", "q"][ranges.count()];
        let (range, extent) = match extent {
            Some(_) if nest.carries => (format!("{range} + n"), None),
            _ => (range, extent),
        };
        let range = if self.dice.chance(20) {
            format!("({range}).rev()")
        } else {
            range
        };
        nest.headers.push(format!("for {var} in {range}"));
        nest.loops.push(Loop::new(var, Freedom::Ordered, extent));
        var.to_owned()
    }

    /// A statement, and what it lets a schedule do with the ranges.
    fn assignment(
        &mut self,
        nest: &mut Nest,
        wanted: &[usize],
        is_in_place: bool,
    ) -> (String, Freedom) {
        let (name, element) = (
            self.nodes[nest.stage].name.clone(),
            self.nodes[nest.stage].element,
        );
        let (target, old) = (
            format!("{name}[{}]", tuple(&nest.site)),
            format!("{name}({})", nest.site.join(", ")),
        );
        let scalar = match element {
            Element::Scalar(scalar) => scalar,
            Element::Pair(first, second) => {
                let (a, b) = (
                    self.value(first, 0, &mut nest.scope),
                    self.sum_of(second, wanted, &mut nest.scope),
                );
                return match self.dice.below(3) {
                    0 => (
                        format!("if {b} > {old}.1 {{ {target} = ({a}, {b}); }}"),
                        Freedom::Reduction,
                    ),
                    1 => (
                        format!("{target} = ({old}.0.max({a}), {old}.1 + {b});"),
                        Freedom::Reduction,
                    ),
                    _ => (
                        format!(
                            "{target} = ({old}.1 as {first} + {a}, {b} - {old}.0 as {second});"
                        ),
                        Freedom::Ordered,
                    ),
                };
            }
            Element::Array(scalar, count) => {
                let mut parts: Vec<_> = (1..count).map(|place| format!("{old}[{place}]")).collect();
                parts.push(format!(
                    "{old}[0] + {}",
                    self.sum_of(scalar, wanted, &mut nest.scope)
                ));
                return (
                    format!("{target} = [{}];", parts.join(", ")),
                    Freedom::Ordered,
                );
            }
        };
        let new = self.sum_of(scalar, wanted, &mut nest.scope);
        let exact = if scalar.is_float() && !self.is_smooth {
            Freedom::Ordered
        } else {
            Freedom::Reduction
        };
        match (self.dice.below(14), self.dice.pick_any(&nest.swept)) {
            (0..=3, Some(&dim)) => {
                let mut neighbour = nest.site.clone();
                neighbour[dim] = plus(&neighbour[dim], self.dice.pick(&[-1, -1, -1, 1, -2, -8]));
                if is_in_place {
                    neighbour[dim] = format!(
                        "{}.max({name}.min({dim})).min({})",
                        neighbour[dim], nest.site[dim]
                    );
                }
                let neighbour = self.read_at(nest.stage, &neighbour, scalar);
                (format!("{target} = {neighbour} + {new};"), Freedom::Ordered)
            }
            (4, _) => (format!("{target} = {new};"), Freedom::Ordered),
            (5, _) => (
                format!("{target} = {old} * {} + {new};", self.literal(scalar)),
                Freedom::Ordered,
            ),
            (6, _) => (
                format!(
                    "{target} = {old}.{}({new});",
                    self.dice.pick(&["min", "max"])
                ),
                exact,
            ),
            (7, _) if scalar.is_integer() => (
                format!("{target} {}= {new};", self.dice.pick(&["^", "|", "&", "*"])),
                exact,
            ),
            (8, _) if !self.is_smooth => (format!("{target} -= {new};"), exact),
            _ => (format!("{target} += {new};"), exact),
        }
    }
}

/// A tuple, or a lone item as it is.
fn tuple(items: &[String]) -> String {
    match items {
        [only] => only.clone(),
        _ => format!("({})", items.join(", ")),
    }
}
