//! The C interface on Windows, under Wine. `.ci/windows` gets the tools and runs these.

use crate::hosts::{EXPECTED, stencils};
use crate::library::{Folder, run};
use halide_c::interface::{self as c_interface, Source};
use halide_core::ir::Target;

const MINGW: &str = "x86_64-w64-mingw32-gcc";

fn for_windows(name: &str) -> Folder {
    let levels = Target::levels("x86_64-pc-windows-gnu");
    Folder::new(name, levels.into_iter().rev().collect())
}

#[test]
#[ignore = "it needs the tools of `.ci/windows`"]
fn the_stencils_have_the_same_bits() {
    let folder = for_windows("windows stencils");
    let printed = stencils(&folder, Folder::library, MINGW, &["wine"]);
    assert_eq!(printed.replace("\r\n", "\n"), *EXPECTED);
}

#[test]
#[ignore = "it needs the tools of `.ci/windows`"]
fn the_pool_has_threads_and_an_absent_driver_is_an_error() {
    let folder = for_windows("windows runtime");
    let runtime = c_interface::runtime().map(|(stem, source)| folder.object(stem, &source));
    let main = folder.write("main.c", include_str!("windows.c"));
    run(folder.command(MINGW).arg(main).args(runtime));
    let printed = run(folder.command("wine").arg("a.exe"));
    assert!(printed.contains("nvcuda.dll cannot be loaded"), "{printed}");
}

/// There is no MSVC here, but Clang stands in for it with the same macros and intrinsics.
#[test]
#[ignore = "it needs the tools of `.ci/windows`"]
fn msvc_finds_the_features_that_gcc_finds() {
    let folder = for_windows("windows features");
    let detection = include_str!("../../c/src/interface/runtime/cpu.c");
    let (detection, _) = detection.split_once("static bool has_features").unwrap();
    let text = format!(
        "#include <stddef.h>
        char *strcat(char *, const char *);
        int puts(const char *);
        {detection}
        int main(void) {{ char list[256] = \"\"; list_features(list); puts(list); return 0; }}"
    );
    let source = folder.write("features.c", &text);
    let is_cpp = false;
    let by_gcc = folder.object("gcc", &Source { text, is_cpp });
    let as_msvc = ["--target=x86_64-pc-windows-msvc", "-ffreestanding"];
    let mut clang = folder.command("clang");
    run(clang.args(as_msvc).args(["-c", "-omsvc.o", &source]));
    let [expected, found] = [&by_gcc, "msvc.o"].map(|object| {
        run(folder.command(MINGW).arg(object));
        run(folder.command("wine").arg("a.exe"))
    });
    assert!(expected.contains("sse4.2 "), "{expected}");
    assert_eq!(found, expected);
}
