//! Gives the linker LLVM's C functions, as stubs that call into the library that was opened.
//!
//! inkwell calls `LLVMVerifyModule`, say, as if LLVM were linked in. We define a function of that
//! name, which looks up the real one on its first call and passes its arguments on.

use llvm_sys::prelude::{LLVMTypeRef, LLVMValueRef};
use llvm_sys::{LLVMOpcode, LLVMTypeKind};
use std::ffi::{c_uint, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Acquire, Ordering::Release};

/// A function of the library.
pub struct Symbol {
    name: &'static str,
    /// Null until it has been looked up.
    address: AtomicPtr<c_void>,
}

impl Symbol {
    pub const fn new(name: &'static str) -> Symbol {
        let address = AtomicPtr::new(std::ptr::null_mut());
        Symbol { name, address }
    }

    /// # Panics
    /// If there is no library, which every way into this crate checks first, or it lacks the function.
    pub fn address(&self) -> *mut c_void {
        let mut address = self.address.load(Acquire);
        if address.is_null() {
            let library = super::get().unwrap_or_else(|error| panic!("{error}"));
            // SAFETY: any symbol has an address, and the library is never closed.
            address = match unsafe { library.handle.get::<*mut c_void>(self.name) } {
                Ok(found) => *found,
                Err(_) => panic!("{} has no {}", library.path.display(), self.name),
            };
            self.address.store(address, Release);
        }
        address
    }
}

/// Calls the library's function of this name, which has these types. It needs an `unsafe` block.
macro_rules! call {
    ($name:ident($($parameter:ident: $ty:ty),*) $(-> $result:ty)?) => {{
        use $crate::library::forward::Symbol;
        static SYMBOL: Symbol = Symbol::new(stringify!($name));
        type Function = unsafe extern "C" fn($($ty),*) $(-> $result)?;
        std::mem::transmute::<*mut std::ffi::c_void, Function>(SYMBOL.address())($($parameter),*)
    }};
}

/// Defines a stub for each signature. A build of the tests checks them against llvm-sys's.
macro_rules! stubs {
    ($($name:ident($($parameter:ident: $ty:ty),*) $(-> $result:ty)?;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $ty),*) $(-> $result)? {
            // SAFETY: the function has this signature, and the caller keeps its rules.
            unsafe { call!($name($($parameter: $ty),*) $(-> $result)?) }
        }

        #[cfg(test)]
        #[allow(deprecated)]
        const _: unsafe extern "C" fn($($ty),*) $(-> $result)? = declared::$name;
    )*};
}

pub(super) use {call, stubs};

// The bindings are LLVM 21's, and later versions add members to two enumerations that we read. In
// Rust an unknown member is undefined behaviour, so these two stubs give a known one in its place.

/// LLVM 22 adds `ptrtoaddr`, and 23 splits `br` in two. We look for none of them.
#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMGetInstructionOpcode(instruction: LLVMValueRef) -> c_uint {
    // SAFETY: the function has this signature, and the caller keeps its rules.
    match unsafe { call!(LLVMGetInstructionOpcode(instruction: LLVMValueRef) -> c_uint) } {
        known if known <= LLVMOpcode::LLVMFreeze as c_uint => known,
        _ => LLVMOpcode::LLVMUserOp1 as c_uint,
    }
}

/// LLVM 23 adds types of raw bytes, which are laid out as integers are.
#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMGetTypeKind(ty: LLVMTypeRef) -> c_uint {
    const BYTES: c_uint = 21;
    // SAFETY: the function has this signature, and the caller keeps its rules.
    match unsafe { call!(LLVMGetTypeKind(ty: LLVMTypeRef) -> c_uint) } {
        known if known <= LLVMTypeKind::LLVMTargetExtTypeKind as c_uint => known,
        BYTES => LLVMTypeKind::LLVMIntegerTypeKind as c_uint,
        _ => LLVMTypeKind::LLVMTargetExtTypeKind as c_uint,
    }
}
