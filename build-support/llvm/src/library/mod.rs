//! LLVM's shared library, which is opened by its path when it is first needed.
//!
//! Nothing links against LLVM. So a build script needs no help from the system's loader, and an
//! installed `cargo halide` outlives the toolchain that built it. `search` says where the library
//! may be, and `forward` gives inkwell the symbols that it was compiled against.

mod forward;
mod functions;
mod search;

pub use search::VARIABLES;

use crate::{Error, Version};
use std::ffi::c_uint;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

const OLDEST_VERSION: u32 = 21;

/// The back ends that some target uses, by LLVM's names. A library may have been built with fewer.
const BACK_ENDS: [&str; 9] = [
    "X86",
    "AArch64",
    "ARM",
    "PowerPC",
    "RISCV",
    "Mips",
    "LoongArch",
    "WebAssembly",
    "NVPTX",
];

/// A back end has a function to register each of these, except that NVPTX has no parser.
const BACK_END_PARTS: [&str; 5] = [
    "TargetInfo",
    "Target",
    "TargetMC",
    "AsmPrinter",
    "AsmParser",
];

pub struct Library {
    pub path: PathBuf,
    pub version: Version,
    handle: libloading::Library,
}

/// The one LLVM of this process. The error says how to get one.
pub fn get() -> Result<&'static Library, Error> {
    static LIBRARY: OnceLock<Result<Library, String>> = OnceLock::new();
    let library = LIBRARY.get_or_init(|| search::find(Library::open));
    library.as_ref().map_err(Error::new)
}

impl Library {
    /// The error is a phrase about the file.
    fn open(path: &Path) -> Result<Library, String> {
        // SAFETY: the file is LLVM by its name or by the user's word, and any program may load that.
        let handle = unsafe { libloading::Library::new(path) }.map_err(|error| {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            format!("cannot be opened: {cause}")
        })?;
        let version = version_of(&handle).ok_or("is not a recent LLVM")?;
        if version.major < OLDEST_VERSION {
            return Err(format!("is LLVM {version}"));
        }
        register_back_ends(&handle);
        Ok(Library {
            path: path.to_owned(),
            version,
            handle,
        })
    }
}

fn version_of(handle: &libloading::Library) -> Option<Version> {
    type GetVersion = unsafe extern "C" fn(&mut c_uint, &mut c_uint, &mut c_uint);
    let mut version = Version::default();
    // SAFETY: that is the function's type, and it only writes the three numbers.
    unsafe {
        let get_version = handle.get::<GetVersion>("LLVMGetVersion").ok()?;
        get_version(&mut version.major, &mut version.minor, &mut version.patch);
    }
    Some(version)
}

/// Registering is not safe beside a lookup on another thread, so it is all done at once.
fn register_back_ends(handle: &libloading::Library) {
    for back_end in BACK_ENDS {
        for part in BACK_END_PARTS {
            let name = format!("LLVMInitialize{back_end}{part}");
            // SAFETY: that is the function's type, and no other thread has the library yet.
            unsafe {
                if let Ok(register) = handle.get::<unsafe extern "C" fn()>(name.as_str()) {
                    register();
                }
            }
        }
    }
}
