//! C source, compiled and loaded into this process.

use std::ffi::{CStr, CString, c_void};
use std::process::Command;

/// A shared library, which is never unloaded.
pub struct CLibrary(*mut c_void);

impl CLibrary {
    /// Compiles strict C11 that has no constructor, with these further options.
    pub fn build(source: &str, options: &[&str]) -> CLibrary {
        let folder = tempfile::tempdir().unwrap();
        let (file, library) = (folder.path().join("lib.c"), folder.path().join("lib.so"));
        std::fs::write(&file, source).unwrap();
        let mut cc = Command::new("cc");
        cc.args(["-std=c11", "-pedantic-errors", "-shared", "-fPIC"]);
        cc.arg(&file).arg("-o").arg(&library).args(options);
        let output = cc.output().expect("these tests need `cc`");
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{complaint}");
        let path = CString::new(library.to_str().unwrap()).unwrap();
        // SAFETY: The path is a C string, and loading runs no code of the library's.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) };
        assert!(!handle.is_null(), "the library loads");
        CLibrary(handle)
    }

    pub fn address(&self, symbol: &CStr) -> *mut c_void {
        // SAFETY: The handle is open, and the name is a C string.
        unsafe { libc::dlsym(self.0, symbol.as_ptr()) }
    }
}
