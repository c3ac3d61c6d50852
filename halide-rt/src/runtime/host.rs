//! The buffers of a call that launches no GPU kernels.

use super::launch::ABSENT;
use super::{Dimension, RawBuffer};
use crate::buffer::{Grid, Lent};
use crate::device::Mirror;
use crate::{Element, Error, Viewable, ViewableMut};
use core::array;

/// A buffer argument of the pipeline called `name`, on the host.
pub struct HostOperand<'a, T: Element, const N: usize> {
    grid: Lent<&'a Grid<T, N>, Grid<T, N>>,
    whole: Option<[Dimension; N]>,
    /// For an output whose contents were not fetched from a device only to be overwritten.
    stale: Option<&'a mut Mirror>,
}

impl<'a, T: Element, const N: usize> HostOperand<'a, T, N> {
    #[inline]
    pub fn input(name: &str, input: &'a (impl Viewable<T, N> + ?Sized)) -> Result<Self, Error> {
        let named = |error: Error| error.within(name);
        let grid = match input.lend().map_err(named)? {
            Lent::Whole(buffer) => {
                buffer.copy_to_host().map_err(named)?;
                Lent::Whole(&buffer.grid)
            }
            Lent::Part(view) => Lent::Part(view.grid),
        };
        Self::new(name, grid, None)
    }

    #[inline]
    pub fn in_out(
        name: &str,
        both: &'a mut (impl ViewableMut<T, N> + ?Sized),
    ) -> Result<Self, Error> {
        let named = |error: Error| error.within(name);
        let grid = match both.lend_mut().map_err(named)? {
            Lent::Whole(buffer) => Lent::Whole(buffer.try_writable().map_err(named)?),
            Lent::Part(view) => Lent::Part(view.grid),
        };
        Self::new(name, grid, None)
    }

    #[inline]
    pub fn output(
        name: &str,
        output: &'a mut (impl ViewableMut<T, N> + ?Sized),
    ) -> Result<Self, Error> {
        let (grid, stale) = match output.lend_mut().map_err(|error| error.within(name))? {
            Lent::Whole(buffer) => {
                let (grid, stale) = buffer.overwrite();
                (Lent::Whole(grid), stale)
            }
            Lent::Part(view) => (Lent::Part(view.grid), None),
        };
        Self::new(name, grid, stale)
    }

    #[inline]
    fn new(
        name: &str,
        grid: Lent<&'a Grid<T, N>, Grid<T, N>>,
        stale: Option<&'a mut Mirror>,
    ) -> Result<Self, Error> {
        let mut operand = HostOperand {
            grid,
            whole: None,
            stale,
        };
        let whole = operand.grid().region().checked_whole();
        operand.whole = whole.map_err(|error| error.within(name))?;
        Ok(operand)
    }

    #[inline]
    fn grid(&self) -> &Grid<T, N> {
        match &self.grid {
            Lent::Whole(grid) => grid,
            Lent::Part(grid) => grid,
        }
    }

    #[inline]
    pub fn raw(&self) -> RawBuffer<'_> {
        RawBuffer::new(self.grid().host.cast(), &self.grid().dims).within(self.whole.as_ref())
    }

    /// With three dimensions, as the compiled code of a `#[kernel]` function takes it.
    #[inline]
    pub fn padded(self) -> Padded<'a, T, N> {
        let pad = |dims: [Dimension; N]| array::from_fn(|dim| *dims.get(dim).unwrap_or(&ABSENT));
        Padded {
            dims: pad(self.grid().dims),
            whole: self.whole.map(pad),
            operand: self,
        }
    }

    /// Follows a call that succeeded. After one that failed, the device's contents still count.
    #[inline]
    pub fn finish(self) {
        if let Some(mirror) = self.stale {
            mirror.give_to_host();
        }
    }
}

/// An operand with three dimensions.
pub struct Padded<'a, T: Element, const N: usize> {
    operand: HostOperand<'a, T, N>,
    dims: [Dimension; 3],
    whole: Option<[Dimension; 3]>,
}

impl<T: Element, const N: usize> Padded<'_, T, N> {
    #[inline]
    pub fn raw(&self) -> RawBuffer<'_> {
        RawBuffer::new(self.operand.grid().host.cast(), &self.dims).within(self.whole.as_ref())
    }

    #[inline]
    pub fn finish(self) {
        self.operand.finish();
    }
}
