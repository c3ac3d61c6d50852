//! Runs machine code on the C interface's runtime, in this process.

use halide_core::ir::Function;
use halide_harness::{CLibrary, Native};
use halide_llvm::Entry;
use halide_rt::runtime;
use std::ffi::c_void;
use std::sync::{LazyLock, Mutex};

/// An entry that calls `chosen` with the C runtime's table, in place of the one that it is given.
const FORWARDER: &str = r#"
halide_rt_entry *chosen;

int32_t forward(const void *table, const void *const *arguments) {
    struct halide_rt_pipeline pipeline = {.name = "run"};
    struct halide_rt_level level = {.entry = chosen};
    Call call = {.table = TABLE, .pipeline = &pipeline, .level = &level};
    (void)table;
    return chosen(&call, arguments);
}
"#;

struct Library {
    chosen: &'static mut Option<runtime::Entry>,
    forward: Entry,
}

static LIBRARY: LazyLock<Mutex<Library>> = LazyLock::new(|| Mutex::new(build()));

fn build() -> Library {
    let [(_, source), _] = halide_c::interface::runtime();
    let options = ["-O2", "-Wall", "-Wextra", "-Werror", "-pthread"];
    let library = CLibrary::build(&(source.text + FORWARDER), &options);
    let [chosen, forward] = [c"chosen", c"forward"].map(|it| library.address(it));
    // SAFETY: The library is never unloaded, and `FORWARDER` gives the two symbols these types.
    unsafe {
        Library {
            chosen: &mut *chosen.cast(),
            forward: std::mem::transmute::<*mut c_void, Option<Entry>>(forward).unwrap(),
        }
    }
}

/// Gives `work` a stand-in for `native`, the code of `function`, that runs it on the C runtime.
pub fn on_c_runtime(function: &Function, native: &Native, work: impl FnOnce(&Native)) {
    let mut library = LIBRARY
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner());
    *library.chosen = Some(native.entry());
    // SAFETY: `forward` runs this function's code, for as long as the lock is held.
    work(&unsafe { Native::at(function, library.forward) });
}
