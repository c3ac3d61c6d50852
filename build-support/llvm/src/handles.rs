//! Owners of LLVM's objects, which dispose of them when they are dropped.

use llvm_sys::prelude::{LLVMContextRef, LLVMModuleRef};
use llvm_sys::{LLVMContext, LLVMMemoryBuffer, LLVMModule, analysis, core, error, ir_reader};
use std::ffi::{CStr, CString, c_char};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::{ptr, slice};

pub struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    /// # Safety
    /// Nothing else owns `raw`, and `dispose` frees it.
    pub unsafe fn new(raw: *mut T, dispose: unsafe extern "C" fn(*mut T)) -> Owned<T> {
        Owned(raw, dispose)
    }

    pub fn raw(&self) -> *mut T {
        self.0
    }

    /// For a call that takes the object over.
    pub fn release(self) -> *mut T {
        ManuallyDrop::new(self).0
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: `new` was promised that this frees it, and that nothing else does.
            unsafe { self.1(self.0) }
        }
    }
}

pub type Bytes = Owned<LLVMMemoryBuffer>;

impl Bytes {
    pub fn copy_of(bytes: &[u8]) -> Bytes {
        let (start, name) = (bytes.as_ptr().cast(), c"pipeline".as_ptr());
        // SAFETY: LLVM copies the slice and the name, into a buffer that is ours.
        unsafe {
            Bytes::own(core::LLVMCreateMemoryBufferWithMemoryRangeCopy(
                start,
                bytes.len(),
                name,
            ))
        }
    }

    /// # Safety
    /// The buffer is live, and nothing else owns it.
    pub unsafe fn own(raw: *mut LLVMMemoryBuffer) -> Bytes {
        Owned(raw, core::LLVMDisposeMemoryBuffer)
    }

    pub fn as_slice(&self) -> &[u8] {
        // SAFETY: the buffer is live while it is borrowed, and never changes.
        unsafe {
            slice::from_raw_parts(
                core::LLVMGetBufferStart(self.0).cast(),
                core::LLVMGetBufferSize(self.0),
            )
        }
    }
}

pub struct Context(Owned<LLVMContext>);

impl Context {
    pub fn new() -> Context {
        // SAFETY: a new context is ours.
        Context(unsafe { Owned::new(core::LLVMContextCreate(), core::LLVMContextDispose) })
    }

    /// Takes LLVM's text or its bitcode.
    pub fn parse(&self, bytes: &[u8]) -> Result<Code<'_>, String> {
        let (buffer, mut module, mut reason) =
            (Bytes::copy_of(bytes), ptr::null_mut(), ptr::null_mut());
        // LLVM 21 has only the older entry point, which takes the buffer over.
        #[cfg(llvm_21)]
        #[allow(deprecated)]
        let (parse, buffer) = (ir_reader::LLVMParseIRInContext, buffer.release());
        #[cfg(not(llvm_21))]
        let (parse, buffer) = (ir_reader::LLVMParseIRInContext2, buffer.raw());
        // SAFETY: the context and the buffer are live. The parser gives us a module or a message.
        unsafe {
            if parse(self.raw(), buffer, &mut module, &mut reason) != 0 {
                return Err(message(reason));
            }
            Ok(Code(
                Owned::new(module, core::LLVMDisposeModule),
                PhantomData,
            ))
        }
    }

    pub fn raw(&self) -> LLVMContextRef {
        self.0.raw()
    }
}

/// A module of LLVM's IR.
pub struct Code<'c>(Owned<LLVMModule>, PhantomData<&'c Context>);

impl Code<'_> {
    pub fn verify(&self) -> Result<(), String> {
        let (action, mut reason) = (
            analysis::LLVMVerifierFailureAction::LLVMReturnStatusAction,
            ptr::null_mut(),
        );
        // SAFETY: the module is live, and the verifier gives us a message either way.
        unsafe {
            let is_broken = analysis::LLVMVerifyModule(self.raw(), action, &mut reason) != 0;
            let reason = message(reason);
            if is_broken { Err(reason) } else { Ok(()) }
        }
    }

    pub fn raw(&self) -> LLVMModuleRef {
        self.0.raw()
    }

    pub fn release(self) -> LLVMModuleRef {
        self.0.release()
    }
}

/// A name for LLVM to read.
pub fn c_string(text: &str) -> Result<CString, super::Error> {
    CString::new(text)
        .map_err(|_| super::Error(format!("`{}` holds a zero byte", text.escape_debug())))
}

/// Takes over a string that LLVM has made for its caller.
///
/// # Safety
/// It is such a string, and is not used again.
pub unsafe fn message(raw: *mut c_char) -> String {
    // SAFETY: the string ends in a zero, and is ours to free.
    unsafe {
        let text = Owned::new(raw, core::LLVMDisposeMessage);
        CStr::from_ptr(text.raw()).to_string_lossy().into_owned()
    }
}

/// Takes over the outcome of a call.
///
/// # Safety
/// It is null or fresh from LLVM, and is not used again.
pub unsafe fn outcome(raw: error::LLVMErrorRef) -> Result<(), String> {
    if raw.is_null() {
        return Ok(());
    }
    // SAFETY: taking an error's message consumes it, and the message is ours to free.
    unsafe {
        let text = Owned::new(
            error::LLVMGetErrorMessage(raw),
            error::LLVMDisposeErrorMessage,
        );
        Err(CStr::from_ptr(text.raw()).to_string_lossy().into_owned())
    }
}
