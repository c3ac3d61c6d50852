//! Each form of `#[kernel]` beside plain Rust. With a device built in, each launch runs there too.

mod common;
use common::*;
use halide_rt::prelude::*;
use halide_rt::{KernelMetadata, ScalarType};

/// Runs the body with `$launch` as the CPU's launch, and then as the device's.
macro_rules! on_each {
    ($launch:ident = $cpu:path | $gpu:path => $body:block) => {{
        {
            use $cpu as $launch;
            $body
        }
        if cfg!(feature = "gpu") {
            use $gpu as $launch;
            $body
        }
    }};
}

#[kernel]
fn place(x: i32, y: i32, z: i32, context: KernelContext) -> [i32; 4] {
    [x - context.mins[0], y, z, context.width() * context.depth()]
}

#[test]
fn a_kernel_needs_no_input_and_knows_where_it_is() {
    on_each!(launch = place::for_each | place::for_each_gpu => {
        let mut line = Buffer::new([4200]).with_min([-7]);
        launch(&mut line).unwrap();
        (-7..4193).for_each(|x| assert_eq!(line[[x]], [x + 7, 0, 0, 4200]));

        let mut volume = Buffer::new([19, 3, 5]).with_min([2, -1, 4]);
        launch(&mut volume).unwrap();
        let expected = Buffer::from_fn([19, 3, 5], |[x, y, z]| [x, y - 1, z + 4, 95]);
        assert_eq!(volume.as_slice(), expected.as_slice());
    });
    let context = KernelContext::new(Buffer::<u8, 1>::new([6]).with_min([2]).region());
    assert_eq!(place(5, 6, 7, context), [3, 6, 7, 6]);
}

#[kernel]
fn accumulate(step: &u8, output: &mut u16, #[uniform] target: u16) {
    if *output < target {
        *output += *step as u16;
    }
}

#[test]
fn the_older_form_reads_and_writes_through_references() {
    on_each!(launch = accumulate::for_each | accumulate::for_each_gpu => {
        for extents in SIZES {
            let steps = bytes(extents);
            let before = Buffer::from_fn(extents, |[x, y]| noise(y, x) as u16);
            let mut sums = before.clone();
            launch(&steps, &mut sums, 30_000).unwrap();
            assert_image(&sums, |x, y| match before[[x, y]] {
                small @ ..30_000 => small + u16::from(steps[[x, y]]),
                large => large,
            });
        }
    });
    let mut sum = 7;
    accumulate(&2, &mut sum, 8);
    assert_eq!(sum, 9);
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Tone {
    is_inverted: bool,
    gains: [f32; 3],
    lift: i16,
}

#[kernel]
fn tone(pixel: [u8; 3], #[uniform] curve: In<u8, 1>, #[uniform] settings: &Tone) -> [u8; 3] {
    let toned =
        [0, 1, 2].map(|c| (pixel[c] as f32 * settings.gains[c] + settings.lift as f32) as u8);
    toned.map(|level| {
        curve(if settings.is_inverted {
            255 - level
        } else {
            level
        } as i32)
    })
}

#[test]
fn uniforms_are_structs_and_tables() {
    let curve = Buffer::from_fn([256], |[level]| noise(level, 0) as u8);
    let settings = Tone {
        is_inverted: true,
        gains: [0.5, 1.0, 1.75],
        lift: -20,
    };
    let input = Buffer::from_fn([37, 5], |[x, y]| [0, 1, 2].map(|c| noise(x + c, y) as u8));
    let expected = |x, y| {
        let level = |c: usize| (f32::from(input[[x, y]][c]) * settings.gains[c] - 20.0) as u8;
        [0, 1, 2].map(|c| curve[[255 - i32::from(level(c))]])
    };
    on_each!(launch = tone::for_each | tone::for_each_gpu => {
        let mut output = Buffer::new([37, 5]);
        launch(&input, &curve, &settings, &mut output).unwrap();
        assert_image(&output, expected);

        let short = Buffer::<u8, 1>::new([255]);
        let error = launch(&input, &short, &settings, &mut output).unwrap_err();
        assert!(error.to_string().contains("curve"), "{error}");
    });
    assert_eq!(tone(input[[3, 4]], &curve, &settings), expected(3, 4));
}

#[kernel]
fn doubled(level: u8) -> u8 {
    level * 2
}

#[test]
fn cropped_views_restrict_a_launch() {
    on_each!(launch = doubled::for_each | doubled::for_each_gpu => {
        let (input, mut output) = (bytes([70, 9]), Buffer::from_fn([70, 9], |_| 1));
        let (part, mut same) = (input.view().crop(0, 3..68).crop(1, 2..5), output.view_mut().crop(0, 3..68).crop(1, 2..5));
        launch(&part, &mut same).unwrap();
        assert_image(&output, |x, y| match (x, y) {
            (3..68, 2..5) => input[[x, y]].wrapping_mul(2),
            _ => 1,
        });
    });
}

#[test]
fn the_plain_function_wraps_as_its_launch_does() {
    assert_eq!(doubled(200), 144);
}

#[pipeline]
fn doubled_twice(input: In<u8, 2>) -> Out<u8, 2> {
    let output = |x: i32, y: i32| doubled(doubled(input(x, y)));
    output
}

#[test]
fn a_pipeline_calls_a_kernel() {
    let (input, mut output) = (bytes([20, 3]), Buffer::new([20, 3]));
    doubled_twice(&input, &mut output).unwrap();
    assert_image(&output, |x, y| input[[x, y]].wrapping_mul(4));
}

#[kernel(reduce)]
fn dot(total: f32, a: f32, b: f32) -> f32 {
    fn initial() -> f32 {
        0.0
    }
    fn combine(a: f32, b: f32) -> f32 {
        a + b
    }
    total + a * b
}

/// The order that the manual promises.
fn dot_in_order(a: &Buffer<f32, 2>) -> f32 {
    let ([width, height], mut total) = (a.extents().map(|extent| extent as i32), 0.0);
    for y in 0..height {
        let add = |sum: f32, x: i32| sum + a[[x, y]] * a[[x, y]];
        for start in (0..=width).step_by(4096) {
            let (end, whole) = ((start + 4096).min(width), width / 32 * 32);
            let lane = |lane: i32| (start + lane..end.min(whole)).step_by(32).fold(0.0, add);
            let lanes = (1..32).fold(lane(0), |sum, index| sum + lane(index));
            total += (whole..end).fold(lanes, add);
        }
    }
    total
}

#[test]
fn a_reduction_has_one_order_with_any_threads() {
    on_each!(launch = dot::reduce | dot::reduce_gpu => {
        for extents in SIZES.into_iter().chain([[4096, 2], [4127, 1], [8300, 7]]) {
            let a = floats(extents);
            for threads in [1, 3] {
                let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
                assert_eq!(pool.install(|| launch(&a, &a)).unwrap(), dot_in_order(&a), "{extents:?}");
            }
        }
    });
}

#[kernel(reduce)]
fn brightest(best: (u8, i32), level: u8, x: i32, y: i32) -> (u8, i32) {
    fn initial() -> (u8, i32) {
        (0, -1)
    }
    fn combine(a: (u8, i32), b: (u8, i32)) -> (u8, i32) {
        if b.0 > a.0 || b.0 == a.0 && b.1 > a.1 {
            b
        } else {
            a
        }
    }
    fn finish(best: (u8, i32)) -> (u8, [i32; 2]) {
        (best.0, [best.1 % 1000, best.1 / 1000])
    }
    combine(best, (level, y * 1000 + x))
}

#[test]
fn a_reduction_converts_its_total() {
    let levels = bytes([65, 40]);
    let points = (0..40).flat_map(|y| (0..65).map(move |x| [x, y]));
    let at = points.max_by_key(|&point| levels[point]).unwrap();
    on_each!(launch = brightest::reduce | brightest::reduce_gpu => {
        assert_eq!(launch(&levels).unwrap(), (levels[at], at));
    });
}

#[test]
fn reflection_describes_each_kernel() {
    use KernelMetadata as Bits;
    let all = [
        place::METADATA,
        accumulate::METADATA,
        tone::METADATA,
        dot::METADATA,
    ];
    assert_eq!(
        all.map(|kernel| (kernel.name, kernel.ordinal, kernel.signature)),
        [
            (
                "place",
                0,
                Bits::KERNEL | Bits::OUT | Bits::X | Bits::Y | Bits::Z | Bits::CONTEXT
            ),
            ("accumulate", 1, Bits::IN | Bits::OUT | Bits::USR),
            ("tone", 2, Bits::KERNEL | Bits::IN | Bits::OUT | Bits::USR),
            ("dot", 4, Bits::REDUCE | Bits::IN | Bits::OUT),
        ]
    );
    let KernelMetadata {
        inputs,
        outputs,
        gathered,
        uniforms,
        uniform_bytes,
        ..
    } = tone::METADATA;
    assert_eq!(
        (inputs[0].name, inputs[0].scalar, inputs[0].components),
        ("pixel", ScalarType::U8, 3)
    );
    assert_eq!((outputs.len(), outputs[0].name), (1, "output"));
    assert_eq!((gathered[0].name, gathered[0].dimensions), ("curve", 1));
    assert_eq!(
        Vec::from_iter(uniforms.iter().map(|slot| (slot.name, slot.offset))),
        [
            (
                "settings.is_inverted",
                std::mem::offset_of!(Tone, is_inverted)
            ),
            ("settings.gains", std::mem::offset_of!(Tone, gains)),
            ("settings.lift", std::mem::offset_of!(Tone, lift)),
        ]
    );
    assert_eq!(uniform_bytes, size_of::<Tone>());
}
