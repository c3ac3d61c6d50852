//! `cargo halide`, installed from git as a user installs it.

use crate::origin;
use crate::project::*;
use std::ffi::OsString;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

/// A `PATH` that starts with the installed binary's folder.
static PATH: LazyLock<OsString> = LazyLock::new(|| {
    let root = lasting_folder("installed");
    let mut install =
        Project::new("installer").cargo("install cargo-halide --debug --locked --force");
    succeed(
        install
            .current_dir(env::temp_dir())
            .args(["--git", &origin::URL, "--root"])
            .arg(&root),
    );
    let rest = env::var_os("PATH").unwrap();
    env::join_paths(
        [root.join("bin")]
            .into_iter()
            .chain(env::split_paths(&rest)),
    )
    .unwrap()
});

pub fn halide(project: &Project, arguments: &str) -> Command {
    let mut command = project.cargo(&format!("halide {arguments}"));
    command.env("PATH", &*PATH);
    command
}

#[track_caller]
pub fn output(project: &Project, arguments: &str) -> String {
    succeed(&mut halide(project, arguments)).stdout
}

const BLUR: &str = "use halide_rt::prelude::*;
#[pipeline]
pub fn blur(input: In<u8, 2>, #[default(3)] divisor: u8) -> Out<u8, 2> {
    let halves = |x, y| input(x, y) / divisor;
    let rows = |x, y| halves(x - 1, y) + halves(x + 1, y);
    let both = |x, y| rows(x, y - 1) + rows(x, y + 1);
    #[schedule]
    {
        both.split(y, yo, yi, 8).parallel(yo);
        rows.compute_at(both, yo).vectorize(x, 16);
    }
    #[schedule(plain)]
    {}
    both
}
#[cfg(feature = \"extra\")]
#[pipeline(instances(T = [u8, f32]))]
pub fn fill<T: Element>() -> Out<T, 1> { |x| x as T }
";

fn with_blur(name: &str) -> Project {
    let project = Project::new(name);
    project.append(
        "Cargo.toml",
        "\n[features]\nall = [\"extra\"]\nextra = []\n",
    );
    project.write("src/lib.rs", BLUR);
    project
}

#[test]
fn list_shows_every_target_and_reports_mistakes() {
    let project = with_blur("listed");
    project.write("tests/check.rs", &adder("add", "1"));
    let expected = "\
listed/blur at src/lib.rs:3:8
  blur(input: In<u8, 2>, divisor: u8, both: Out<u8, 2>)
  schedules: default, plain
check/add at tests/check.rs:4:8
  add(input: In<u8, 1>, sum: Out<u8, 1>)
  schedules: default";
    assert_eq!(output(&project, "list"), expected);
    assert_has(&output(&project, "list --features all"), "fill-f32(");

    project.replace("tests/check.rs", "+ 1", "+ missing");
    assert_has(
        &fail(&mut halide(&project, "list")),
        "error: tests/check.rs:5:30: ",
    );
}

#[test]
fn show_gives_the_loops_and_what_each_stage_costs() {
    let project = with_blur("shown");
    let text = output(&project, "show blur::default --size 32x16");
    assert_has(&text, "parallel yo:");
    let row = |stage: &str| {
        let line = text.lines().find(|line| line.starts_with(stage)).unwrap();
        line.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    // Two strips of 8 rows each compute 10, of the 18 that are needed.
    assert_eq!(row("rows"), "rows 0..32 × -1..17 320 bytes 1.11×");
    assert_eq!(row("halves"), "halves none at each use");
    assert_eq!(row("both"), "both 0..32 × 0..16 output");

    assert_has(&output(&project, "show blur --passes"), "# blur.plain.");
    assert_has(
        &output(&project, "show blur::plain --after flatten-storage"),
        "## After flatten storage",
    );
    assert_has(&output(&project, "show blur::default --llvm"), "<16 x i8>");
    assert_has(
        &output(
            &project,
            "show blur::default --asm --target aarch64-unknown-linux-gnu",
        ),
        ".16b",
    );
    assert_has(
        &output(&project, "show blur::plain --size 100000x100000"),
        "give a smaller --size",
    );
}

#[test]
fn kernels_are_shown_and_emitted() {
    let project = with_blur("launched");
    project.replace(
        "src/lib.rs",
        "    {}",
        "    { both.gpu_tile([x, y], [xo, yo], [xi, yi], [8, 8]); }",
    );
    output(
        &project,
        "emit blur::plain --kind ptx,opencl,llvm --device opencl -o out",
    );
    let emitted = |extension| {
        let path = format!("out/x86_64-unknown-linux-gnu/blur_plain.baseline.{extension}");
        fs::read_to_string(project.root.join(path)).unwrap()
    };
    for (view, extension, mark) in [("ptx", "ptx", ".entry"), ("opencl", "cl", "__kernel")] {
        assert_has(
            &output(&project, &format!("show blur::plain --{view}")),
            mark,
        );
        assert_has(&emitted(extension), mark);
        assert_eq!(emitted("ll").contains(mark), view == "opencl");
    }
    assert_has(&output(&project, "show blur::default --ptx"), "no kernel");
}

#[test]
fn bad_input_gets_one_line_and_an_exit_code() {
    let project = with_blur("misused");
    project.write("examples/again.rs", &adder("blur", "1"));
    project.write("empty/Cargo.toml", "[workspace]");
    for (arguments, code, message) in [
        ("show sharpen", 1, "there is no pipeline `sharpen`"),
        (
            "show blur",
            1,
            "there is a `blur` at each of src/lib.rs:3:8, examples/again.rs:4:8",
        ),
        ("show misused/blur::quick", 1, "has no instance or schedule"),
        (
            "show again/blur --after lunch",
            1,
            "there is no pass `lunch`: the passes are build loops",
        ),
        (
            "list --features none",
            1,
            "the package has no feature `none`",
        ),
        ("list --cpu v9", 1, "there is no CPU level `v9`"),
        ("list --target nowhere", 1, "nowhere"),
        (
            "list --manifest-path absent/Cargo.toml",
            1,
            "cannot read absent/Cargo.toml",
        ),
        ("list --manifest-path empty/Cargo.toml", 1, "has no package"),
        ("emit", 1, "two functions would be called `blur`"),
        ("emit --kind video", 2, "invalid value 'video'"),
        ("show blur --size 0", 2, "invalid value '0'"),
        ("frobnicate", 2, "unrecognized subcommand"),
    ] {
        let ended = halide(&project, arguments).output().unwrap();
        assert_has(
            String::from_utf8_lossy(&ended.stderr)
                .lines()
                .next()
                .unwrap(),
            message,
        );
        assert_eq!(ended.status.code(), Some(code), "{arguments}");
    }
    assert_has(&output(&project, "--help"), "prebuild");
}

#[test]
fn emit_writes_for_each_target_or_writes_nothing() {
    let project = with_blur("emitted");
    let targets = "--target x86_64-unknown-linux-gnu,aarch64-unknown-linux-gnu";
    output(
        &project,
        &format!("emit blur::plain --kind object,asm,c,html --cpu baseline -o out {targets}"),
    );
    for (architecture, machine) in [("x86_64", 62), ("aarch64", 183)] {
        let path = project.root.join(format!(
            "out/{architecture}-unknown-linux-gnu/blur_plain.baseline.o"
        ));
        let object = fs::read(&path).unwrap();
        assert_eq!((&object[..4], object[18]), (&b"\x7fELF"[..], machine));
        for extension in ["s", "c", "html"] {
            assert_has(
                &fs::read_to_string(path.with_extension(extension)).unwrap(),
                "blur_plain",
            );
        }
    }
    project.replace("src/lib.rs", "    {}", "    { both.parallel(z); }");
    assert_has(
        &fail(&mut halide(&project, "emit -o never")),
        "src/lib.rs:13:21: ",
    );
    assert!(!project.root.join("never").exists());
}

#[test]
fn prebuilt_code_needs_no_llvm_and_is_never_stale() {
    let project = Project::new("published");
    project.replace(
        "Cargo.toml",
        "halide-build-support = { ",
        "halide-build-support = { default-features = false, ",
    );
    project.append("Cargo.toml", "\n[features]\nloud = []\n");
    let amounts = "#[cfg(feature = \"loud\")] const AMOUNT: u8 = 9; #[cfg(not(feature = \"loud\"))] const AMOUNT: u8 = 1;";
    project.write(
        "src/main.rs",
        &(amounts.to_owned() + &adder("add", "AMOUNT") + &printer(&["add"])),
    );
    let tree = project.run("tree");
    assert!(
        tree.contains("halide-core") && !tree.contains("llvm") && !tree.contains("halide-lower"),
        "{tree}"
    );
    let assert_is_refused = |problem: &str| {
        let errors = fail(&mut project.cargo("build --message-format short"));
        assert_has(&errors, "src/main.rs:4:8: error: halide-prebuilt/");
        assert_has(&errors, problem);
        assert_has(&fail(&mut halide(&project, "prebuild --check")), problem);
    };
    assert_is_refused("is missing");
    succeed(project.cargo("doc --no-deps").env("DOCS_RS", "1"));

    output(&project, "prebuild");
    output(&project, "prebuild --keep --features loud");
    output(&project, "prebuild --check");
    assert_eq!(
        succeed(project.cargo("run").env_remove("HALIDE_CPUS")).stdout,
        "[1]"
    );
    assert_eq!(project.run("run --features loud"), "[9]");

    project.replace("src/main.rs", "= 1;", "= 2;");
    assert_is_refused("is stale");
    output(&project, "prebuild");
    assert_eq!(project.run("run"), "[2]");

    let archive = fs::read_dir(project.root.join("halide-prebuilt"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let mut bytes = fs::read(&archive).unwrap();
    bytes[200] ^= 1;
    fs::write(&archive, &bytes).unwrap();
    assert_is_refused("is damaged");
    bytes[0] = 99;
    fs::write(&archive, &bytes).unwrap();
    assert_is_refused("has version 99 of the format, which only a later release reads");
}

#[test]
fn a_kernel_describes_itself_in_the_list_and_to_c() {
    let project = Project::new("reflected");
    let source = "use halide_rt::prelude::*;
        #[derive(Clone, Copy)] #[repr(C)] pub struct Tone { lift: u8, gain: f32 }
        #[kernel] pub fn first(level: u8) -> u8 { level }
        #[kernel] pub fn tone(pixel: [u8; 4], y: i32, #[uniform] tone: Tone) -> f32 { (pixel[0] + tone.lift) as f32 * tone.gain + y as f32 }";
    project.write("src/lib.rs", source);
    assert_has(
        &output(&project, "list"),
        "kernel 1, signature 0x37 (in out usr y kernel)\n  uniform tone.lift at byte 0 of 8\n  uniform tone.gain at byte 4 of 8",
    );

    output(&project, "emit tone::default --cpu baseline -o out");
    let program = r#"#include <stdio.h>
        #include "tone.h"
        int main(void) {
            const struct halide_rt_kernel_metadata *kernel = tone_kernel_metadata();
            printf("%s %u %x ", kernel->name, kernel->ordinal, kernel->signature);
            printf("%u %u %s %u", kernel->inputs[0].components, kernel->outputs[0].type_bits,
                kernel->uniforms[1].name, kernel->uniforms[1].offset);
        }"#;
    project.write("main.c", program);
    let folder = "out/x86_64-unknown-linux-gnu";
    succeed(
        Command::new("cc")
            .args([
                "main.c", "-I", folder, "-L", folder, "-ltone", "-pthread", "-lm",
            ])
            .current_dir(&project.root),
    );
    let printed = succeed(&mut Command::new(project.root.join("a.out"))).stdout;
    assert_eq!(printed, "tone 1 37 4 32 tone.gain 4");
}
