//! The gallery's integer and float stencils, called from C on other machines.

use crate::library::{Folder, run};
use halide_c::c_source;
use halide_core::ir::{Cpu, Module, Target};
use halide_core::with_large_stack;
use std::sync::LazyLock;

/// The files of a stencil's library, given its name and its modules.
pub type Compile = fn(&Folder, &str, &[Module]) -> Vec<String>;

/// Runs a program that was built for WASI.
const NODE: &str = "const wasi = new (require('node:wasi').WASI)({ version: 'preview1' });
    const code = new WebAssembly.Module(require('node:fs').readFileSync(process.argv[1]));
    process.exitCode = wasi.start(new WebAssembly.Instance(code, wasi.getImportObject()));";

/// What this machine's code prints. The gallery's own tests compare that code with the evaluator.
pub static EXPECTED: LazyLock<String> = LazyLock::new(|| {
    stencils(
        &Folder::native("stencils"),
        Folder::library,
        "cc -pthread",
        &["env"],
    )
});

/// What `stencils.c` prints. The stencils lose their `fast_math`, so that the bits must be the same.
pub fn stencils(folder: &Folder, compile: Compile, compiler: &str, runner: &[&str]) -> String {
    let colour = include_str!("../../../examples/src/gallery/colour.rs");
    let gpu = include_str!("../../../examples/src/gallery/gpu.rs");
    let mut files = vec![
        folder.runtime(),
        folder.write("stencils.c", include_str!("stencils.c")),
    ];
    for (name, own) in [
        (
            "blur",
            include_str!("../../../examples/src/gallery/blur.rs"),
        ),
        (
            "harris",
            include_str!("../../../examples/src/gallery/harris.rs"),
        ),
    ] {
        let source = format!("mod colour {{ {colour} }} mod gpu {{ {gpu} }} mod own {{ {own} }}")
            .replace("fast_math", "");
        files.extend(compile(
            folder,
            name,
            &folder.modules(name, &source, |_| {}),
        ));
    }
    let compiler = Vec::from_iter(compiler.split(' '));
    run(folder
        .command(compiler[0])
        .args(&compiler[1..])
        .args(files)
        .args(["-o", "stencils.exe", "-lm"]));
    run(folder
        .command(runner[0])
        .args(&runner[1..])
        .arg("./stencils.exe"))
}

fn baseline(name: &str, triple: &str) -> Folder {
    Folder::new(name, vec![Target::new(triple, Cpu::Baseline)])
}

macro_rules! emulated {
    ($($name:ident: $triple:literal, $debian:literal, $machine:literal;)*) => {$(
        #[test]
        fn $name() {
            let folder = Folder::new($triple, Target::levels($triple).into_iter().rev().collect());
            let compiler = concat!($debian, "-gcc -static -pthread");
            assert_eq!(stencils(&folder, Folder::library, compiler, &[concat!("qemu-", $machine)]), *EXPECTED);
        }
    )*};
}

emulated! {
    aarch64: "aarch64-unknown-linux-gnu", "aarch64-linux-gnu", "aarch64";
    armv7: "armv7-unknown-linux-gnueabihf", "arm-linux-gnueabihf", "arm";
    powerpc64: "powerpc64le-unknown-linux-gnu", "powerpc64le-linux-gnu", "ppc64le";
    mips: "mipsel-unknown-linux-gnu", "mipsel-linux-gnu", "mipsel";
    riscv64: "riscv64gc-unknown-linux-gnu", "riscv64-linux-gnu", "riscv64";
}

#[test]
fn webassembly() {
    let compiler = "clang --target=wasm32-wasi -msimd128 -Wl,-z,stack-size=1048576";
    let folder = baseline("wasm", "wasm32-wasip1");
    assert_eq!(
        stencils(&folder, Folder::library, compiler, &["node", "-e", NODE]),
        *EXPECTED
    );
}

#[test]
fn portable_c() {
    let as_c: Compile = |folder, name, modules| {
        let files = modules.iter().enumerate().map(|(place, module)| {
            let source = with_large_stack(|| c_source(module)).unwrap();
            folder.write(&format!("{name}.{place}.c"), source)
        });
        files.chain([folder.wrappers(name, modules)]).collect()
    };
    let folder = baseline("portable", &Folder::native("portable").targets[0].triple);
    assert_eq!(stencils(&folder, as_c, "cc -pthread", &["env"]), *EXPECTED);
}
