//! Pipelines with kernels, called from C and C++.

use crate::library::{Folder, run};
use halide_c::interface::runtime;
use halide_core::ir::{Cpu, Target};

const SMOOTH: &str = "#[pipeline]
fn smooth(input: In<u16, 2>, gain: u8) -> Out<u16, 2> {
    let across = |x, y| input(x, y) + input(x + 1, y);
    let output = |x, y| (across(x, y) + across(x, y + 1)) * gain as u16;
    #[schedule]
    {
        across.compute_root().gpu_tile([x, y], [xo, yo], [xi, yi], [8, 4]);
        output.gpu_tile([x, y], [xo, yo], [xi, yi], [8, 4]);
    }
    output
}";

/// Writes `smooth.h`, and gives the objects of `smooth` and of the whole runtime.
fn library(folder: &Folder) -> Vec<String> {
    let mut objects = folder.export("smooth", "smooth", SMOOTH);
    objects.extend(runtime().map(|(stem, source)| folder.object(stem, &source)));
    objects
}

/// The one that `HALIDE_DEVICE` picks, or else OpenCL's.
fn device() -> String {
    std::env::var("HALIDE_DEVICE").unwrap_or("opencl".into())
}

#[test]
fn c_calls_on_tiles_on_a_device() {
    let source = "#[pipeline]
    fn shift(input: In<i32, 2>) -> Out<i32, 2> {
        let src = input.repeat_edge();
        let output = |x, y| src(x - 2, y) * input.width();
        #[schedule]
        { output.gpu_tile([x, y], [xo, yo], [xi, yi], [8, 4]); }
        output
    }";
    let folder = Folder::native("tiles on a device");
    run(folder
        .command("cc")
        .args(["-std=c11", "-pthread", "-o", "tiles"])
        .arg(folder.write("tiles.c", include_str!("tiles.c")))
        .args(folder.export("shift", "shift", source))
        .args(runtime().map(|(stem, source)| folder.object(stem, &source)))
        .arg("-ldl"));
    let mut caller = folder.command(folder.path.join("tiles"));
    assert_eq!(run(caller.env("HALIDE_DEVICE", device())), "done\n");
}

#[test]
fn halides_own_buffers_live_on_a_device() {
    let folder = Folder::native("devices");
    let mixed = SMOOTH.replace(
        "output.gpu_tile([x, y], [xo, yo], [xi, yi], [8, 4])",
        "output.parallel(y)",
    );
    let objects = [library(&folder), folder.export("mixed", "mixed", &mixed)].concat();
    let include = run(crate::python(&folder).args([
        "-c",
        "import halide; print(halide.__path__[0] + '/include')",
    ]));
    let source = folder.write("devices.cpp", include_str!("devices.cpp"));
    let flags = [
        "-std=c++17",
        "-I",
        include.trim(),
        "-pthread",
        "-o",
        "devices",
    ];
    run(folder
        .command("c++")
        .args(flags)
        .arg(source)
        .args(objects)
        .arg("-ldl"));
    let on = |device: &str| {
        let mut command = folder.command(folder.path.join("devices"));
        command.env("HALIDE_DEVICE", device);
        command
    };
    assert_eq!(run(&mut on(&device())), "done\n");
    for (device, reason) in [
        ("metal", "HALIDE_DEVICE is `metal`"),
        ("opencl:99", "there is no device opencl:99"),
    ] {
        let errors = String::from_utf8(on(device).output().unwrap().stderr).unwrap();
        assert!(
            errors.contains(&format!("status -29: smooth: {reason}")),
            "{errors}"
        );
    }
}

/// What `launches.c` and the stand-in for CUDA's driver print.
fn launches(folder: &Folder, compiler: &str, runner: &[&str]) -> String {
    let driver = folder.write("driver.c", include_str!("driver.c"));
    run(folder
        .command(compiler)
        .args(["-shared", "-fPIC", "-o", "libcuda.so.1", &driver]));
    let source = folder.write("launches.c", include_str!("launches.c"));
    let flags = [
        "-pthread",
        "-o",
        "launches",
        "-Wl,-rpath,$ORIGIN",
        "-L.",
        "-l:libcuda.so.1",
        "-ldl",
    ];
    run(folder
        .command(compiler)
        .arg(source)
        .args(library(folder))
        .args(flags));
    run(folder
        .command(runner[0])
        .args(&runner[1..])
        .arg("./launches")
        .env("HALIDE_DEVICE", "cuda"))
}

#[test]
fn an_aarch64_host_launches_what_this_one_does() {
    let expected = launches(&Folder::native("launches"), "cc", &["env"]);
    // The driver allows 2 × 2 blocks, and each of the two kernels has 3 × 2.
    for piece in ["grid 2 2 1", "grid 1 2 1"] {
        assert_eq!(expected.matches(piece).count(), 4, "{expected}");
    }
    // A second call with a clean input loads nothing, allocates nothing and copies nothing.
    let again = expected.split("again\n").nth(1).unwrap();
    assert!(
        again.lines().all(|line| line.starts_with("launch")),
        "{again}"
    );

    let target = Target::new("aarch64-unknown-linux-gnu", Cpu::Baseline);
    let folder = Folder::new("launches for arm", vec![target]);
    let qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"];
    assert_eq!(launches(&folder, "aarch64-linux-gnu-gcc", &qemu), expected);
}
