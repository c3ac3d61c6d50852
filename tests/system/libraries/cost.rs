//! What a large library adds to its dependent's rebuild.
#![cfg(unix)]

use crate::project::*;
use std::process::Stdio;

const HELPERS: usize = 300;
const MOST_SECONDS: f64 = 0.3;

/// Half of the helpers take stages. Each of those calls one of the others.
fn library() -> String {
    let pair = |n| {
        format!(
            "
/// A tone curve.
#[helper]
pub fn curve_{n}(level: f32, gain: f32) -> f32 {{
    let lifted = (level * gain + {n}.0).clamp(0.0, 255.0);
    if lifted < 128.0 {{ lifted * lifted / 128.0 }} else {{ 255.0 - (255.0 - lifted).sqrt() }}
}}

/// A blur of the curve.
#[helper]
pub fn blur_{n}(image: Stage<f32, 2>, gain: f32) -> Stage<f32, 2> {{
    let toned = |x, y| curve_{n}(image(x, y), gain);
    let rows = |x, y| (-2..=2).map(|i| toned(x + i, y)).sum::<f32>() / 5.0;
    |x, y| (-2..=2).map(|i| rows(x, y + i)).sum::<f32>() / 5.0
}}
"
        )
    };
    "use halide_rt::prelude::*;\n".to_owned() + &String::from_iter((0..HELPERS / 2).map(pair))
}

/// The processor's seconds for a build, with all that it starts.
fn seconds(project: &Project) -> f64 {
    let mut build = project.cargo("build --quiet");
    let process = build.stdout(Stdio::null()).spawn().unwrap().id();
    // SAFETY: Zeros are a valid `rusage`, and the call writes only that and `status`.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (0, std::mem::zeroed::<libc::rusage>());
        libc::wait4(process as libc::pid_t, &mut status, 0, &mut usage);
        (status, usage)
    };
    assert_eq!(status, 0);
    let times = [usage.ru_utime, usage.ru_stime];
    (times
        .iter()
        .map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6))
    .sum()
}

/// The median time of a rebuild after an edit that leaves the pipeline as it is.
fn rebuild(project: &Project) -> f64 {
    seconds(project);
    let mut times = Vec::from_iter((0..7).map(|edit| {
        project.append("src/main.rs", &format!("const _: i32 = {edit};\n"));
        seconds(project)
    }));
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

#[test]
#[ignore = "it measures time, for `.ci/long`"]
fn three_hundred_helpers_add_little_to_a_rebuild() {
    let project = |name, body: &str| {
        let project = Project::new(name);
        project.replace("Cargo.toml", "debug = false", "");
        let pipeline = format!(
            "use halide_rt::prelude::*;
            #[pipeline] pub fn filter(input: In<f32, 2>) -> Out<f32, 2> {{ {body} }}
            fn main() {{}}\n"
        );
        project.write("src/main.rs", &pipeline);
        project
    };
    let alone = project("without-library", "|x, y| input(x, y) * 2.0");
    let user = project(
        "with-library",
        "let soft = many::blur_7(input.repeat_edge(), 2.0); |x, y| many::curve_99(soft(x, y), 0.5)",
    );
    user.depend_on("many", &library());
    let (without, with) = (rebuild(&alone), rebuild(&user));
    println!("a rebuild takes {without:.3} s alone, and {with:.3} s with {HELPERS} helpers");
    assert!(with - without < MOST_SECONDS);
}
