//! Boundary conditions, which are ordinary stages.

use super::functions::Call;
use super::value::{Range, Value};
use super::{Context, Evaluator, Flow, unexpected};
use halide_analysis::Linear;
use halide_ir::{Expr, Scalar, Source, StageId};
use halide_manifest::diagnostic::Span;
use halide_manifest::refuse;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edge {
    Repeat,
    Tile,
    Mirror,
    MirrorInterior,
    Constant,
}

/// The least and greatest coordinate of a dimension that has edges.
type Side = Option<(Expr, Expr)>;

#[derive(Clone)]
pub struct Boundary {
    pub source: Source,
    edge: Edge,
    pub sides: Vec<Side>,
    pub exterior: Option<Value>,
}

impl Boundary {
    /// Whether the two differ only in their sources.
    pub fn is_like(&self, other: &Boundary) -> bool {
        let exterior = |it: &Boundary| it.exterior.as_ref().map(Value::leaves);
        let is_same =
            |a: Expr, b: Expr| Linear::difference(a, b).and_then(|it| it.as_constant()) == Some(0);
        let mut sides = self.sides.iter().zip(&other.sides);
        (self.edge, exterior(self)) == (other.edge, exterior(other))
            && sides.all(|sides| match sides {
                (Some(a), Some(b)) => is_same(a.0, b.0) && is_same(a.1, b.1),
                (a, b) => a == b,
            })
    }

    /// Whether a point is inside the edges.
    pub fn contains(&self, point: &[Expr]) -> Expr {
        let along = point.iter().zip(&self.sides);
        Expr::all(along.filter_map(|(&x, side)| Some(is_inside(x, (*side)?))))
    }

    /// The least and greatest coordinate of the source that is read, in each dimension that has edges.
    /// Between crossed edges, a clamp gives the lower.
    pub fn corners(&self) -> Vec<(Expr, Expr)> {
        let read = |&(low, high): &(Expr, Expr)| match self.edge {
            Edge::Constant => (low, high),
            _ => (low, high.max(low)),
        };
        self.sides.iter().flatten().map(read).collect()
    }

    /// The same condition, on another source.
    pub fn on(&self, source: Source) -> Boundary {
        Boundary {
            source,
            ..self.clone()
        }
    }
}

impl Edge {
    pub fn named(method: &str) -> Option<Edge> {
        Some(match method.strip_suffix("_in").unwrap_or(method) {
            "repeat_edge" => Edge::Repeat,
            "repeat_image" => Edge::Tile,
            "mirror_image" => Edge::Mirror,
            "mirror_interior" => Edge::MirrorInterior,
            "constant_exterior" => Edge::Constant,
            _ => return None,
        })
    }

    /// Where a read at `x` goes.
    fn coordinate(self, x: Expr, (low, high): (Expr, Expr)) -> Expr {
        let (offset, last) = (x - low, high - low);
        let reflected = |period: Expr, turn: Expr| {
            offset
                .rem_euclid(period)
                .min(turn - offset.rem_euclid(period))
        };
        let folded = match self {
            Edge::Constant => return x,
            Edge::Repeat => return x.clamp(low, high),
            Edge::Tile => offset.rem_euclid(last + 1),
            Edge::Mirror => reflected(last * 2 + 2, last * 2 + 1),
            Edge::MirrorInterior => reflected(last * 2, last * 2),
        };
        is_inside(x, (low, high))
            .likely()
            .select(x, low + folded)
            .clamp(low, high)
    }
}

fn is_inside(x: Expr, (low, high): (Expr, Expr)) -> Expr {
    low.le(x) & x.le(high)
}

impl Evaluator<'_> {
    pub(super) fn boundary(&mut self, call: &Call, receiver: &Value) -> Flow<Value> {
        let span = call.span;
        if self.context == Context::BuildTime {
            refuse!(
                span,
                "a schedule cannot define a stage: name it with `let` above the schedule"
            );
        }
        let (&Value::Stage(source, _), Some(edge)) = (receiver, Edge::named(call.name)) else {
            refuse!(
                span,
                "this closure is a function, and only a stage or an input takes a boundary condition: define it outside other stages"
            );
        };
        let is_region = |value: &&Value| {
            matches!(
                value
                    .parts()
                    .and_then(|parts| parts.first())
                    .unwrap_or(value),
                Value::Range(_)
            )
        };
        let sides: Vec<Side> = match call.arguments.iter().find(is_region) {
            Some(region) => self.sides(span, region, self.dimensions(source))?,
            None if call.name.ends_with("_in") => {
                return unexpected(span, "a range for each dimension, as in `(0..w, 0..h, ..)`");
            }
            None => self
                .region(call, receiver)?
                .iter()
                .map(|side| Some((side.min.expr(), side.max())))
                .collect(),
        };
        let exterior = call.arguments.iter().find(|argument| !is_region(argument));
        let ends = sides.iter().flatten().flat_map(|&(low, high)| [low, high]);
        let is_uniform = |leaf: Expr| {
            leaf.has_folds() && self.context == Context::Stages
                || leaf
                    .vars()
                    .iter()
                    .all(|var| self.algebra.arguments.contains(var))
        };
        if !ends
            .into_iter()
            .all(|end| self.algebra.is_of_arguments(end))
            || !exterior
                .iter()
                .flat_map(|value| value.leaves())
                .all(is_uniform)
        {
            refuse!(
                span,
                "a boundary condition is the same everywhere: make its edges and its value from arguments and constants"
            );
        }
        let name = format!("{}_{}", self.pipeline.name_of(source), call.name);
        let span = halide_manifest::span::join(call.syntax.receiver.span, span);
        let boundary = Boundary {
            source,
            edge,
            sides,
            exterior: exterior.cloned(),
        };
        let stage = self.with_boundary(span, &name, boundary)?;
        Ok(Value::Stage(Source::Stage(stage), None))
    }

    pub(super) fn with_boundary(
        &mut self,
        span: Span,
        name: &str,
        boundary: Boundary,
    ) -> Flow<StageId> {
        let vars = Self::plain_vars(boundary.sides.len());
        self.is_boundary = true;
        let defined = self.define(span, name, vars, &mut |this, vars| {
            let point = Vec::from_iter(vars.iter().map(|var| var.expr()));
            let along = point.iter().zip(&boundary.sides);
            let coords =
                along.map(|(&x, side)| side.map_or(x, |side| boundary.edge.coordinate(x, side)));
            let exterior = boundary.exterior.as_ref();
            let exterior = exterior.map(|value| (boundary.contains(&point), value));
            this.exterior(span, boundary.source, coords.collect(), exterior)
        });
        self.is_boundary = false;
        defined?;
        let stage = self.pipeline.stages.len() - 1;
        self.sources.stages[stage].boundary = Some(boundary);
        Ok(StageId(stage))
    }

    /// The boundary condition that a stage is, if it is nothing more.
    pub(super) fn boundary_of(&self, source: Source) -> Option<Boundary> {
        match source {
            Source::Stage(id) if self.pipeline.stage(id).updates.is_empty() => {
                self.sources.stages[id.0].boundary.clone()
            }
            _ => None,
        }
    }

    fn exterior(
        &mut self,
        span: Span,
        source: Source,
        coords: Vec<Expr>,
        exterior: Option<(Expr, &Value)>,
    ) -> Flow<Value> {
        let (inside, value) = exterior.unwrap_or((Expr::bool(true), &Value::Unset));
        let inside = if inside.is_true() {
            inside
        } else {
            inside.likely()
        };
        self.branch(span, inside, &mut |this, holds| match holds {
            true => this.read(span, source, coords.clone()),
            false => Ok(value.clone()),
        })
    }

    pub(super) fn sides(
        &mut self,
        span: Span,
        region: &Value,
        dimensions: usize,
    ) -> Flow<Vec<Side>> {
        let ranges = region
            .parts()
            .map_or(std::slice::from_ref(region), |parts| parts);
        if ranges.len() != dimensions {
            refuse!(
                span,
                "give one range for each dimension, {dimensions} in all: `..` leaves a dimension as it is"
            );
        }
        let side = |range: &Value| match *range {
            Value::Range(Range {
                start: None,
                end: None,
                ..
            }) => Ok(None),
            Value::Range(
                range @ Range {
                    start: Some(start),
                    end: Some(_),
                    ..
                },
            ) if start.scalar() == Scalar::I32 => {
                let (start, end) = self.ends(span, range)?;
                Ok(Some((start, self.algebra.tidy(end - 1))))
            }
            _ => unexpected(span, "ranges of `i32` with both ends or neither"),
        };
        ranges.iter().map(side).collect()
    }
}
