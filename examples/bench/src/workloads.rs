//! Our side of each workload: an ordinary pipeline, called through its safe function.

use crate::arguments::{Argument, Arguments, Array, Declaration};
use anyhow::{Result, bail};
use halide_examples::gallery::*;
use halide_rt::{Buffer, Element};

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    /// For each argument, which dimensions follow the output's width (`w`) and height (`h`).
    axes: &'static [&'static str],
    /// The additions and multiplications for each element of the output, if they outweigh memory.
    pub arithmetic: Option<Arithmetic>,
    /// One for each [`Schedule`].
    calls: [Call; 3],
    on_device: [OnDevice; 2],
    schedule: Schedule,
}

#[derive(Clone, Copy)]
pub enum Schedule {
    ByHand,
    /// Automatic, with estimates.
    Estimated,
    /// Automatic, with none. A GPU has no such schedule.
    Unaided,
}

pub type Call = fn(&[Argument], &mut Array) -> Result<()>;
type OnDevice = fn(&[Argument], &mut Array) -> Result<Box<dyn Resident>>;

/// A GPU schedule with buffers of its own, which stay on the device between calls.
pub trait Resident {
    /// Makes a call, and does not wait for it.
    fn queue(&mut self) -> Result<()>;
    fn copy_output(&self, to: &mut Array) -> Result<()>;
}

impl<T: Element, const N: usize, F> Resident for (Buffer<T, N>, F)
where
    F: Fn(&mut Buffer<T, N>) -> Result<(), halide_rt::Error>,
{
    fn queue(&mut self) -> Result<()> {
        Ok(self.1(&mut self.0)?)
    }

    fn copy_output(&self, to: &mut Array) -> Result<()> {
        to.view_mut()?.copy_from(&self.0);
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub enum Arithmetic {
    F32(f64),
    U16(f64),
    /// A product of `f32` matrices of this depth, with a column for each of the output's dimension 0.
    Product(usize),
}

/// Each argument is its place among the inputs, how it is passed, and its axes.
macro_rules! workload {
    ($name:ident($($place:tt $form:ident $axes:literal),*) -> $output:literal, $work:expr) => {
        Workload {
            name: stringify!($name),
            axes: &[$($axes,)* $output],
            arithmetic: $work,
            calls: [
                call!($name::$name, $($place $form),*),
                call!($name::$name::estimated, $($place $form),*),
                call!($name::$name::unaided, $($place $form),*),
            ],
            on_device: [
                on_device!($name::$name::gpu, $($place $form),*),
                on_device!($name::$name::estimated_gpu, $($place $form),*),
            ],
            schedule: Schedule::ByHand,
        }
    };
}

macro_rules! call {
    ($function:path, $($place:tt $form:ident),*) => {
        |inputs, output| Ok($function($(pass!($form, inputs[$place]),)* &mut output.view_mut()?)?)
    };
}

macro_rules! on_device {
    ($function:path, $($place:tt $form:ident),*) => {
        |inputs, output| {
            let inputs = ($(own!($form, inputs[$place]),)*);
            let call = move |output: &mut Buffer<_, _>| $function($(lend!($form, inputs.$place),)* output);
            Ok(Box::new((output.view_mut()?.to_buffer(), call)))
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

macro_rules! own {
    (buffer, $argument:expr) => {
        $argument.view()?.to_buffer()
    };
    (scalar, $argument:expr) => {
        $argument.scalar()?
    };
}

macro_rules! lend {
    (buffer, $owned:expr) => {
        &$owned
    };
    (scalar, $owned:expr) => {
        $owned
    };
}

#[cfg(feature = "unseen")]
pub(crate) use {call, pass};

const CONV_LAYER: Arithmetic = Arithmetic::Product(3 * 3 * 128);
/// For each of 49 neighbours: 8 to compare, 12 to sum a patch, 13 to weigh it, and 7 to add it in.
const NL_MEANS: Arithmetic = Arithmetic::F32(49.0 * 40.0 / 3.0);
const SGEMM: Arithmetic = Arithmetic::Product(1024);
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
    pub fn with(&self, schedule: Schedule) -> Workload {
        Workload { schedule, ..*self }
    }

    pub fn run(&self, arguments: &mut Arguments) -> Result<()> {
        self.calls[self.schedule as usize](&arguments.inputs, &mut arguments.output)
    }

    /// The GPU schedule, with copies of the arguments.
    pub fn on_device(&self, inputs: &[Argument], output: &mut Array) -> Result<Box<dyn Resident>> {
        self.on_device[self.schedule as usize](inputs, output)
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
