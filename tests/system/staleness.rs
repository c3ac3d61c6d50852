//! No cache gives back code for an earlier program or earlier options.

use crate::project::*;
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

/// A server of the test's own, with an empty cache.
struct Sccache {
    program: PathBuf,
    folder: TempDir,
}

impl Sccache {
    fn new() -> Sccache {
        let program = std::env::var_os("HALIDE_SCCACHE").unwrap_or("sccache".into());
        let sccache = Sccache {
            program: program.into(),
            folder: TempDir::new().unwrap(),
        };
        sccache.tell("--start-server");
        sccache
    }

    fn configure<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .env("SCCACHE_DIR", self.folder.path().join("cache"))
            .env("SCCACHE_SERVER_UDS", self.folder.path().join("socket"))
    }

    fn tell(&self, order: &str) -> String {
        succeed(self.configure(Command::new(&self.program).arg(order))).stdout
    }

    /// `cargo run`, with the package's own crates behind the cache. The others stay as they were built.
    fn run(&self, project: &Project) -> Command {
        let mut command = project.cargo("run");
        self.configure(&mut command)
            .env("RUSTC_WORKSPACE_WRAPPER", &self.program);
        command
    }
}

impl Drop for Sccache {
    fn drop(&mut self) {
        let _ = self
            .configure(Command::new(&self.program).arg("--stop-server"))
            .output();
    }
}

#[test]
fn sccache_notices_a_change_of_options() {
    let (project, sccache) = (Project::new("cached"), Sccache::new());
    // sccache keeps nothing that is compiled incrementally.
    project.append(
        "Cargo.toml",
        "[profile.dev.package.cached]\nincremental = false\n",
    );
    project.write(
        "src/lib.rs",
        "use halide_rt::prelude::*;
        #[pipeline(fast_math)]
        pub fn least(a: f32, b: f32) -> Out<f32, 0> { || a.min(b) }
        pub fn report() -> String {
            let mut output = Buffer::new([]);
            let outcome = least(1.0, f32::NAN, &mut output);
            format!(\"{:?}\", outcome.ok().map(|()| output[[]]))
        }",
    );
    project.write(
        "src/main.rs",
        "fn main() { println!(\"{} {}\", cached::report(), halide_rt::Profile::take().pipelines.len()); }",
    );
    let printed = |command: &mut Command| succeed(command).stdout;
    assert_eq!(printed(&mut sccache.run(&project)), "Some(NaN) 0");
    assert_eq!(
        printed(sccache.run(&project).env("HALIDE_PIPELINES", "none")),
        "None 0"
    );
    // The profiler changes the library's bytes, and none of its symbols.
    assert_eq!(
        printed(sccache.run(&project).env("HALIDE_PROFILE", "1")),
        "Some(NaN) 1"
    );
    project.replace(
        "build.rs",
        "::compile()",
        "::Build::new().fast_math(false).compile()",
    );
    assert_eq!(printed(&mut sccache.run(&project)), "Some(1.0) 0");

    // Nothing above proves anything unless the cache is in use.
    sccache.tell("--zero-stats");
    project.write("build.rs", BUILD_SCRIPT);
    assert_eq!(printed(&mut sccache.run(&project)), "Some(NaN) 0");
    assert_has(&sccache.tell("--show-stats"), "Cache hits (Rust)");
}

#[test]
fn whatever_steers_a_schedule_is_in_the_key() {
    let project = Project::new("steered");
    project.write(
        "src/lib.rs",
        "use halide_rt::prelude::*;
        #[pipeline]
        pub fn sums(input: In<f32, 2>, #[default(2)] radius: i32) -> Out<f32, 2> {
            let rows = |x, y| (0..radius).map(|r| input(x + r, y)).sum::<f32>();
            |x, y| rows(x, y) + rows(x, y + 1)
        }",
    );
    project.compiled();
    for (old, new) in [("default(2)", "default(200)"), ("#[default(200)]", "")] {
        project.replace("src/lib.rs", old, new);
        assert!(
            project
                .compiled()
                .contains(&"sums.default.baseline".to_owned()),
            "{new}"
        );
    }
}
