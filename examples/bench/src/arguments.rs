//! The arguments that the peer's manifest declares, which both sides then share.

use anyhow::{Context, Result, bail, ensure};
use halide_rt::{Buffer, Element, ScalarType, View, ViewMut};
use serde::Deserialize;
use std::slice;

/// An argument in the manifest.
#[derive(Clone, Deserialize)]
pub struct Declaration {
    #[serde(rename = "type")]
    scalar: String,
    #[serde(default)]
    pub extents: Vec<usize>,
    #[serde(default)]
    mins: Vec<i32>,
    /// The values of an input.
    range: Option<[f32; 2]>,
    /// The value of a scalar.
    value: Option<f32>,
}

pub struct Arguments {
    pub inputs: Vec<Argument>,
    pub output: Array,
}

impl Arguments {
    /// Fills the inputs with seeded random values.
    pub fn new(declarations: &[Declaration]) -> Result<Arguments> {
        let (output, inputs) = declarations.split_last().context("there is no output")?;
        let mut random = fastrand::Rng::with_seed(0);
        let inputs = inputs.iter().map(|input| match input.value {
            Some(value) => Ok(Argument::Scalar(value)),
            None => Array::new(input, &mut random).map(Argument::Array),
        });
        Ok(Arguments {
            inputs: inputs.collect::<Result<_>>()?,
            output: Array::new(output, &mut random)?,
        })
    }

    /// Gives the arrays other extents, in the memory that they have.
    pub fn reshape(&mut self, declarations: &[Declaration]) {
        for (input, declaration) in self.inputs.iter_mut().zip(declarations) {
            if let Argument::Array(array) = input {
                array.extents.clone_from(&declaration.extents);
            }
        }
        let output = &declarations[self.inputs.len()];
        self.output.extents.clone_from(&output.extents);
    }

    /// The size of all the arrays together.
    pub fn bytes(&self) -> usize {
        let inputs = self.inputs.iter().map(|input| match input {
            Argument::Array(array) => array.bytes.width(),
            Argument::Scalar(_) => 0,
        });
        inputs.sum::<usize>() + self.output.bytes.width()
    }
}

pub enum Argument {
    Scalar(f32),
    Array(Array),
}

impl Argument {
    pub fn view<T: Element, const N: usize>(&self) -> Result<View<'_, T, N>> {
        let Argument::Array(array) = self else {
            bail!("the peer has a scalar where we have a buffer");
        };
        let (extents, mins) = array.shape()?;
        Ok(View::from_slice(array.elements()?, extents)?.with_min(mins))
    }

    pub fn scalar(&self) -> Result<f32> {
        match self {
            Argument::Scalar(value) => Ok(*value),
            Argument::Array(_) => bail!("the peer has a buffer where we have a scalar"),
        }
    }
}

/// A dense array of `u8`, `u16` or `f32`.
#[derive(Clone)]
pub struct Array {
    pub scalar: ScalarType,
    pub mins: Vec<i32>,
    pub extents: Vec<usize>,
    pub bytes: Buffer<u8, 1>,
}

impl Array {
    fn new(declaration: &Declaration, random: &mut fastrand::Rng) -> Result<Array> {
        let scalar = [ScalarType::U8, ScalarType::U16, ScalarType::F32]
            .into_iter()
            .find(|scalar| scalar.name() == declaration.scalar)
            .with_context(|| format!("the type {} is not known", declaration.scalar))?;
        let (mins, extents) = (declaration.mins.clone(), declaration.extents.clone());
        let bytes = Buffer::try_new([extents.iter().product::<usize>() * scalar.bytes()])?;
        let mut array = Array {
            scalar,
            mins,
            extents,
            bytes,
        };
        if let Some([low, high]) = declaration.range {
            let integers = low as u16..=high as u16;
            match scalar {
                ScalarType::U8 => array.fill(|| random.u16(integers.clone()) as u8)?,
                ScalarType::U16 => array.fill(|| random.u16(integers.clone()))?,
                _ => array.fill(|| low + (high - low) * random.f32())?,
            }
        }
        Ok(array)
    }

    fn fill<T: Element>(&mut self, value: impl FnMut() -> T) -> Result<()> {
        self.elements_mut()?.fill_with(value);
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.extents.iter().product()
    }

    fn shape<const N: usize>(&self) -> Result<([usize; N], [i32; N])> {
        Ok((self.extents[..].try_into()?, self.mins[..].try_into()?))
    }

    fn len_of<T: Element>(&self) -> Result<usize> {
        let (ours, theirs) = (T::SCALAR, self.scalar);
        ensure!(ours == theirs, "the peer has {theirs} where we have {ours}");
        let bytes = self.len() * theirs.bytes();
        ensure!(bytes <= self.bytes.width(), "an array is too small");
        Ok(bytes / size_of::<T>())
    }

    fn elements<T: Element>(&self) -> Result<&[T]> {
        let len = self.len_of::<T>()?;
        // SAFETY: A buffer is aligned for any element, and any bits are one of the three types.
        Ok(unsafe { slice::from_raw_parts(self.bytes.as_slice().as_ptr().cast(), len) })
    }

    fn elements_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        let len = self.len_of::<T>()?;
        let start = self.bytes.as_mut_slice().as_mut_ptr();
        // SAFETY: As for `elements`.
        Ok(unsafe { slice::from_raw_parts_mut(start.cast(), len) })
    }

    pub fn view_mut<T: Element, const N: usize>(&mut self) -> Result<ViewMut<'_, T, N>> {
        let (extents, mins) = self.shape()?;
        Ok(ViewMut::from_slice(self.elements_mut()?, extents)?.with_min(mins))
    }

    /// Changes every bit.
    pub fn invert(&mut self) {
        self.bytes.iter_mut().for_each(|byte| *byte = !*byte);
    }

    /// Fails unless every element is within `tolerance` of the peer's. NaN is within nothing.
    pub fn check_against(&self, peer: &Array, tolerance: f64) -> Result<()> {
        match self.scalar {
            ScalarType::U8 => self.check_as::<u8>(peer, tolerance),
            ScalarType::U16 => self.check_as::<u16>(peer, tolerance),
            _ => self.check_as::<f32>(peer, tolerance),
        }
    }

    fn check_as<T: Element + Into<f64>>(&self, peer: &Array, tolerance: f64) -> Result<()> {
        let (ours, theirs) = (self.elements::<T>()?, peer.elements::<T>()?);
        let agree = |i: &usize| (ours[*i].into() - theirs[*i].into()).abs() <= tolerance;
        let Some(first) = (0..ours.len()).find(|i| !agree(i)) else {
            return Ok(());
        };
        let mut rest = first;
        let point = self.extents.iter().map(|extent| {
            let coordinate = rest % extent;
            rest /= extent;
            coordinate
        });
        bail!(
            "{} of {} values differ from the peer's by more than {tolerance}; \
             at {:?} ours is {:?} and the peer's is {:?}",
            (first..ours.len()).filter(|i| !agree(i)).count(),
            ours.len(),
            point.collect::<Vec<_>>(),
            ours[first],
            theirs[first],
        )
    }
}
