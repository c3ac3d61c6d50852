//! Our side of each workload: an ordinary pipeline, called through its safe function.

use crate::arguments::{Argument, Arguments, Array, Declaration};
use anyhow::{Result, bail};
use halide_examples::gallery::*;

pub struct Workload {
    pub name: &'static str,
    /// For each argument, which dimensions follow the output's width (`w`) and height (`h`).
    axes: &'static [&'static str],
    /// The additions and multiplications for each element of the output, if they outweigh memory.
    pub arithmetic: Option<Arithmetic>,
    call: fn(&[Argument], &mut Array) -> Result<()>,
}

#[derive(Clone, Copy)]
pub enum Arithmetic {
    F32(f64),
    U16(f64),
}

/// Each argument is its place among the inputs, how it is passed, and its axes.
macro_rules! workload {
    ($name:ident($($place:literal $form:ident $axes:literal),*) -> $output:literal, $work:expr) => {
        Workload {
            name: stringify!($name),
            axes: &[$($axes,)* $output],
            arithmetic: $work,
            call: |inputs, output| {
                let output = &mut output.view_mut()?;
                Ok($name::$name($(pass!($form, inputs[$place]),)* output)?)
            },
        }
    };
}

macro_rules! pass {
    (buffer, $argument:expr) => {
        &$argument.view()?
    };
    (scalar, $argument:expr) => {
        $argument.scalar()?
    };
}

const CONV_LAYER: Arithmetic = Arithmetic::F32(2.0 * 3.0 * 3.0 * 128.0);
/// For each of 49 neighbours: 8 to compare, 12 to sum a patch, 13 to weigh it, and 7 to add it in.
const NL_MEANS: Arithmetic = Arithmetic::F32(49.0 * 40.0 / 3.0);
const SGEMM: Arithmetic = Arithmetic::F32(2.0 * 1024.0);
const STENCIL_CHAIN: Arithmetic = Arithmetic::U16(32.0 * 2.0 * 24.0);

const WORKLOADS: &[Workload] = &[
    workload!(bilateral_grid(0 buffer "wh") -> "wh", None),
    workload!(blur(0 buffer "wh") -> "wh", None),
    workload!(conv_layer(0 buffer "-wh", 1 buffer "", 2 buffer "") -> "-wh", Some(CONV_LAYER)),
    workload!(demosaic(0 buffer "wh", 1 buffer "") -> "wh", None),
    workload!(equalize(0 buffer "wh") -> "wh", None),
    workload!(harris(0 buffer "wh") -> "wh", None),
    workload!(iir_blur(0 buffer "wh", 1 scalar "") -> "wh", None),
    workload!(local_laplacian(0 buffer "wh", 1 scalar "", 2 scalar "") -> "wh", None),
    workload!(nl_means(0 buffer "wh", 1 scalar "") -> "wh", Some(NL_MEANS)),
    workload!(sgemm(0 buffer "-h", 1 buffer "w") -> "wh", Some(SGEMM)),
    workload!(stencil_chain(0 buffer "wh") -> "wh", Some(STENCIL_CHAIN)),
    workload!(unsharp(0 buffer "wh") -> "wh", None),
];

/// The workloads with these names, or all of them for none.
pub fn select(names: &[String]) -> Result<Vec<&'static Workload>> {
    let known: Vec<_> = WORKLOADS.iter().map(|workload| workload.name).collect();
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        bail!(
            "there is no workload `{name}`; choose from {}",
            known.join(", ")
        );
    }
    let is_named = |workload: &&Workload| names.iter().any(|name| name == workload.name);
    let all = WORKLOADS.iter();
    Ok(all
        .filter(|workload| names.is_empty() || is_named(workload))
        .collect())
}

impl Workload {
    pub fn run(&self, arguments: &mut Arguments) -> Result<()> {
        (self.call)(&arguments.inputs, &mut arguments.output)
    }

    /// The declarations for an output of another width and height. Inputs keep their margins.
    pub fn resized(
        &self,
        declarations: &[Declaration],
        resize: impl Fn([usize; 2]) -> [usize; 2],
    ) -> Vec<Declaration> {
        let dims = |axes: &str| ['w', 'h'].map(|axis| axes.find(axis));
        let output = self.axes.len() - 1;
        let extents = &declarations[output].extents;
        let old = dims(self.axes[output]).map(|dim| dim.map_or(1, |dim| extents[dim]));
        let new = resize(old);
        let mut resized = declarations.to_vec();
        for (declaration, axes) in resized.iter_mut().zip(self.axes) {
            for (axis, dim) in dims(axes).into_iter().enumerate() {
                if let Some(dim) = dim {
                    declaration.extents[dim] = declaration.extents[dim] + new[axis] - old[axis];
                }
            }
        }
        resized
    }
}
