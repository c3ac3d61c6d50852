//! The options of `Build`, and the variables that override them.

use crate::project::*;
use std::fs;

fn with_options(name: &str, options: &str) -> Project {
    let project = Project::new(name);
    project.write(
        "build.rs",
        &format!("use halide_build_support::*; fn main() {{ Build::new(){options}.compile(); }}"),
    );
    project.write("src/main.rs", &(adder("add", "1") + &printer(&["add"])));
    project
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_call_needs_a_level_that_was_compiled() {
    let project = with_options("levels", ".cpus([Cpu::X86V3, Cpu::X86V4])");
    let report = succeed(project.cargo("build -vv").env_remove("HALIDE_CPUS"));
    assert_eq!(
        report.compiled(),
        ["add.default.v3", "add.default.v4", "add.required.baseline"]
    );
    let error = fail(
        project
            .cargo("run")
            .env_remove("HALIDE_CPUS")
            .env("HALIDE_CPU", "baseline"),
    );
    assert_has(&error, "not compiled for this processor's level");
    assert_eq!(
        succeed(project.cargo("run").env("HALIDE_CPUS", "native")).stdout,
        "[1]"
    );

    let error = fail(project.cargo("check").env("HALIDE_CPUS", "v9"));
    assert_has(&error, "there is no CPU level `v9`");
    assert_has(
        &fail(project.cargo("check").env("HALIDE_CPUS", ",")),
        "the list of CPU levels is empty",
    );
}

#[test]
fn a_dump_shows_each_pass_and_the_assembly() {
    let project = with_options("dumped", ".dump_dir(\"dump\")");
    succeed(project.cargo("check").env("HALIDE_TIMINGS", "timings.tsv"));
    let read = |path: &str| fs::read_to_string(project.root.join(path)).unwrap();
    assert_has(
        &read("dump/add.default.baseline/code.s"),
        "halide_dumped_1_0_0_add_default",
    );
    assert_has(&read("dump/add.default.baseline/code.ll"), "<8 x i8>");
    assert_has(&read("dump/add.default.baseline/times.txt"), "LLVM");
    let files = fs::read_dir(project.root.join("dump/add.default.baseline")).unwrap();
    assert!(
        files
            .flatten()
            .any(|file| file.file_name().to_string_lossy().starts_with("03-"))
    );
    assert_has(&read("timings.tsv"), "add\tdefault\tbaseline\t");
}

#[test]
fn pipelines_that_are_left_out_return_an_error() {
    let project = with_options("partial", "");
    project.append("src/main.rs", &adder("other", "2"));
    let report = succeed(project.cargo("build -vv").env("HALIDE_PIPELINES", "other"));
    assert_eq!(
        report.compiled(),
        ["other.default.baseline", "other.required.baseline"]
    );
    assert_has(
        &fail(project.cargo("run").env("HALIDE_PIPELINES", "other")),
        "add: not compiled",
    );
}

#[test]
fn fast_math_can_be_turned_off() {
    let project = with_options("exact", ".fast_math(false)");
    project.compiled();
    project.replace(
        "src/main.rs",
        "#[halide_rt::pipeline]",
        "#[halide_rt::pipeline(fast_math, module = other)]",
    );
    assert!(project.compiled().is_empty());
    project.replace("build.rs", "false", "true");
    assert_eq!(project.compiled().len(), 2);
}

#[test]
fn a_remark_points_at_a_loop_that_falls_back_to_scalars() {
    let project = with_options("remarked", ".remarks(true)");
    project.write(
        "src/main.rs",
        "use halide_rt::prelude::*;
#[pipeline]
pub fn wrap(input: In<f64, 1>, period: f64) -> Out<f64, 1> {
    let wrapped = |x| input(x) % period;
    #[schedule]
    {
        wrapped.vectorize(x, 8);
    }
    wrapped
}
fn main() {}",
    );
    let report = succeed(&mut project.cargo("check"));
    assert_has(&report.stderr, "src/main.rs:7:17");
    assert_has(&report.stderr, "runs lane by lane in a remainder of `f64`s");
}

#[test]
fn spills_past_the_limit_of_the_stack_are_a_warning() {
    let project = Project::new("spilled");
    project.write(
        "src/lib.rs",
        "use halide_rt::prelude::*;
        #[pipeline]
        pub fn shares(input: In<f64, 2>) -> Out<f64, 1> {
            let out = |x| {
                let roots: [f64; 160] = std::array::from_fn(|y| (input(x, 0) + y as f64).sqrt());
                let total = roots.iter().sum::<f64>();
                roots.iter().map(|root| root / total).product::<f64>()
            };
            #[schedule] { out.vectorize(x, 2); }
            #[schedule(wide)] { out.vectorize(x, 64); }
            out
        }",
    );
    let said = succeed(&mut project.cargo("check")).stderr;
    assert_has(&said, "shares.wide.baseline needs");
    assert!(!said.contains("shares.default"), "{said}");
}
