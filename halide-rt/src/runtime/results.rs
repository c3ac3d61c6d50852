//! The lists and values that pipelines return.
//!
//! Each [part](super::parts) of a value is an output with no dimensions, and each part of a list's
//! items is a list.

use super::abi::error_code::OUT_OF_MEMORY;
use super::abi::{Runtime, slice_or_empty};
use super::call::Call;
use crate::{Element, Error, ErrorKind, ViewMut};
use alloc::{format, string::String, vec::Vec};
use core::ffi::c_void;
use core::marker::PhantomData;
use core::ptr;

/// A list argument, whose type of item is forgotten.
pub struct RawList<'a> {
    list: *mut (),
    replace: unsafe fn(list: *mut (), items: &[u8]) -> Result<(), String>,
    borrow: PhantomData<&'a mut ()>,
}

impl<'a> RawList<'a> {
    pub fn new<T: Element>(list: &'a mut Vec<T>) -> Self {
        RawList {
            list: ptr::from_mut(list).cast(),
            replace: replace::<T>,
            borrow: PhantomData,
        }
    }

    /// The error says what there was no memory for.
    ///
    /// # Safety
    /// `items` are the bytes of whole, valid items, and no other thread is using the list.
    pub(crate) unsafe fn replace(&self, items: &[u8]) -> Result<(), String> {
        // SAFETY: The caller's promise, and `new` paired the function with a list of its type.
        unsafe { (self.replace)(self.list, items) }
    }
}

/// # Safety
/// `list` is a `&mut Vec<T>`, and `items` are the bytes of some `T`s.
unsafe fn replace<T: Element>(list: *mut (), items: &[u8]) -> Result<(), String> {
    // SAFETY: By this function's contract.
    let list = unsafe { &mut *list.cast::<Vec<T>>() };
    let length = items.len() / size_of::<T>();
    make_room(list, length)?;
    // SAFETY: The list is empty and has room for the items, which are in memory of another's.
    unsafe {
        ptr::copy_nonoverlapping(items.as_ptr(), list.as_mut_ptr().cast(), items.len());
        list.set_len(length);
    }
    Ok(())
}

/// Empties a list, and gives it room for so many items. After a failure it is as it was.
fn make_room<T>(list: &mut Vec<T>, length: usize) -> Result<(), String> {
    if length > list.capacity() {
        // Growing the old list would copy items that are about to be replaced.
        let mut larger = Vec::new();
        let reserved = larger.try_reserve_exact(length);
        reserved.map_err(|_| format!("there is no memory for a list of {length} items"))?;
        *list = larger;
    }
    list.clear();
    Ok(())
}

pub(super) unsafe extern "C" fn deliver(
    runtime: *const Runtime,
    argument: usize,
    items: *const c_void,
    bytes: usize,
) -> i32 {
    // SAFETY: Compiled code passes its table, the place of a list among its arguments, and items of
    // that list's type. It delivers each list once.
    let (call, replaced) = unsafe {
        let call = Call::of(runtime);
        let list = &*call.arguments[argument].cast::<RawList>();
        (call, list.replace(slice_or_empty(items.cast(), bytes)))
    };
    let Err(reason) = replaced else { return 0 };
    call.fail(OUT_OF_MEMORY, format!("{}: {reason}", call.name));
    OUT_OF_MEMORY
}

/// Replaces the contents of a list with items that are put together from their parts.
pub fn assemble<T>(
    name: &str,
    list: &mut Vec<T>,
    length: usize,
    mut item: impl FnMut(usize) -> Result<T, Error>,
) -> Result<(), Error> {
    make_room(list, length)
        .map_err(|reason| Error::new(ErrorKind::OutOfMemory, reason).within(name))?;
    for place in 0..length {
        list.push(item(place)?);
    }
    Ok(())
}

/// One part of a value, as an output.
pub fn as_output<T: Element>(part: &mut T) -> ViewMut<'_, T, 0> {
    // SAFETY: A grid with no dimensions is its one element, which is borrowed mutably.
    unsafe { ViewMut::from_raw(part, []) }
}
