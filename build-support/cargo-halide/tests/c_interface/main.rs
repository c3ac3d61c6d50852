//! Calls compiled pipelines from C. The checks themselves are in `caller.c`.

mod library;
mod modules;

use halide_c::interface as c_interface;
use halide_core::ir::{Cpu, Target};
use halide_core::syntax::parse_pipeline;
use library::{Folder, run};

const BLUR: &str = "#[pipeline]
fn blur(input: In<u16, 2>, #[range(-2..=9)] #[default(1)] gain: i8) -> Out<u16, 2> {
    assert!(gain != 7, \"{gain} is \\\"unlucky\\\"??/ ✓ {}\", gain as f32 / 10.0);
    let across = |x, y| input(x - 1, y) + input(x + 1, y);
    let output = |x, y| (across(x, y) + across(x, y + 2)) * gain as u16;
    #[schedule]
    {
        output.split(y, yo, yi, 4).parallel(yo).vectorize(x, target.lanes::<u16>());
        across.compute_at(output, yo).store_in(Memory::Heap).parallel(y);
    }
    output
}";

const TINT: &str = "#[pipeline]
fn tint(mut größe: InOut<[u8; 3], 1>, #[range(0.0..=2.0)] int: [f32; 3], invert: bool) {
    let curve = |v| int.map(|by| (v as f32 * by) as u8);
    for x in größe.domain() {
        größe[x] = std::array::from_fn(|c| curve(größe(x)[c] as i32)[c] ^ if invert { 255 } else { 0 });
    }
    #[schedule]
    { curve.compute_root().memoize(); }
}";

#[test]
fn two_libraries_serve_a_c_program() {
    let folder = Folder::native("caller");
    let runtime = folder.runtime();
    let blur = folder.library(
        "blur",
        &folder.modules("blur", BLUR, |export| export.has_user_context = true),
    );
    let tint = folder.export("tint", "tint", TINT);
    let second_runtime = folder.write(
        "second.o",
        std::fs::read(folder.path.join(&runtime)).unwrap(),
    );
    let caller = folder.write("caller.c", include_str!("caller.c"));
    let mut compile = folder.command("cc");
    compile.args([
        "-std=c11",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-pthread",
        "-o",
        "caller",
        &caller,
        &runtime,
        &second_runtime,
    ]);
    run(compile.args(blur).args(tint).arg("-lm"));
    for target in &folder.targets {
        let mut caller = folder.command(folder.path.join("caller"));
        assert_eq!(
            run(caller
                .env("HALIDE_CPU", target.cpu.name())
                .env("HL_NUM_THREADS", "3")),
            "done\n"
        );
    }
}

#[test]
fn c_takes_lists_and_values() {
    let source = "#[pipeline]
    fn spots(input: In<u8, 2>, above: u8) -> (Vec<[i32; 2]>, Option<u8>) {
        let points = |_: ()| input.range(1).flat_map(move |y| input.range(0).map(move |x| [x, y]));
        let spots = points(()).filter(|&[x, y]| input(x, y) > above).collect();
        (spots, points(()).map(|[x, y]| input(x, y)).max())
    }";
    run_caller("spots", source, include_str!("results.c"));
}

#[test]
fn c_calls_on_tiles() {
    let source = "#[pipeline]
    fn shrink(input: In<u8, 2>, #[extent_of(out, 0)] width: i32) -> Out<u8, 2> {
        let src = input.mirror_interior();
        let soft = |x, y| src(x - 2, y - 1) / 2 + src(x + 2, y + 1) / 2;
        let out = |x, y| soft(x * input.width() / width, y);
        out
    }";
    run_caller("shrink", source, include_str!("tiles.c"));
}

/// Links a program in C with the pipeline called `name`, and runs it to its end.
fn run_caller(name: &str, source: &str, caller: &str) {
    let folder = Folder::native(name);
    let (runtime, library) = (folder.runtime(), folder.export(name, name, source));
    let caller = folder.write("caller.c", caller);
    let options = "-std=c11 -Wall -Wextra -Werror -pthread -o caller".split(' ');
    let mut compile = folder.command("cc");
    run(compile
        .args(options)
        .args([caller, runtime])
        .args(library)
        .arg("-lm"));
    assert_eq!(
        run(&mut folder.command(folder.path.join("caller"))),
        "done\n"
    );
}

/// Stands in for each level's code, to show which one a call reaches.
#[cfg(target_arch = "x86_64")]
#[test]
fn a_call_takes_the_best_level_that_runs() {
    let native = Folder::native("levels");
    let all = [Cpu::X86V4, Cpu::X86V3, Cpu::Baseline]
        .map(|cpu| Target::new(&native.targets[0].triple, cpu));
    let source = "#[pipeline] fn p() -> Out<u8, 0> { || 0 }";
    let modules = Folder::new("all levels", all.into()).modules("p", source, |_| {});
    let mut source = c_interface::wrappers(&modules).unwrap();
    source.text += "#include <stdio.h>\n";
    for level in ["v4", "v3", "baseline", "required"] {
        source.text += &format!(
            "int32_t halide_rt_1p_{level}(const void *r, const void *const *a) {{ puts(\"{level}\"); return 0; }}\n"
        );
    }
    source.text += "int main(void) { uint8_t v; halide_buffer_t b = {.host = &v, .type = {1, 8, 1}}; return p(&b); }";
    let objects = [native.object("main", &source), native.runtime()];
    run(native
        .command("cc")
        .args(["-pthread", "-o", "levels"])
        .args(objects));
    let chosen = |cap| {
        run(native
            .command(native.path.join("levels"))
            .env("HALIDE_CPU", cap))
        .trim()
        .to_owned()
    };
    assert_eq!(chosen("v4"), native.targets[0].cpu.name());
    for target in &native.targets {
        assert_eq!(chosen(target.cpu.name()), target.cpu.name());
    }
}

#[test]
fn bad_exports_are_refused() {
    let targets = [Target::x86(Cpu::Baseline)];
    let (pipeline, _) = parse_pipeline(BLUR, &targets[0]).unwrap();
    let export = |name| c_interface::export(name, &pipeline);
    for name in ["", "switch", "a b", "größe", "3d", "a::", "a();int b"] {
        assert!(
            export(name).unwrap_err().contains("cannot be a name in C"),
            "{name}"
        );
    }
    let folder = Folder::new("refused", targets.into());
    let named = |name| folder.modules(name, BLUR, |_| {});
    let refusal = |parts: [Vec<_>; 2]| c_interface::wrappers(&parts.concat()).unwrap_err();
    for (other, clash) in [
        ("blur", "blur"),
        ("::blur", "blur"),
        ("blur_argv", "blur_argv"),
    ] {
        let expected = format!("two exported functions are named `{clash}`: rename one");
        assert_eq!(refusal([named("blur"), named(other)]), expected);
    }
    let mut foreign = named("other");
    foreign[0].target.triple = "aarch64-unknown-linux-gnu".into();
    assert!(refusal([named("blur"), foreign]).contains("cannot be for both x86_64"));
    let [(_, runtime), _] = c_interface::runtime();
    let error = cargo_halide::c_tools::compile(&runtime, "sparc64-unknown-linux-gnu", &folder.path)
        .unwrap_err();
    assert!(error.contains("needs a C compiler for sparc64"), "{error}");
}

#[test]
fn emitted_libraries_share_one_runtime() {
    let folder = Folder::native("emitted");
    let adder = |name, amount| {
        format!(
            "#[pipeline] pub fn {name}(input: In<u8, 0>) -> Out<u8, 0> {{ || input() + {amount} }}\n"
        )
    };
    folder.write(
        "Cargo.toml",
        "[package]\nname = \"sums\"\nversion = \"0.1.0\"\n[lib]\npath = \"lib.rs\"\n[workspace]\n",
    );
    folder.write("lib.rs", adder("one", 1) + &adder("two", 2));
    let triple = &folder.targets[0].triple;
    let emit = |arguments: &str| {
        let mut command = folder.command(env!("CARGO_BIN_EXE_cargo-halide"));
        command
            .args(["emit", "-o", ".", "--target", triple])
            .args(arguments.split(' '));
        command
    };
    run(&mut emit("one --no-runtime"));
    run(&mut emit(
        "two --no-runtime --as add_two --kind library,runtime",
    ));
    let refused = emit("--as both").output().unwrap();
    assert!(
        String::from_utf8_lossy(&refused.stderr).contains("one function")
            && !refused.status.success()
    );

    let caller = "#include \"add_two.h\"\n#include \"halide_rt.h\"\n#include \"one.h\"
        int main(void) {
            uint8_t a = 4, b = 0;
            halide_buffer_t first = {.host = &a, .type = {halide_type_uint, 8, 1}}, second = first;
            second.host = &b;
            return one(&first, &second) || add_two(&second, &first) || a != 7;
        }";
    let flags = [
        "-I",
        triple,
        "-L",
        triple,
        "-lone",
        "-ladd_two",
        "-lhalide_rt",
        "-pthread",
        "-o",
        "main",
    ];
    run(folder
        .command("cc")
        .arg(folder.write("main.c", caller))
        .args(flags));
    run(&mut folder.command(folder.path.join("main")));
}

#[test]
fn a_pipeline_calls_out_to_c() {
    let folder = Folder::native("calls out");
    let source = r#"
        unsafe extern "C" {
            safe fn scaled(value: i8, by: f32) -> i32;
            fn mirror(input: *const Raw, status: i32, output: *mut Raw) -> i32;
        }
        #[pipeline]
        fn outer(input: In<i8, 2>, status: i32) -> Out<i32, 2> {
            let wide = |x, y| scaled(input(x, y), 3.0);
            let mirrored: Stage<i32, 2> = unsafe { extern_stage(mirror, |x, y| (wide.over((9 - x..10 - x, y..=y)), status)) };
            let output = |x, y| mirrored(x, y) + 1;
            #[schedule]
            {
                output.parallel(y);
                mirrored.compute_at(output, y);
                wide.compute_at(output, y).vectorize(x, 4);
            }
            output
        }"#;
    let mut objects = folder.export("outer", "outer", source);
    objects.extend([
        folder.runtime(),
        folder.write("callees.c", include_str!("callees.c")),
    ]);
    run(folder
        .command("cc")
        .args(["-pthread", "-o", "main"])
        .args(objects));
    let printed = run(&mut folder.command(folder.path.join("main")));
    assert_eq!(printed, "0: -26 -23 1 -56 -29\nfails: 1\n");
}

const GRADE: &str = "enum Blend { Darken, Mix { weight: u8 }, Mark(char, Edge) }
enum Edge { Near = -2, Far = 40 }
#[repr(u64)]
enum Seed { Small = 1, Large = u64::MAX << 40 }
struct Nothing;
struct Settings { blend: Blend, floor: Option<usize>, int: [i16; 2], größe: [(bool, Nothing); 2] }

#[pipeline]
fn grade(settings: &Settings, shift: (i32, Edge), seed: Seed) -> (Out<i64, 1>, Edge) {
    let blend = match &settings.blend {
        Blend::Darken => 1,
        Blend::Mix { weight } => *weight as i64,
        Blend::Mark(letter, Edge::Near) => -(*letter as i64),
        Blend::Mark(letter, Edge::Far) => *letter as i64,
    };
    let floor = settings.floor.map_or(-1, |floor| floor as i64);
    let flag = [5, 6][settings.größe[1].0 as usize];
    let seen = [blend, floor, settings.int[1] as i64, flag, shift.0 as i64, seed as i64];
    (|x| seen[(x as usize).min(5)], shift.1)
}";

#[test]
fn c_takes_structs_and_enums() {
    let folder = Folder::native("structs");
    let mut objects = vec![folder.runtime()];
    objects.extend(folder.export("grade", "grade", GRADE));
    objects.extend(folder.export("other", "filters::other", GRADE));
    let caller = folder.write("structs.c", include_str!("structs.c"));
    let strict = ["-Wall", "-Wextra", "-Werror", "-pedantic"];
    let mut compile = folder.command("cc");
    compile.args(strict).args(["-std=c11", "-pthread", &caller]);
    run(compile.args(objects).args(["-o", "structs", "-lm"]));
    let printed = run(&mut folder.command(folder.path.join("structs")));
    assert_eq!(printed, "done\n");

    // The two headers share their types, in C++ too.
    let both = folder.write("both.cpp", "#include \"grade.h\"\n#include \"other.h\"\n");
    run(folder.command("c++").args(strict).args(["-c", &both]));
}
