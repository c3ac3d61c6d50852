//! A call of a function with kernels, whose buffers all need mirrors.
//!
//! An owned buffer brings its own mirror, and so stays on the device after the call. A view has
//! none. It is given one for the call: its elements are packed and uploaded, and if it is written
//! they are downloaded and unpacked before the call returns.

use super::abi::{Argument, Entry, RawBuffer, argument};
use super::launch::ABSENT;
use super::packing::Packing;
use super::{Dimension, call::call_with};
use crate::buffer::{Lent, Output};
use crate::device::Mirror;
use crate::{Buffer, Device, Element, Error, Region, ScalarType, Viewable, ViewableMut};
use alloc::{borrow::Cow, vec::Vec};
use core::marker::PhantomData;

/// Runs a compiled function with kernels on the current device.
///
/// # Safety
/// The processor can run `entry`, and `operands` are as its parameters say.
pub unsafe fn call_on_device(name: &str, entry: Entry, operands: &[Operand]) -> Result<(), Error> {
    let named = |error: Error| error.within(name);
    let device = Device::current().map_err(named)?;
    let mut staged = Vec::with_capacity(operands.len());
    for operand in operands {
        staged.push(Staged::new(operand).map_err(named)?);
    }
    let raw = Vec::from_iter(staged.iter().zip(operands).map(|(staged, operand)| {
        let raw = staged.raw()?.within(operand.whole.as_ref());
        Ok(raw.spaced(operand.component_stride, operand.first))
    }));
    let address = |raw: &Result<_, Argument>| raw.as_ref().map_or_else(|value| *value, argument);
    let arguments: Vec<_> = raw.iter().map(address).collect();
    // SAFETY: The caller's promise, and each buffer has its mirror.
    unsafe { call_with(name, entry, &arguments, Some(&device)) }?;
    staged.iter().try_for_each(Staged::finish).map_err(named)
}

/// An argument of [`call_on_device`].
pub struct Operand<'a> {
    place: Place<'a>,
    /// The image that a buffer is a part of, if there is one.
    whole: Option<Vec<Dimension>>,
    /// For an owned mirror, these fields of the buffer that compiled code is given.
    component_stride: i64,
    first: i64,
    role: Role,
    borrow: PhantomData<&'a mut ()>,
}

/// What a call does with a buffer, which decides the copies that it needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Read,
    Update,
    Overwrite,
}

enum Place<'a> {
    Value(Argument),
    Owned(&'a Mirror, Cow<'a, [Dimension]>),
    Borrowed(Borrowed),
    /// Another crate's grid that no view can describe, or a part that is outside its whole. The call
    /// gives this error.
    Refused(Error),
}

/// Elements on the host, with any strides.
pub struct Borrowed {
    /// The element at the min corner.
    pub host: *mut u8,
    pub dims: Vec<Dimension>,
    pub scalar_bytes: usize,
    pub components: usize,
    /// The scalars from one of those to the next.
    pub component_stride: i64,
}

impl<'a> Operand<'a> {
    pub fn value<T>(value: &'a T) -> Self {
        Self::of(Place::Value(argument(value)), Role::Read)
    }

    /// As [`Operand::value`], for scalars whose type is not known.
    ///
    /// # Safety
    /// They can be read for `'a`.
    pub unsafe fn at(first: Argument) -> Self {
        Self::of(Place::Value(first), Role::Read)
    }

    pub fn input<T: Element, const N: usize>(input: &'a (impl Viewable<T, N> + ?Sized)) -> Self {
        let placed = input.lend().map(|lent| match lent {
            Lent::Whole(buffer) => (buffer.region(), Place::owned(buffer)),
            Lent::Part(view) => (
                view.region(),
                Place::borrowed(view.grid.host, &view.grid.dims),
            ),
        });
        Self::buffer(placed, Role::Read)
    }

    pub fn in_out<T: Element, const N: usize>(
        both: &'a mut (impl ViewableMut<T, N> + ?Sized),
    ) -> Self {
        Self::written(both.lend_mut(), Role::Update)
    }

    pub fn output<T: Element, const N: usize>(
        output: &'a mut (impl ViewableMut<T, N> + ?Sized),
    ) -> Self {
        // A failed call may leave whatever the device's memory held, which need not be a `bool`.
        let is_fragile = T::SCALAR == ScalarType::Bool;
        let role = if is_fragile {
            Role::Update
        } else {
            Role::Overwrite
        };
        Self::written(output.lend_mut(), role)
    }

    /// # Safety
    /// The elements can be used as `role` says for `'a`, as those of a view can.
    pub unsafe fn borrowed(elements: Borrowed, role: Role) -> Self {
        Self::of(Place::Borrowed(elements), role)
    }

    /// Elements that are on a device already.
    ///
    /// # Safety
    /// They lie within the mirror, in a layout that the function takes, and can be used as `role` says
    /// for `'a`. With [`Role::Overwrite`] they fill it.
    #[cfg(feature = "python")]
    pub(crate) unsafe fn mirrored(
        mirror: &'a Mirror,
        dims: &'a [Dimension],
        component_stride: i64,
        first: i64,
        role: Role,
    ) -> Self {
        Operand {
            component_stride,
            first,
            ..Self::of(Place::Owned(mirror, Cow::Borrowed(dims)), role)
        }
    }

    /// A whole buffer of bytes, as the memory of a grid with these dimensions.
    ///
    /// # Safety
    /// The grid is dense, its elements fill the buffer, and any bytes are valid values of them.
    pub unsafe fn shaped(mut self, shape: &'a [Dimension]) -> Self {
        if let Place::Owned(_, dims) = &mut self.place {
            *dims = Cow::Borrowed(shape);
        }
        self
    }

    /// As a part of a larger image, if there is one.
    ///
    /// # Safety
    /// That has as many dimensions as the buffer, which is empty or inside it.
    pub unsafe fn within(mut self, whole: Option<&[Dimension]>) -> Self {
        self.whole = whole.map(Vec::from);
        self
    }

    /// With three dimensions, as the compiled code of a `#[kernel]` function takes it.
    pub fn padded(mut self) -> Self {
        match &mut self.place {
            Place::Owned(_, dims) => dims.to_mut().resize(3, ABSENT),
            Place::Borrowed(elements) => elements.dims.resize(3, ABSENT),
            Place::Value(_) | Place::Refused(_) => {}
        }
        if let Some(whole) = &mut self.whole {
            whole.resize(3, ABSENT);
        }
        self
    }

    fn written<T: Element, const N: usize>(output: Output<'a, T, N>, role: Role) -> Self {
        let placed = output.map(|lent| match lent {
            Lent::Whole(buffer) => (buffer.region(), Place::owned(buffer.lend_to_device())),
            Lent::Part(view) => (
                view.region(),
                Place::borrowed(view.grid.host, &view.grid.dims),
            ),
        });
        Self::buffer(placed, role)
    }

    fn buffer<const N: usize>(placed: Result<(Region<N>, Place<'a>), Error>, role: Role) -> Self {
        match placed.and_then(|(region, place)| Ok((region.checked_whole()?, place))) {
            Ok((whole, place)) => Operand {
                whole: whole.map(Vec::from),
                ..Self::of(place, role)
            },
            Err(error) => Self::of(Place::Refused(error), role),
        }
    }

    fn of(place: Place<'a>, role: Role) -> Self {
        let borrow = PhantomData;
        Operand {
            place,
            whole: None,
            component_stride: 1,
            first: 0,
            role,
            borrow,
        }
    }
}

impl<'a> Place<'a> {
    fn owned<T: Element, const N: usize>(buffer: &'a Buffer<T, N>) -> Self {
        Place::Owned(&buffer.mirror, Cow::Borrowed(&buffer.grid.dims))
    }

    fn borrowed<T: Element>(host: *mut T, dims: &[Dimension]) -> Self {
        Place::Borrowed(Borrowed {
            host: host.cast(),
            dims: dims.to_vec(),
            scalar_bytes: T::SCALAR.bytes(),
            components: T::COMPONENTS,
            component_stride: 1,
        })
    }
}

/// An operand during the call.
enum Staged<'a> {
    Value(Argument),
    Owned(&'a Mirror, &'a [Dimension], Role),
    /// The mirror lasts for this one call.
    Borrowed(Mirror, Packing<'a>, Role),
}

impl<'a> Staged<'a> {
    fn new(operand: &'a Operand) -> Result<Self, Error> {
        let (role, is_blank) = (operand.role, operand.role == Role::Overwrite);
        Ok(match &operand.place {
            Place::Refused(error) => return Err(error.clone()),
            Place::Value(value) => Staged::Value(*value),
            Place::Owned(mirror, dims) => {
                if is_blank {
                    // SAFETY: An output is borrowed mutably, and `drop` clears the mark.
                    unsafe { mirror.set_blank(true) };
                }
                Staged::Owned(mirror, dims, role)
            }
            Place::Borrowed(elements) => {
                let packing = Packing::new(elements)?;
                // SAFETY: The operand borrows the elements, and the packing outlives the mirror.
                let mirror = unsafe {
                    if !is_blank {
                        packing.pack();
                    }
                    Mirror::new(packing.host(), packing.bytes, is_blank)
                };
                Staged::Borrowed(mirror, packing, role)
            }
        })
    }

    /// A buffer, or else the address of a value.
    fn raw(&self) -> Result<RawBuffer<'_>, Argument> {
        match self {
            Staged::Value(value) => Err(*value),
            Staged::Owned(mirror, dims, _) => Ok(RawBuffer::mirrored(mirror, dims)),
            Staged::Borrowed(mirror, packing, _) => Ok(RawBuffer::mirrored(mirror, &packing.dims)),
        }
    }

    /// Puts an output where its owner will look, after a call that succeeded.
    fn finish(&self) -> Result<(), Error> {
        match self {
            Staged::Owned(mirror, _, Role::Update | Role::Overwrite) => mirror.flush(),
            Staged::Borrowed(mirror, packing, Role::Update | Role::Overwrite) => {
                mirror.fetch()?;
                // SAFETY: The operand borrows the elements mutably.
                unsafe { packing.unpack() };
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        if let Staged::Owned(mirror, _, Role::Overwrite) = self {
            // SAFETY: An output is borrowed mutably.
            unsafe { mirror.set_blank(false) }
        }
    }
}
