//! The demo and the benchmark's command line, as a user meets them.

use image::{DynamicImage, GenericImageView, RgbaImage};
use std::fs;
use std::path::Path;
use std::process::{Command, Output};
use tempfile::tempdir;

fn demo(folder: &Path, arguments: &[&str]) -> Output {
    let mut demo = Command::new(env!("CARGO_BIN_EXE_demo"));
    demo.current_dir(folder).env("CARGO_TARGET_DIR", "target");
    demo.args(arguments).output().unwrap()
}

#[track_caller]
fn printed(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn written(printed: &str) -> DynamicImage {
    let path = printed.lines().find_map(|line| line.strip_prefix("wrote "));
    image::open(path.unwrap()).unwrap()
}

#[track_caller]
fn assert_refused(output: Output, reason: &str) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert!(
        message.lines().count() == 1 && message.contains(reason),
        "{message}"
    );
}

/// A dark left half and a light right half, more opaque towards the right.
fn step(width: u32, height: u32) -> DynamicImage {
    let pixel = |x: u32, _| {
        let grey = if x < width / 2 { 80 } else { 160 };
        [grey, grey, grey, x as u8].into()
    };
    RgbaImage::from_fn(width, height, pixel).into()
}

#[test]
fn by_default_it_sharpens_the_photograph_beside_plain_rust() {
    let folder = tempdir().unwrap();
    let printed = printed(demo(folder.path(), &[]));
    assert!(printed.contains("plain Rust"), "{printed}");
    assert_eq!(written(&printed).dimensions(), (600, 400));
}

#[test]
fn every_kind_of_file_is_sharpened() {
    let (folder, image) = (tempdir().unwrap(), step(32, 9));
    let files: [(_, DynamicImage); _] = [
        ("grey.png", image.to_luma8().into()),
        ("grey and alpha.png", image.to_luma_alpha16().into()),
        ("rgba.png", image.clone()),
        ("größer.png", image.to_rgb16().into()),
        ("colour.jpg", image.to_rgb8().into()),
        ("grey.jpeg", image.to_luma8().into()),
    ];
    for (name, image) in files {
        image.save(folder.path().join(name)).unwrap();
        let result = written(&printed(demo(folder.path(), &[name])));
        let [flat, dark, light] = [2, 15, 16].map(|x| result.get_pixel(x, 4));
        assert!(
            flat[1].abs_diff(80) <= 1 && dark[1] < 60 && light[1] > 180,
            "{name}"
        );
        assert_eq!(dark[3], image.get_pixel(15, 4)[3], "{name}");
    }
}

#[test]
fn every_listed_filter_takes_any_size() {
    let folder = tempdir().unwrap();
    let list = printed(demo(folder.path(), &["--list"]));
    let names: Vec<_> = list
        .lines()
        .flat_map(|line| line.split(' ').next())
        .collect();
    assert!(names.len() >= 10, "{list}");
    for (width, height) in [(1, 1), (37, 5)] {
        step(width, height)
            .save(folder.path().join("in.png"))
            .unwrap();
        for name in &names {
            let result = written(&printed(demo(folder.path(), &["in.png", "--filter", name])));
            let scale = |n: u32| {
                if *name == "resize" {
                    (3 * n).div_ceil(5)
                } else {
                    n
                }
            };
            assert_eq!(result.dimensions(), (scale(width), scale(height)), "{name}");
        }
    }
}

#[test]
fn bad_input_gets_one_line() {
    let folder = tempdir().unwrap();
    let photograph = include_bytes!("../images/coffee.png");
    let files: [(_, &[u8], _); _] = [
        ("empty.png", b"", "the file is empty"),
        ("text.png", b"hello", "not a PNG or a JPEG"),
        ("cut.png", &photograph[..5000], "cannot read \"cut.png\""),
        ("cut.jpg", b"\xff\xd8\xff\xe0", "cannot read \"cut.jpg\""),
    ];
    for (name, contents, reason) in files {
        fs::write(folder.path().join(name), contents).unwrap();
        assert_refused(demo(folder.path(), &[name]), reason);
    }
    assert_refused(demo(folder.path(), &["missing.png"]), "No such file");
    assert_refused(demo(folder.path(), &["."]), "cannot read");
    assert_refused(
        demo(folder.path(), &["--filter", "sepia"]),
        "no filter `sepia`",
    );
}
