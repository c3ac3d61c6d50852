//! The C interface with outside tools: Halide's wheel, OpenCL, cross compilers, qemu and Node.
//!
//! `HALIDE_PYTHON` names a Python that has Halide 21, unless `python3` does.

mod devices;
mod hosts;
#[path = "../tests/c_interface/library.rs"]
mod library;
mod windows;

use library::{Folder, run};
use std::process::Command;

fn python(folder: &Folder) -> Command {
    folder.command(std::env::var_os("HALIDE_PYTHON").unwrap_or("python3".into()))
}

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
        let generator = folder.write("blur.py", include_str!("blur.py"));
        let include = run(python(&folder).args([&generator, name]));
        let mut ours = folder.export("ours", name, BLUR);
        ours.push(folder.runtime());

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
