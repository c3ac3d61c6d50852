//! Structs, tuples, enums, `Option`s and `usize`s as arguments and results, through each interface of Rust's.
mod common;
use common::*;
use halide_rt::prelude::*;
use halide_rt::{ErrorKind, ScalarType, ScalarValue};
use shapes::{Kind, Shape, Spot};
use std::cmp::Ordering;

mod shapes {
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(u8)]
    pub enum Kind {
        Dark = 7,
        Grey = 3,
        Bright = 200,
    }

    /// It is not `Copy`.
    #[derive(Clone, Debug, PartialEq)]
    pub enum Shape {
        Nothing,
        Disc(f32),
        Band {
            r#in: (i32, i32),
            kind: Option<Kind>,
        },
    }

    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct Spot {
        pub at: [i32; 2],
        pub kind: Kind,
        pub rank: usize,
    }
}

fn shapes() -> [Shape; 4] {
    let band = |kind| Shape::Band { r#in: (3, 9), kind };
    let bright = band(Some(Kind::Bright));
    [Shape::Nothing, Shape::Disc(50.0), band(None), bright]
}

#[helper]
fn shade(shape: &Shape, x: i32, y: i32) -> u8 {
    match shape {
        Shape::Nothing => 1,
        Shape::Disc(area) => (((x * x + y * y) as f32) < *area) as u8 * 2,
        Shape::Band { r#in: (a, b), kind } if (*a..*b).contains(&y) => {
            kind.map_or(4, |it| it as u8)
        }
        Shape::Band { .. } => 0,
    }
}

#[pipeline]
fn draw(layers: [Shape; 2], extra: Option<&Shape>, #[range(1..=9)] gain: usize) -> Out<u8, 2> {
    let drawn = |x, y| {
        let all = layers.iter().chain(extra);
        all.fold(0u8, |sum, shape| {
            sum.wrapping_mul(gain as u8) ^ shade(shape, x, y)
        })
    };
    #[schedule(special)]
    {
        drawn.specialize(extra.is_none(), |drawn| {
            drawn.vectorize(x, 8);
        });
    }
    drawn
}

#[test]
fn enums_nest_in_arrays_and_options() {
    let all = shapes();
    for (first, second) in all.iter().zip(all.iter().cycle().skip(1)) {
        for extra in [None, Some(&all[1]), Some(&all[3])] {
            for run in [draw, draw::special] {
                let mut output = Buffer::new([19, 12]);
                run([first.clone(), second.clone()], extra, 3, &mut output).unwrap();
                assert_image(&output, |x, y| {
                    let layers = [first, second].into_iter().chain(extra);
                    layers.fold(0, |sum: u8, shape| sum.wrapping_mul(3) ^ shade(shape, x, y))
                });
            }
        }
    }
    let layers = [Shape::Nothing, Shape::Nothing];
    let error = draw(layers, None, 10, &mut Buffer::new([1, 1])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Precondition);
}

#[derive(Clone, Copy)]
enum Reach {
    Point,
    Ahead(usize),
}

#[derive(Clone, Copy)]
struct Unit;

#[pipeline]
fn look(
    input: In<u8, 1>,
    #[default(Reach::Ahead(2))] reach: Reach,
    _nothing: Unit,
    letter: char,
    weights: &[u8; 2],
) -> Out<u8, 1> {
    |x| match reach {
        Reach::Point => letter as u8 + input(x),
        Reach::Ahead(steps) => input(x + steps as i32) * weights[1],
    }
}

#[test]
fn required_and_metadata_have_the_parts() {
    let (whole, wanted) = (Region::new([100]), Region::new([10]));
    let required = |reach| look::required(whole, reach, Unit, 'a', &[0, 0], wanted).unwrap();
    assert_eq!(required(Reach::Point), wanted);
    assert_eq!(required(Reach::Ahead(5)), wanted.with_min([5]));

    let mut output = [0];
    look(&[1], Reach::Point, Unit, 'a', &[2, 3], &mut output).unwrap();
    assert_eq!(output, *b"b");
    look(&[1, 5], Reach::Ahead(1), Unit, 'a', &[2, 3], &mut output).unwrap();
    assert_eq!(output, [15]);

    let names = look::METADATA.arguments.iter().map(|it| it.name);
    let expected = ["input", "reach", "reach.Ahead.0", "letter", "weights"];
    assert_eq!(Vec::from_iter(names)[..5], expected);
    let [_, reach, steps, ..] = look::METADATA.arguments else {
        panic!("there are too few arguments");
    };
    assert_eq!(reach.variants, [("Point", 0), ("Ahead", 1)]);
    assert_eq!(reach.default, Some(&[ScalarValue::Int(1)][..]));
    assert_eq!(steps.default, Some(&[ScalarValue::Int(2)][..]));
    assert_eq!(steps.scalar, ScalarType::U64);
}

#[helper]
fn spot(value: u8, x: i32, y: i32) -> Spot {
    let kind = match value {
        ..80 => Kind::Dark,
        80..160 => Kind::Grey,
        _ => Kind::Bright,
    };
    let (at, rank) = ([x, y], value as usize);
    Spot { at, kind, rank }
}

#[pipeline]
fn spots(input: In<u8, 2>, except: Kind) -> (Vec<Spot>, Option<Spot>, Ordering) {
    let all = |_: ()| {
        let row = move |y| input.range(0).map(move |x| spot(input(x, y), x, y));
        input.range(1).flat_map(row)
    };
    let kept = all(()).filter(|spot| spot.kind != except).collect();
    let highest = all(()).max_by_key(|spot| spot.rank);
    (kept, highest, input.width().cmp(&input.height()))
}

#[test]
fn results_and_items_may_be_structs_and_enums() {
    for extents in SIZES {
        let (input, mut kept) = (bytes(extents), Vec::new());
        let points = input.region().coordinates();
        let all = points.map(|[x, y]| spot(input[[x, y]], x, y));
        let (highest, order) = spots(&input, Kind::Grey, &mut kept).unwrap();
        let expected = all.clone().filter(|spot| spot.kind != Kind::Grey);
        assert_eq!(kept, Vec::from_iter(expected));
        assert_eq!(highest, all.max_by_key(|spot| spot.rank));
        assert_eq!(order, extents[0].cmp(&extents[1]));
    }
    let kind = spots::METADATA.argument("kept.kind").unwrap();
    assert_eq!(kind.variants, [("Dark", 7), ("Grey", 3), ("Bright", 200)]);
}

type Echo = (Shape, [Result<char, isize>; 2]);

#[pipeline]
fn echo(shape: Shape, letter: char, offset: isize) -> Echo {
    (shape, [Ok(letter), Err(offset)])
}

#[pipeline]
fn alone(kind: Kind) -> (Kind,) {
    (kind,)
}

#[test]
fn a_value_comes_back_as_it_went_in() {
    for shape in shapes() {
        let expected = (shape.clone(), [Ok('é'), Err(-5)]);
        assert_eq!(echo(shape, 'é', -5).unwrap(), expected);
    }
    assert_eq!(alone(Kind::Grey).unwrap(), (Kind::Grey,));
}

struct Line<T, const N: usize> {
    slope: [T; N],
    start: Option<T>,
}

#[pipeline(instances(T = [u8, f32], N = [1, 2]))]
fn ramp<T: Element, const N: usize>(line: &Line<T, N>) -> Out<T, 1> {
    |x| line.start.unwrap_or(1 as T) + line.slope[N - 1] * x as T
}

#[test]
fn a_generic_struct_follows_the_instance() {
    let (mut bytes, mut floats) = ([0u8; 3], [0f32; 2]);
    let (slope, start) = ([9, 2], None);
    ramp(&Line { slope, start }, &mut bytes).unwrap();
    let (slope, start) = ([0.5], Some(4.0));
    ramp(&Line { slope, start }, &mut floats).unwrap();
    assert_eq!((bytes, floats), ([1, 3, 5], [4.0, 4.5]));
}

#[kernel]
fn stamp(below: u8, x: i32, y: i32, #[uniform] shape: &Shape, #[uniform] by: (u8, usize)) -> u8 {
    (below / by.0) ^ shade(shape, x + by.1 as i32, y)
}

#[test]
fn uniforms_may_be_any_of_these() {
    let (input, mut output) = (bytes([33, 11]), Buffer::new([33, 11]));
    for shape in shapes() {
        stamp::for_each(&input, &shape, (3, 2), &mut output).unwrap();
        assert_image(&output, |x, y| {
            (input[[x, y]] / 3) ^ shade(&shape, x + 2, y)
        });
        assert_eq!(stamp(9, 1, 4, &shape, (3, 2)), 3 ^ shade(&shape, 3, 4));
    }
    let slots = stamp::METADATA.uniforms.iter();
    let expected = [
        ("shape", 0),
        ("shape.Disc.0", 4),
        ("shape.Band.in.0", 8),
        ("shape.Band.in.1", 12),
        ("shape.Band.kind.is_some", 16),
        ("shape.Band.kind.value", 20),
        ("by.0", 24),
        ("by.1", 32),
    ];
    assert_eq!(
        Vec::from_iter(slots.map(|it| (it.name, it.offset))),
        expected
    );
    assert_eq!(stamp::METADATA.uniform_bytes, 40);
}
