//! The README's first steps, run as they are written.

use crate::project::*;
use std::fs;
use std::process::Command;

#[cfg(unix)]
#[test]
fn a_new_user_blurs_a_photograph() {
    let readme = fs::read_to_string(checkout().join("README.md")).unwrap();
    let section = readme
        .split("\n## ")
        .find(|section| section.starts_with("Blur your own photograph"))
        .unwrap();
    let blocks = section
        .split("```")
        .skip(1)
        .step_by(2)
        .map(|block| block.split_once('\n').unwrap().1);
    let [setup, program, run] = Vec::from_iter(blocks)[..] else {
        panic!("the section has commands, a program and a command");
    };

    let home = tempfile::TempDir::new().unwrap();
    std::os::unix::fs::symlink(checkout(), home.path().join("halide")).unwrap();
    let shell = |script: &str, folder: &str| {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", script])
            .current_dir(home.path().join(folder));
        succeed(
            shell
                .env("CARGO_TARGET_DIR", lasting_folder("system"))
                .env_remove("HALIDE_PIPELINES"),
        );
    };
    shell(setup, ".");
    fs::write(home.path().join("blur/src/main.rs"), program).unwrap();
    let photograph = image::open(checkout().join("examples/images/coffee.png"))
        .unwrap()
        .into_rgb8();
    photograph.save(home.path().join("blur/photo.jpg")).unwrap();
    shell(run, "blur");

    let open = |name: &str| {
        image::open(home.path().join("blur").join(name))
            .unwrap()
            .into_rgb8()
    };
    let (before, after) = (open("photo.jpg"), open("blurred.png"));
    assert_eq!(before.dimensions(), after.dimensions());
    for (x, y, c) in [(4, 4, 0), (300, 200, 1), (451, 77, 2)] {
        let row = |y| {
            (x - 4..=x + 4)
                .map(|x| u32::from(before[(x, y)][c]))
                .sum::<u32>()
        };
        assert_eq!(
            u32::from(after[(x, y)][c]),
            (y - 4..=y + 4).map(row).sum::<u32>() / 81
        );
    }
}
