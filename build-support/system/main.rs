//! The C interface with outside tools: Halide's wheel, cross compilers and qemu.
//!
//! `HALIDE_PYTHON` names a Python that has Halide 21, unless `python3` does.

#[path = "../tests/c_interface/library.rs"]
mod library;

use halide_build_support::c_interface::runtime;
use halide_core::ir::{Cpu, Target};
use library::{Folder, run};

const BLUR: &str = "#[pipeline]
fn blur(input: In<u16, 2>, #[range(1..=9)] #[default(3)] divisor: u16) -> Out<u16, 2> {
    let across = |x, y| (input(x, y) + input(x + 1, y) + input(x + 2, y)) / divisor;
    let output = |x, y| (across(x, y) + across(x, y + 1) + across(x, y + 2)) / divisor;
    #[schedule]
    {
        output.parallel(y).vectorize(x, 8);
        across.compute_root();
    }
    output
}";

#[test]
fn a_program_for_halide_relinks_unchanged() {
    for (place, name) in ["blur", "filters::blur"].into_iter().enumerate() {
        let folder = Folder::native(&format!("relink {place}"));
        let python = std::env::var_os("HALIDE_PYTHON").unwrap_or("python3".into());
        let generator = folder.write("blur.py", include_str!("blur.py"));
        let include = run(folder.command(python).args([&generator, name]));
        let mut ours = folder.export("ours", name, BLUR, |_| {});
        ours.push(folder.object("runtime.o", &runtime()));

        // The caller is compiled once, against Halide's headers. It also compiles against ours.
        let caller = folder.write("caller.cpp", include_str!("caller.cpp"));
        let flags = [
            "-std=c++17",
            "-I",
            include.trim(),
            &format!("-DBLUR={name}"),
            &caller,
        ];
        run(folder.command("c++").args(flags).args([
            "-DHEADER=\"theirs.h\"",
            "-c",
            "-o",
            "caller.o",
        ]));
        run(folder.command("c++").args(flags).args([
            "-DHEADER=\"ours.h\"",
            "-include",
            "ours.h",
            "-fsyntax-only",
        ]));
        let [expected, found] = [vec!["theirs.a".to_owned()], ours].map(|library| {
            run(folder
                .command("c++")
                .args(["-pthread", "-o", "caller", "caller.o"])
                .args(library)
                .arg("-ldl"));
            run(&mut folder.command(folder.path.join("caller")))
        });
        assert!(expected.starts_with("call 0\n"), "{expected}");
        assert_eq!(found, expected);
    }
}

/// What `stencils.c` prints, with the gallery's integer and float stencils.
fn stencils(folder: &Folder, compiler: &str, emulator: Option<&str>) -> String {
    let colour = include_str!("../../examples/src/gallery/colour.rs");
    let in_gallery = |file: &str| {
        format!(
            "mod colour {{ {colour} }} mod own {{ {} }}",
            file.replace("fast_math", "")
        )
    };
    let mut objects = vec![folder.object("runtime.o", &runtime())];
    objects.extend(folder.export(
        "blur",
        "blur",
        &in_gallery(include_str!("../../examples/src/gallery/blur.rs")),
        |_| {},
    ));
    objects.extend(folder.export(
        "harris",
        "harris",
        &in_gallery(include_str!("../../examples/src/gallery/harris.rs")),
        |_| {},
    ));
    objects.push(folder.write("stencils.c", include_str!("stencils.c")));
    run(folder
        .command(compiler)
        .args(["-static", "-pthread", "-o", "stencils"])
        .args(objects)
        .arg("-lm"));
    let program = folder.path.join("stencils");
    match emulator {
        Some(emulator) => run(folder.command(emulator).arg(program)),
        None => run(&mut folder.command(program)),
    }
}

#[test]
fn other_processors_give_the_same_bits() {
    let expected = stencils(&Folder::native("stencils"), "cc", None);
    for (triple, compiler, emulator) in [
        (
            "aarch64-unknown-linux-gnu",
            "aarch64-linux-gnu-gcc",
            "qemu-aarch64",
        ),
        (
            "armv7-unknown-linux-gnueabihf",
            "arm-linux-gnueabihf-gcc",
            "qemu-arm",
        ),
        (
            "powerpc64le-unknown-linux-gnu",
            "powerpc64le-linux-gnu-gcc",
            "qemu-ppc64le",
        ),
        (
            "mipsel-unknown-linux-gnu",
            "mipsel-linux-gnu-gcc",
            "qemu-mipsel",
        ),
        (
            "riscv64gc-unknown-linux-gnu",
            "riscv64-linux-gnu-gcc",
            "qemu-riscv64",
        ),
    ] {
        let folder = Folder::new(triple, vec![Target::new(triple, Cpu::Baseline)]);
        assert_eq!(
            stencils(&folder, compiler, Some(emulator)),
            expected,
            "{triple}"
        );
    }
}
