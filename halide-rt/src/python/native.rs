//! The call of compiled code. Nothing here touches Python, so it runs without the GIL.

use super::instance::{Instance, Slot};
use super::parts::{Part, Parts};
use crate::device::Mirror;
use crate::runtime::{self, Argument, Borrowed, Dimension, Operand, RawBuffer, RawList, Role};
use crate::{ArgumentKind, Device, Error, ErrorKind, ResultKind};
use std::ops::Range;
use std::ptr;

/// A buffer argument, in a layout that compiled code takes.
pub struct Memory {
    pub slot: Slot,
    pub address: usize,
    pub dims: Vec<Dimension>,
    /// The scalars from one channel to the next.
    pub component_stride: i64,
    /// The image that it is a tile of. The tile is inside it, or empty.
    pub whole: Option<Vec<Dimension>>,
    /// For memory on a device: addresses around all of it, of which the first is aligned for kernels.
    pub on_device: Option<Range<usize>>,
    /// Whether it has every byte of those.
    pub is_dense: bool,
}

impl Memory {
    fn role(&self) -> Role {
        // A mirror moves as a whole, so the gaps of an output on a device must keep their contents.
        let has_gaps = self.on_device.is_some() && !self.is_dense;
        match self.slot.part.metadata.kind {
            ArgumentKind::Input => Role::Read,
            ArgumentKind::Output if !has_gaps => Role::Overwrite,
            _ => Role::Update,
        }
    }
}

/// The bytes of each part of the lists that a call returned, by its position.
pub type Lists = Vec<(usize, Vec<u8>)>;

/// Runs a schedule, and leaves the values that it returns in `parts`.
///
/// # Safety
/// There is a `Memory` for each slot, in order. Each is aligned, holds valid elements, and lasts
/// for the call. One that is written shares no byte with itself or another. If any is on a device,
/// that is `device` and the schedule has kernels. `parts` are the instance's.
pub unsafe fn run(
    instance: &Instance,
    schedule: usize,
    memories: &[Memory],
    parts: &mut Parts,
    device: Option<&Device>,
) -> Result<Lists, Error> {
    let name = instance.compiled.metadata.name;
    let schedule = &instance.compiled.schedules[schedule];
    let entry = runtime::select(name, schedule.entries)?;
    let is_list = |part: &&Part| part.metadata.result == Some(ResultKind::List);
    let lists = instance.parts.iter().filter(is_list);
    let mut lists = Vec::from_iter(lists.map(|part| (part.position, Vec::<u8>::new())));
    let raw_lists = Vec::from_iter(lists.iter_mut().map(|(_, bytes)| RawList::new(bytes)));
    let passed = passed(instance, memories, &raw_lists, parts);
    if schedule.has_kernels {
        // SAFETY: This function's contract, and `select` has checked the processor.
        let call = || unsafe { call_on_device(name, entry, passed.collect(), device) };
        match device {
            Some(device) => device.scope(call)?,
            None => call()?,
        }
    } else {
        // SAFETY: As above.
        with_arguments(passed, |arguments| unsafe {
            runtime::call(name, entry, arguments)
        })?;
    }
    Ok(lists)
}

/// The dimensions that a call would need of each input. No memory is read, so addresses may be 0.
pub fn required(
    instance: &Instance,
    memories: &[Memory],
    parts: &mut Parts,
) -> Result<Vec<Vec<Dimension>>, Error> {
    let name = instance.compiled.metadata.name;
    let entry = runtime::select(name, instance.compiled.required)?;
    let is_right = |(memory, slot): (&Memory, &Slot)| memory.dims.len() == slot.rank();
    assert!(memories.iter().zip(&instance.slots).all(is_right));
    let inputs = instance.slots.iter().filter(|slot| !slot.is_output());
    let ranks = inputs.map(|slot| slot.rank());
    // Here a list stands as a buffer with no dimensions, which is not looked at.
    let no_list = RawBuffer::new(ptr::null_mut(), &[]);
    let lists = vec![no_list; instance.parts.len()];
    let mut found = with_arguments(passed(instance, memories, &lists, parts), |arguments| {
        // SAFETY: `select` has checked the processor, and each argument is as the metadata says.
        unsafe { runtime::required(name, entry, arguments, ranks.clone().sum()) }
    })?;
    let mut next = |_| Ok(found.take::<1>()?.dimensions()[0]);
    ranks
        .map(|rank| (0..rank).map(&mut next).collect())
        .collect()
}

/// One argument of compiled code.
enum Passed<'a> {
    /// The address of scalars, or of a list.
    Direct(Argument),
    Buffer(&'a Memory),
    /// A part of a returned value, which is an output with no dimensions.
    Returned(Part, *mut u8),
}

fn passed<'a, List>(
    instance: &'a Instance,
    memories: &'a [Memory],
    lists: &'a [List],
    parts: &'a mut Parts,
) -> impl ExactSizeIterator<Item = Passed<'a>> {
    let address = parts.addresses();
    let (mut memories, mut lists) = (memories.iter(), lists.iter());
    let all = instance.parts.iter();
    all.map(
        move |&part| match (part.metadata.kind, part.metadata.result) {
            (ArgumentKind::Scalar, _) => Passed::Direct(address(part).cast()),
            (_, None) => Passed::Buffer(memories.next().expect("each slot has memory")),
            (_, Some(ResultKind::Value)) => Passed::Returned(part, address(part)),
            (_, Some(ResultKind::List)) => {
                Passed::Direct(runtime::argument(lists.next().expect("each list is there")))
            }
        },
    )
}

/// Calls `body` with the addresses that code with no kernels takes.
fn with_arguments<'a, R>(
    passed: impl Iterator<Item = Passed<'a>>,
    body: impl FnOnce(&[Argument]) -> R,
) -> R {
    let raw = Vec::from_iter(passed.map(|passed| match passed {
        Passed::Direct(address) => Err(address),
        Passed::Returned(_, address) => Ok(RawBuffer::new(address.cast(), &[])),
        Passed::Buffer(memory) => {
            let host = ptr::with_exposed_provenance_mut(memory.address);
            let buffer = RawBuffer::new(host, &memory.dims).within(memory.whole.as_ref());
            Ok(buffer.spaced(memory.component_stride, 0))
        }
    }));
    let address = |raw: &Result<_, Argument>| raw.as_ref().map_or_else(|it| *it, runtime::argument);
    body(&Vec::from_iter(raw.iter().map(address)))
}

/// # Safety
/// As for [`run`], and `entry` is that of a schedule with kernels which the processor can run.
unsafe fn call_on_device(
    name: &str,
    entry: runtime::Entry,
    passed: Vec<Passed>,
    device: Option<&Device>,
) -> Result<(), Error> {
    let wrap = |passed: &Passed| match (passed, device) {
        (Passed::Buffer(memory), Some(device)) => (memory.on_device.as_ref())
            // SAFETY: The memory is the device's, and lasts for the call. Its allocation is aligned, and
            // so has the bytes before it too.
            .map(|span| unsafe { Wrapped::new(device, span.start, span.len()) })
            .transpose(),
        _ => Ok(None),
    };
    let wrapped = passed.iter().map(wrap).collect::<Result<Vec<_>, _>>()?;
    let operands = passed.iter().zip(&wrapped);
    // SAFETY: Each operand's memory can be used in its role for the call, by this function's contract.
    let operands = Vec::from_iter(operands.map(|(passed, wrapped)| unsafe {
        match *passed {
            Passed::Direct(address) => Operand::at(address),
            Passed::Returned(part, address) => {
                Operand::borrowed(on_host(part, address, &[], 1), Role::Overwrite)
            }
            Passed::Buffer(memory) => {
                let (role, host) = (
                    memory.role(),
                    ptr::with_exposed_provenance_mut(memory.address),
                );
                let (part, dims, stride) =
                    (memory.slot.part, &memory.dims, memory.component_stride);
                let operand = match wrapped.as_ref().zip(memory.on_device.as_ref()) {
                    Some((wrapped, span)) => {
                        let first = (memory.address - span.start) / part.metadata.scalar.bytes();
                        Operand::mirrored(&wrapped.mirror, dims, stride, first as i64, role)
                    }
                    None => Operand::borrowed(on_host(part, host, dims, stride), role),
                };
                operand.within(memory.whole.as_deref())
            }
        }
    }));
    // SAFETY: The operands follow the metadata, and the caller vouches for the entry.
    unsafe { runtime::call_on_device(name, entry, &operands) }
}

fn on_host(part: Part, host: *mut u8, dims: &[Dimension], component_stride: i64) -> Borrowed {
    Borrowed {
        host,
        dims: dims.to_vec(),
        scalar_bytes: part.metadata.scalar.bytes(),
        components: part.metadata.components,
        component_stride,
    }
}

/// A mirror of memory that another library has on a device.
struct Wrapped {
    mirror: Mirror,
    /// The mirror's side on the host. Only a stage that runs there touches it, and the mirror fills
    /// it first, so it is not zeroed: that would take longer than most kernels do.
    _host: Vec<u64>,
}

impl Wrapped {
    /// # Safety
    /// The device has so many bytes at `address`, for as long as this lasts.
    unsafe fn new(device: &Device, address: usize, bytes: usize) -> Result<Wrapped, Error> {
        let mut host = Vec::<u64>::new();
        let reserved = host.try_reserve_exact(bytes.div_ceil(size_of::<u64>()));
        reserved.map_err(|_| {
            let message = format!("there is no memory on the host to mirror {bytes} bytes");
            Error::new(ErrorKind::OutOfMemory, message)
        })?;
        // SAFETY: Both sides have so many bytes for as long as the mirror lasts, and it is new.
        let mirror = unsafe {
            let mut mirror = Mirror::new(host.as_mut_ptr().cast(), bytes, false);
            mirror.wrap(device, address as u64);
            mirror
        };
        Ok(Wrapped {
            mirror,
            _host: host,
        })
    }
}
