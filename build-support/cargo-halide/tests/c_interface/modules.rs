//! What a module holds beside its functions, as a C program finds it.

use crate::library::{Folder, run};
use halide_core::ir::{ConstantBuffer, Cpu, ExternalCode, Linkage, Module, Target};
use halide_core::with_large_stack;
use halide_llvm::{self as llvm, Output};

const CALLS_OUT: &str = r#"unsafe extern "C" { safe fn twice(v: i32) -> i32; safe fn next(v: i32) -> i32; }
    #[pipeline] pub fn outer(input: In<i32, 0>) -> Out<i32, 0> { || twice(next(input())) }"#;
const SEVEN: &str = "#[pipeline] fn seven() -> Out<i32, 0> { || 7 }";
const TWICE: &str = "define i32 @twice(i32 %v) {\n  %sum = add i32 %v, %v\n  ret i32 %sum\n}\n";

fn folder(name: &str) -> Folder {
    Folder::new(name, llvm::host_targets()[..1].into())
}

fn compile(module: &Module, output: Output) -> Result<Vec<u8>, String> {
    with_large_stack(|| llvm::compile(module, output)).map_err(|error| error.to_string())
}

fn code(bytes: impl Into<Vec<u8>>) -> ExternalCode {
    let (name, bytes) = ("other.ll".to_owned(), bytes.into());
    ExternalCode::Llvm { name, bytes }
}

#[test]
fn one_object_holds_functions_buffers_submodules_and_bitcode() {
    let folder = folder("whole");
    let mut inner = folder.modules("inner", SEVEN, |_| {}).remove(0);
    inner.functions[0].interface.linkage = Linkage::Internal;
    inner.external_code.push(code(format!(
        "{TWICE}declare i32 @{0}(ptr, ptr)
        define i32 @next(i32 %v) {{
          %result = alloca i32
          %buffer = alloca [3 x ptr]
          %arguments = alloca ptr
          store ptr %result, ptr %buffer
          store ptr %buffer, ptr %arguments
          call i32 @{0}(ptr null, ptr %arguments)
          %seven = load i32, ptr %result
          %sum = add i32 %v, %seven
          ret i32 %sum
        }}",
        inner.functions[0].name
    )));
    let hidden = inner.functions[0].name.clone();
    let mut whole = Module::new(inner.target.clone(), Vec::new());
    whole
        .external_code
        .push(code(compile(&inner, Output::Bitcode).unwrap()));
    let (name, bytes) = ("table".to_owned(), vec![3, 0, 255]);
    whole.buffers.push(ConstantBuffer { name, bytes });
    let arm = Folder::new(
        "whole for arm",
        vec![Target::new("aarch64-unknown-linux-gnu", Cpu::Baseline)],
    );
    let submodule = arm.modules("far", SEVEN, |_| {}).remove(0);
    let embedded = compile(&submodule, Output::Object).unwrap();
    whole.submodules.push(("far_code".to_owned(), submodule));
    for module in folder.modules("outer", CALLS_OUT, |_| {}) {
        whole = whole.link(module).unwrap();
    }

    let caller = format!(
        r#"#include "halide_rt.h"
        #include "whole.h"
        #include <stdio.h>
        extern const uint8_t table[], far_code[];
        extern const uint64_t table_size, far_code_size;
        int {hidden} = 0; /* It links only if the function is internal. */
        int main(void) {{
            int32_t given = 5, found = 0;
            halide_buffer_t input = {{.host = (uint8_t *)&given, .type = {{0, 32, 1}}}}, output = input;
            output.host = (uint8_t *)&found;
            int status = outer(&input, &output);
            fwrite(far_code, 1, far_code_size, fopen("embedded", "wb"));
            printf("%d %d %d %d %d", status, found, (int)table_size, table[2], (int)((uintptr_t)table % 64));
        }}"#
    );
    let mut files = folder.library("whole", &[whole]);
    files.extend([folder.runtime(), folder.write("main.c", caller)]);
    run(folder
        .command("cc")
        .args(["-pthread", "-o", "main"])
        .args(files));
    assert_eq!(
        run(&mut folder.command(folder.path.join("main"))),
        "0 24 3 255 0"
    );
    assert_eq!(
        std::fs::read(folder.path.join("embedded")).unwrap(),
        embedded
    );
}

#[test]
fn clashes_and_bad_external_code_are_errors() {
    let folder = folder("clashes");
    let module = folder.modules("seven", SEVEN, |_| {}).remove(0);
    let with_buffer = |name: &str| {
        let mut other = Module::new(module.target.clone(), Vec::new());
        let (name, bytes) = (name.to_owned(), Vec::new());
        other.buffers.push(ConstantBuffer { name, bytes });
        other
    };
    let clash = module.clone().link(with_buffer("seven_argv"));
    assert_eq!(clash.unwrap_err(), "both modules define `seven_argv`");
    let clash = with_buffer("a").link(with_buffer("a_size"));
    assert_eq!(clash.unwrap_err(), "both modules define `a_size`");
    assert!(
        compile(&with_buffer("a\0"), Output::Object)
            .unwrap_err()
            .contains("cannot be called")
    );

    let mut truncated = compile(&module, Output::Bitcode).unwrap();
    truncated.truncate(truncated.len() / 8 * 4);
    for (bytes, reason) in [
        (b"int twice(int);".to_vec(), "expected top-level entity"),
        (truncated, "error"),
        (
            b"target triple = \"riscv64-unknown-linux-gnu\"".to_vec(),
            "it is for riscv64",
        ),
        (
            TWICE.replace("twice", &module.functions[0].name).into(),
            "multiply defined",
        ),
    ] {
        let mut module = module.clone();
        module.external_code.push(code(bytes));
        let error = compile(&module, Output::Object).unwrap_err();
        assert!(
            error.starts_with("cannot link other.ll: ") && error.contains(reason),
            "{error}"
        );
    }
}

#[test]
fn emit_links_other_code_and_checks_alignment() {
    let folder = folder("linked");
    folder.write(
        "Cargo.toml",
        "[package]\nname = \"linked\"\n[lib]\npath = \"lib.rs\"\n[workspace]\n",
    );
    folder.write("lib.rs", CALLS_OUT);
    folder.write("twice.ll", TWICE);
    run(folder.command("cc").args([
        "-c",
        &folder.write("next.c", "int next(int v) { return v + 1; }"),
    ]));
    let triple = &folder.targets[0].triple;
    let emit = |arguments: &str| {
        let mut command = folder.command(env!("CARGO_BIN_EXE_cargo-halide"));
        command
            .args(["emit", "-o", ".", "--target", triple])
            .args(arguments.split(' '));
        command
    };
    run(&mut emit(
        "--link twice.ll --link next.o --align input=64 --kind library,bitcode",
    ));
    let bitcode = std::fs::read(folder.path.join(triple).join("outer.baseline.bc")).unwrap();
    assert!(bitcode.starts_with(b"BC\xc0\xde"));
    for (arguments, reason) in [
        ("--align input=3", "give a power of two"),
        ("--align other=8", "has no buffer `other`"),
        ("--link next.c", "give a .bc or .ll file"),
        ("--link absent.o", "cannot read absent.o"),
        ("--kind ptx", "none of these functions has a kernel"),
    ] {
        let error = String::from_utf8(emit(arguments).output().unwrap().stderr).unwrap();
        assert!(error.contains(reason), "{error}");
    }

    let caller = "#include \"halide_rt.h\"\n#include \"outer.h\"
        int main(void) {
            _Alignas(64) int32_t values[2] = {5, 0};
            halide_buffer_t first = {.host = (uint8_t *)values, .type = {0, 32, 1}}, second = first;
            second.host += 4;
            return outer(&first, &second) || values[1] != 12 || outer(&second, &first) != -24;
        }";
    let flags = [
        "-I", triple, "-L", triple, "-louter", "-pthread", "-o", "main",
    ];
    run(folder
        .command("cc")
        .arg(folder.write("main.c", caller))
        .args(flags));
    run(&mut folder.command(folder.path.join("main")));
}

#[test]
fn emit_bundles_several_pipelines_into_one_library() {
    let folder = Folder::native("bundle");
    folder.write(
        "Cargo.toml",
        "[package]\nname = \"bundle\"\n[lib]\npath = \"lib.rs\"\n[workspace]\n",
    );
    let scaler = |name: &str, options: &str| {
        format!(
            "#[pipeline{options}] pub fn {name}(input: In<f32, 1>, by: f32) -> Out<f32, 1> {{
                let out = |x| input(x) * by;
                #[schedule] {{ out.vectorize(x, 8).parallel(x); }}
                #[schedule(gpu)] {{ out.gpu_tile([x], [xo], [xi], [32]); }}
                out
            }}"
        )
    };
    folder.write(
        "lib.rs",
        [
            CALLS_OUT,
            &scaler("exact", ""),
            &scaler("fast", "(fast_math)"),
        ]
        .concat(),
    );
    folder.write(
        "twice.ll",
        TWICE.to_owned() + &TWICE.replace("twice", "next"),
    );
    let triple = &folder.targets[0].triple;
    let emit = |arguments: &str| {
        let mut command = folder.command(env!("CARGO_BIN_EXE_cargo-halide"));
        command
            .args(["emit", "-o", ".", "--target", triple])
            .args(arguments.split(' '));
        command
            .env_remove("HALIDE_CPUS")
            .env_remove("HALIDE_PIPELINES");
        command
    };
    let written = run(&mut emit(
        "--bundle filters --link twice.ll --kind library,ptx",
    ));
    let names = written.lines().filter_map(|line| line.rsplit('/').next());
    assert_eq!(
        Vec::from_iter(names).join(" "),
        "exact_gpu.baseline.ptx fast_gpu.baseline.ptx filters.h halide_rt.h libfilters.a"
    );
    for (arguments, reason) in [
        ("--bundle ../filters", "give a name of letters"),
        (
            "--bundle halide_rt",
            "two files would be called `halide_rt.h`",
        ),
        ("--link twice.ll", "or give --bundle"),
    ] {
        let error = String::from_utf8(emit(arguments).output().unwrap().stderr).unwrap();
        assert!(error.contains(reason), "{error}");
    }

    let caller = r#"#include "halide_rt.h"
        #include "filters.h"
        #include <stdio.h>
        int main(void) {
            float a[20] = {[19] = 1.5f}, b[20];
            halide_dimension_t dim = {0, 20, 1, 0};
            halide_buffer_t first = {.host = (uint8_t *)a, .type = {2, 32, 1}, .dimensions = 1, .dim = &dim}, second = first;
            second.host = (uint8_t *)b;
            int32_t given = 5, found = 0;
            halide_buffer_t input = {.host = (uint8_t *)&given, .type = {0, 32, 1}}, output = input;
            output.host = (uint8_t *)&found;
            int status = exact(&first, 2, &second) || fast(&second, 3, &first) || outer(&input, &output);
            printf("%d %g %d %s", status, a[19], found, fast_gpu_metadata()->name);
        }"#;
    let flags = [
        "-I",
        triple,
        "-L",
        triple,
        "-lfilters",
        "-pthread",
        "-ldl",
        "-o",
        "main",
    ];
    run(folder
        .command("cc")
        .arg(folder.write("main.c", caller))
        .args(flags));
    for level in &folder.targets {
        let mut program = folder.command(folder.path.join("main"));
        assert_eq!(
            run(program.env("HALIDE_CPU", level.cpu.name())),
            "0 9 20 fast_gpu"
        );
    }
}
