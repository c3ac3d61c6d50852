//! The buffers of a call that has no kernels.

use super::RawBuffer;
use crate::buffer::Lent;
use crate::device::Mirror;
use crate::{Element, Error, View, ViewMut, Viewable, ViewableMut};

/// An `In` of the pipeline called `name`, with its latest contents.
#[inline]
pub fn host_input<'a, T: Element, const N: usize>(
    name: &str,
    input: &'a (impl Viewable<T, N> + ?Sized),
) -> Result<View<'a, T, N>, Error> {
    let view = match input.lend() {
        Ok(Lent::Whole(buffer)) => buffer.copy_to_host().map(|()| buffer.view()),
        Ok(Lent::Part(view)) => Ok(view),
        Err(error) => Err(error),
    };
    view.map_err(|error| error.within(name))
}

/// An `InOut` of the pipeline called `name`, with its latest contents.
#[inline]
pub fn host_in_out<'a, T: Element, const N: usize>(
    name: &str,
    both: &'a mut (impl ViewableMut<T, N> + ?Sized),
) -> Result<ViewMut<'a, T, N>, Error> {
    let view = match both.lend_mut() {
        Ok(Lent::Whole(buffer)) => buffer.try_view_mut(),
        Ok(Lent::Part(view)) => Ok(view),
        Err(error) => Err(error),
    };
    view.map_err(|error| error.within(name))
}

/// An `Out`, whose contents are not fetched from a device only to be overwritten.
pub struct HostOutput<'a, T: Element, const N: usize>(ViewMut<'a, T, N>, Option<&'a mut Mirror>);

impl<'a, T: Element, const N: usize> HostOutput<'a, T, N> {
    #[inline]
    pub fn new(
        name: &str,
        output: &'a mut (impl ViewableMut<T, N> + ?Sized),
    ) -> Result<Self, Error> {
        let (view, stale) = match output.lend_mut().map_err(|error| error.within(name))? {
            Lent::Whole(buffer) => buffer.overwrite(),
            Lent::Part(view) => (view, None),
        };
        Ok(HostOutput(view, stale))
    }

    #[inline]
    pub fn raw(&mut self) -> RawBuffer<'_> {
        RawBuffer::output(&mut self.0)
    }

    /// Follows a call that succeeded. After one that failed, the device's contents still count.
    #[inline]
    pub fn written(self) {
        if let Some(mirror) = self.1 {
            mirror.give_to_host();
        }
    }
}
