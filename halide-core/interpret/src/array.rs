//! Arguments whose types are known only at run time.

use super::{Stop, Value, malformed};
use halide_ir::{ParameterDimension, ParameterSpacing, Scalar, Var};

/// What a caller passes for one parameter.
#[derive(Clone, Debug, PartialEq)]
pub enum Arg {
    Scalars(Vec<Value>),
    Buffer(Array),
    /// The scalars of a returned list, item by item. A call replaces them.
    List(Scalar, Vec<Value>),
}

impl Arg {
    pub fn scalar(value: impl Into<Value>) -> Arg {
        Arg::Scalars(vec![value.into()])
    }

    pub fn array(&self) -> Option<&Array> {
        match self {
            Arg::Buffer(array) => Some(array),
            Arg::Scalars(_) | Arg::List(..) => None,
        }
    }
}

impl From<Array> for Arg {
    fn from(array: Array) -> Arg {
        Arg::Buffer(array)
    }
}

/// A buffer's contents, and the layout in which a callee finds them.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub scalar: Scalar,
    /// The scalars in each element.
    pub components: usize,
    /// The scalars from one of those to the next.
    pub component_stride: i64,
    /// The index of the min corner.
    pub first: i64,
    pub axes: Vec<Axis>,
    /// The `(min, extent)` of each dimension of the larger image that this is a part of, if any.
    pub within: Option<Vec<(i64, i64)>>,
    /// Dense whatever the strides are: components first, then dimension 0, and so on.
    pub values: Vec<Value>,
    /// False for an output that the callee must fill, and may not use before that.
    pub initialized: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub min: i64,
    pub extent: i64,
    /// In scalars.
    pub stride: i64,
}

impl Array {
    /// A dense output over a `(min, extent)` for each dimension.
    pub fn blank(scalar: Scalar, components: usize, region: &[(i64, i64)]) -> Array {
        let mut size = components as i64;
        let axis = |&(min, extent): &(i64, i64)| {
            let stride = size;
            size *= extent;
            Axis {
                min,
                extent,
                stride,
            }
        };
        let axes = region.iter().map(axis).collect();
        let values = vec![Value::default(); size as usize];
        Array {
            scalar,
            components,
            component_stride: 1,
            first: 0,
            axes,
            within: None,
            values,
            initialized: false,
        }
    }

    /// A dense input of single scalars.
    pub fn from_fn(
        scalar: Scalar,
        region: &[(i64, i64)],
        mut value: impl FnMut(&[i64]) -> Value,
    ) -> Array {
        Array::blank(scalar, 1, region).filled(|point, _| value(point))
    }

    /// This array with `value(point, component)` everywhere.
    pub fn filled(mut self, mut value: impl FnMut(&[i64], usize) -> Value) -> Array {
        let mut values = Vec::with_capacity(self.values.len());
        self.for_each_point(|point| {
            values.extend((0..self.components).map(|component| value(point, component)));
        });
        (self.values, self.initialized) = (values, true);
        self
    }

    pub fn with_strides(mut self, strides: &[i64]) -> Array {
        for (axis, &stride) in self.axes.iter_mut().zip(strides) {
            axis.stride = stride;
        }
        self
    }

    /// The `(min, extent)` of each dimension.
    pub fn region(&self) -> Vec<(i64, i64)> {
        self.axes
            .iter()
            .map(|axis| (axis.min, axis.extent))
            .collect()
    }

    /// The region that a pipeline sees.
    pub fn whole(&self) -> Vec<(i64, i64)> {
        self.within.clone().unwrap_or_else(|| self.region())
    }

    /// Whether it is empty or lies inside its whole, as a runtime guarantees of every argument.
    pub fn is_inside_whole(&self) -> bool {
        let whole = self.whole();
        let is_empty = self.axes.iter().any(|axis| axis.extent == 0);
        let is_inside = |(axis, &(min, extent)): (&Axis, &(i64, i64))| {
            min <= axis.min && axis.min + axis.extent <= min + extent
        };
        whole.len() == self.axes.len() && (is_empty || self.axes.iter().zip(&whole).all(is_inside))
    }

    /// Refuses the argument at `place` unless it [is inside its whole](Self::is_inside_whole).
    pub(crate) fn check_inside_whole(&self, place: usize) -> Result<(), Stop> {
        match self.is_inside_whole() {
            true => Ok(()),
            false => Err(malformed(format!(
                "argument {place} reaches outside its whole"
            ))),
        }
    }

    /// A dense copy of a region that is empty or inside this one, as a part of the same whole.
    pub fn part(&self, region: &[(i64, i64)]) -> Array {
        let value = |point: &[i64], component: usize| {
            self.at(point).expect("the part is inside")[component]
        };
        Array {
            within: Some(self.whole()),
            initialized: self.initialized,
            ..Array::blank(self.scalar, self.components, region).filled(value)
        }
    }

    /// The value of each variable that a parameter with these dimensions binds.
    pub fn bindings(
        &self,
        dims: &[ParameterDimension],
        spacing: &ParameterSpacing,
    ) -> Vec<(Var, i64)> {
        let given = self.axes.iter().zip(self.whole());
        let values =
            given.map(|(axis, (min, extent))| [axis.min, axis.extent, axis.stride, min, extent]);
        let pairs = dims.iter().zip(values);
        pairs
            .flat_map(|(dim, values)| dim.vars().zip(values))
            .chain(spacing.component_stride.zip(Some(self.component_stride)))
            .chain(spacing.first.zip(Some(self.first)))
            .collect()
    }

    /// The components of the element at a point, if that is in the region.
    pub fn at(&self, point: &[i64]) -> Option<&[Value]> {
        let mut element = 0;
        for (axis, &coordinate) in self.axes.iter().zip(point).rev() {
            if coordinate < axis.min || coordinate >= axis.min + axis.extent {
                return None;
            }
            element = element * axis.extent + (coordinate - axis.min);
        }
        Some(&self.values[element as usize * self.components..][..self.components])
    }

    /// Visits the points in the order of `values`.
    pub fn for_each_point(&self, mut visit: impl FnMut(&[i64])) {
        let mut point: Vec<i64> = self.axes.iter().map(|axis| axis.min).collect();
        for _ in 0..self.values.len() / self.components {
            visit(&point);
            for (coordinate, axis) in point.iter_mut().zip(&self.axes) {
                *coordinate += 1;
                if *coordinate < axis.min + axis.extent {
                    break;
                }
                *coordinate = axis.min;
            }
        }
    }

    /// The point and the component that `values[place]` stands for.
    pub fn locate(&self, place: usize) -> (Vec<i64>, usize) {
        let mut rest = (place / self.components) as i64;
        let coordinate = |axis: &Axis| {
            let step = rest % axis.extent;
            rest /= axis.extent;
            axis.min + step
        };
        (
            self.axes.iter().map(coordinate).collect(),
            place % self.components,
        )
    }

    /// How many scalars from index 0 each of `values` lies in memory.
    pub fn offsets(&self) -> Vec<i64> {
        if self.values.is_empty() {
            return Vec::new();
        }
        let mut offsets: Vec<i64> = (0..self.components as i64)
            .map(|at| self.first + at * self.component_stride)
            .collect();
        for axis in &self.axes {
            let inner = std::mem::take(&mut offsets);
            for step in 0..axis.extent {
                offsets.extend(inner.iter().map(|offset| offset + step * axis.stride));
            }
        }
        offsets
    }

    /// The least range that holds all of [`Array::offsets`].
    pub fn span(&self) -> std::ops::Range<i64> {
        if self.values.is_empty() {
            return 0..0;
        }
        let reaches = self.axes.iter().map(|axis| (axis.extent - 1) * axis.stride);
        let reaches = reaches.chain([(self.components as i64 - 1) * self.component_stride]);
        let below: i64 = reaches.clone().map(|reach| reach.min(0)).sum();
        let above: i64 = reaches.map(|reach| reach.max(0)).sum();
        self.first + below..self.first + above + 1
    }
}
