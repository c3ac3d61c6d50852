//! What LLVM says while it compiles: its errors, and the size of each function's stack frame.
//!
//! With no handler, LLVM prints an error and ends the process.

use inkwell::attributes::AttributeLoc;
use inkwell::context::Context;
use inkwell::module::Module as Code;
use llvm_sys::LLVMDiagnosticSeverity::LLVMDSError;
use llvm_sys::core::{
    LLVMContextSetDiagnosticHandler, LLVMDisposeMessage, LLVMGetDiagInfoDescription,
    LLVMGetDiagInfoSeverity,
};
use llvm_sys::prelude::LLVMDiagnosticInfoRef;
use std::cell::RefCell;
use std::ffi::{CStr, c_void};

#[derive(Default)]
pub struct Diagnostics {
    errors: RefCell<Vec<String>>,
    /// Each function's name, and the bytes of its frame.
    frames: RefCell<Vec<(String, u64)>>,
}

impl Diagnostics {
    /// Collects what is said about `code` from now on.
    ///
    /// # Safety
    /// `self` does not move or end before the context does.
    pub(crate) unsafe fn listen(&self, context: &Context, code: &Code<'_>) {
        // The only way to learn a frame's size is to ask for a warning about it.
        let warn = context.create_string_attribute("warn-stack-size", "0");
        for function in code
            .get_functions()
            .filter(|function| function.count_basic_blocks() > 0)
        {
            function.add_attribute(AttributeLoc::Function, warn);
        }
        let state = std::ptr::from_ref(self).cast_mut().cast();
        // SAFETY: `self` outlives the context, by this function's contract, and `hear` only ever
        // takes the state for a shared reference.
        unsafe { LLVMContextSetDiagnosticHandler(context.raw(), Some(hear), state) };
    }

    pub(crate) fn first_error(&self) -> Option<String> {
        self.errors.borrow().first().cloned()
    }

    /// The stack that a call of `entry` takes at least: its own frame, and the largest of its tasks'.
    pub fn stack_bytes(&self, entry: &str) -> u64 {
        let frames = self.frames.borrow();
        let largest = |is_entry: bool| {
            let fitting = frames
                .iter()
                .filter(|(name, _)| (name == entry) == is_entry);
            fitting.map(|&(_, bytes)| bytes).max().unwrap_or(0)
        };
        largest(true) + largest(false)
    }
}

extern "C" fn hear(diagnostic: LLVMDiagnosticInfoRef, state: *mut c_void) {
    // SAFETY: LLVM passes a live diagnostic and the state from `listen`. The description is ours to free.
    let (diagnostics, severity, text) = unsafe {
        let description = LLVMGetDiagInfoDescription(diagnostic);
        let text = CStr::from_ptr(description).to_string_lossy().into_owned();
        LLVMDisposeMessage(description);
        (
            &*state.cast::<Diagnostics>(),
            LLVMGetDiagInfoSeverity(diagnostic),
            text,
        )
    };
    match severity {
        LLVMDSError => diagnostics.errors.borrow_mut().push(text),
        _ => diagnostics.frames.borrow_mut().extend(frame_in(&text)),
    }
}

/// Reads `… stack frame size (4160) exceeds limit (0) in function 'blur'`.
fn frame_in(text: &str) -> Option<(String, u64)> {
    let (bytes, rest) = text.split_once("stack frame size (")?.1.split_once(')')?;
    Some((rest.split('\'').nth(1)?.to_owned(), bytes.parse().ok()?))
}
