//! Buffers in every order of memory give the dense call's values, from Rust's runtime and from C's.

mod c_runtime;
mod work;

use c_runtime::on_c_runtime;
use halide_core::ir::{Argument, Function};
use halide_harness::{Arg, Array, Native, Program, Value, compare, host_targets, or_panic};

/// An order of memory. Dimensions that a buffer lacks are left out.
#[derive(Clone, Copy, Debug)]
struct Layout {
    /// From the innermost.
    order: [usize; 3],
    flipped: [bool; 3],
    /// The unused elements after each one, and after each run along the innermost dimension.
    gaps: [i64; 2],
}

const DENSE: Layout = Layout::in_order([0, 1, 2]);
const TRANSPOSED: Layout = Layout::in_order([1, 0, 2]);
const INTERLEAVED: Layout = Layout::in_order([2, 0, 1]);
const FLIPPED: Layout = DENSE.flipping([true, false, false]);

const ALL: [Layout; 10] = [
    DENSE,
    TRANSPOSED,
    INTERLEAVED,
    FLIPPED,
    Layout::in_order([2, 1, 0]),
    TRANSPOSED.flipping([true, false, false]),
    TRANSPOSED.flipping([false, true, true]).with_gaps([0, 5]),
    INTERLEAVED.flipping([true, true, false]),
    INTERLEAVED.with_gaps([0, 1]),
    DENSE.with_gaps([1, 3]),
];

impl Layout {
    const fn in_order(order: [usize; 3]) -> Layout {
        Layout {
            order,
            flipped: [false; 3],
            gaps: [0; 2],
        }
    }

    const fn flipping(self, flipped: [bool; 3]) -> Layout {
        Layout { flipped, ..self }
    }

    const fn with_gaps(self, gaps: [i64; 2]) -> Layout {
        Layout { gaps, ..self }
    }

    fn apply(self, array: &mut Array) {
        let (components, rank) = (array.components as i64, array.axes.len());
        let (mut stride, mut gap) = (components * (1 + self.gaps[0]), components * self.gaps[1]);
        for dim in self.order.into_iter().filter(|&dim| dim < rank) {
            let axis = &mut array.axes[dim];
            axis.stride = if self.flipped[dim] { -stride } else { stride };
            stride = stride * axis.extent + std::mem::take(&mut gap);
        }
    }
}

struct Compiled {
    program: Program,
    function: Function,
    native: Native,
}

impl Compiled {
    fn new(source: &str) -> Compiled {
        let target = host_targets().remove(0);
        let program = or_panic(Program::parse(&format!("#[pipeline] {source}"), &target));
        let function = or_panic(program.lower(0)).function().clone();
        let native = or_panic(Native::new(&function, &target));
        Compiled {
            program,
            function,
            native,
        }
    }

    /// Each buffer has as many of the extents as it has dimensions. An input has a margin of two
    /// in its first two, unless that has one point.
    fn arguments(&self, extents: [i64; 3], inputs: Layout, outputs: Layout) -> Vec<Arg> {
        let (pipeline, mut random) = (&self.program.pipeline, fastrand::Rng::with_seed(0));
        let argument = |argument: &Argument| {
            let (buffer, layout, is_input, is_read) = match *argument {
                Argument::Scalar(_) => return Arg::scalar(3i64),
                Argument::Input(id) => (&pipeline.inputs[id.0], inputs, true, true),
                Argument::Output(place) => {
                    let output = &pipeline.outputs[place];
                    (&output.buffer, outputs, false, output.in_place_of.is_some())
                }
            };
            let side = |dim: usize| {
                let margin = if is_input && dim < 2 && extents[dim] > 1 {
                    2
                } else {
                    0
                };
                ([-7, 5, 0][dim] - margin, extents[dim] + 2 * margin)
            };
            let region = Vec::from_iter((0..buffer.dims.len()).map(side));
            let mut array = Array::blank(buffer.scalar, buffer.components, &region);
            if is_read {
                let size = buffer.scalar.bytes() as usize;
                array = array.filled(|_, _| {
                    Value::from_bytes(buffer.scalar, &random.u64(..).to_le_bytes()[..size])
                });
            }
            layout.apply(&mut array);
            array.into()
        };
        pipeline.arguments.iter().map(argument).collect()
    }

    /// Each layout is given to the inputs, to the outputs, and to both.
    #[track_caller]
    fn check(&self, extents: [i64; 3], layouts: &[Layout]) {
        // The evaluator is slow, and the fuzzer holds dense calls to it.
        let mut expected = self.arguments(extents, DENSE, DENSE);
        if extents.iter().product::<i64>() < 10_000 {
            expected = or_panic(self.program.evaluate(&expected));
        } else {
            or_panic(self.native.run(&mut expected));
        }
        let pairs = layouts
            .iter()
            .flat_map(|&it| [(it, it), (it, DENSE), (DENSE, it)]);
        for (inputs, outputs) in pairs {
            let given = self.arguments(extents, inputs, outputs);
            let judge = |runtime: &str, native: &Native| {
                let mut found = given.clone();
                let result = native.run(&mut found).map_err(|stop| stop.to_string());
                if let Err(error) = result.and_then(|()| compare(&expected, &found, 0.0)) {
                    let source = &self.program.source;
                    panic!(
                        "{error}\nin {runtime}, at {extents:?}, from {inputs:?} to {outputs:?}\n{source}"
                    );
                }
            };
            judge("Rust", &self.native);
            on_c_runtime(&self.function, &self.native, |native| judge("C", native));
        }
    }
}

/// Large enough to be divided, and to be copied in parallel, with partial pieces on both sides.
const LARGE: [i64; 3] = [531, 301, 2];

#[test]
fn copies_suit_every_size_of_element_and_number_of_channels() {
    for element in ["u8", "u16", "u32", "u64", "[u8; 3]", "[u16; 5]"] {
        // The use of `y` in an index keeps it from being reoriented.
        let compiled = Compiled::new(&format!(
            "fn p(a: In<{element}, 3>) -> Out<{element}, 3> {{
                let out = |x, y, c| a((x + (y & 1)).min(a.min(0) + a.width() - 1), y, c);
                #[schedule] {{}}
                out
            }}"
        ));
        for extents in [[1, 1, 1], [3, 40, 2], [37, 19, 3], [64, 16, 4], [33, 3, 17]] {
            compiled.check(extents, &ALL);
        }
    }
}

#[test]
fn a_large_copy_is_shared_among_threads() {
    let compiled = Compiled::new(
        "fn p(a: In<u16, 3>) -> Out<u16, 3> {
            let out = |x, y, c| a(x, y, c) ^ a(a.min(0), a.min(1), 0);
            #[schedule] { out.vectorize(x, 8); }
            out
        }",
    );
    compiled.check(LARGE, &ALL[1..7]);
    compiled.check([70_001, 1, 3], &[INTERLEAVED, FLIPPED]);
}

#[test]
fn pipelines_that_treat_points_alike_keep_their_values_when_turned() {
    let sources = [
        "fn p(a: In<u8, 3>, b: In<[u16; 2], 3>, n: i32) -> (Out<i32, 3>, Out<u8, 3>) {
            let sum = |x, y, c| a(x, y, c) as i32 * n + b(x, y, c)[1] as i32;
            let low = |x, y, c| (sum(x, y, c) / n) as u8;
            #[schedule] { sum.vectorize(x, 8).parallel(y); }
            (sum, low)
        }",
        "fn p(a: In<u8, 3>, mut total: InOut<u16, 2>) {
            for (x, y) in total.domain() { for c in 0..a.channels() { total[(x, y)] += a(x, y, c) as u16; } }
        }",
        "fn p(a: In<u8, 2>) -> Out<u8, 3> {
            let curve = |i| (i * i / 255) as u8;
            let out = |x, y, c| curve(a(x, y) as i32) + c as u8;
            #[schedule] { curve.compute_root(); out.bound(c, 0..3); }
            out
        }",
        "fn p(a: In<u8, 3>) -> Out<i32, 3> { |x, y, c| a(x, y, c) as i32 + y }",
    ];
    for source in sources {
        let compiled = Compiled::new(source);
        for extents in [[1, 1, 1], [1, 70, 1], [1, 1, 5], [5, 9, 3], [300, 4, 3]] {
            compiled.check(extents, &ALL);
        }
    }
    Compiled::new(sources[0]).check(LARGE, &[TRANSPOSED, INTERLEAVED]);
}

#[test]
fn stencils_keep_their_values_when_divided() {
    let sources = [
        "fn p(a: In<u16, 3>) -> Out<u16, 3> {
            let edged = a.repeat_edge();
            let rows = |x, y, c| (-4..=4).map(|r| edged(x + r, y, c) / 9).sum::<u16>();
            let out = |x, y, c| rows(x, y - 3, c) ^ rows(x, y + 5, c) ^ (x * y) as u16;
            #[schedule] { out.split(y, yo, yi, 32).parallel(yo).vectorize(x, 16); rows.store_at(out, yo).compute_at(out, yi); }
            out
        }",
        "fn p(a: In<u32, 2>, mut total: InOut<u32, 2>) -> Out<u8, 2> {
            for (x, y) in total.domain() { total[(x, y)] += a(x - 1, y + 2); }
            |x, y| a(x + 1, y) as u8
        }",
        "fn p(a: In<u32, 2>) -> Out<u32, 2> {
            let mut sums = |x, y| a(x, y);
            for (_, y) in sums.domain() { for x in a.min(0) + 3..a.min(0) + a.width() - 2 { sums[(x, y)] += sums(x - 1, y); } }
            sums
        }",
    ];
    for source in sources {
        Compiled::new(source).check(LARGE, &ALL[1..6]);
    }
}

#[test]
fn a_failure_in_one_piece_fails_the_call() {
    let compiled = Compiled::new(
        "fn p(a: In<u32, 2>) -> Out<u32, 2> { |x, y| a(x, y) / (x != 400 || y != 290) as u32 }",
    );
    let given = compiled.arguments(LARGE, TRANSPOSED, TRANSPOSED);
    let message = |native: &Native| native.run(&mut given.clone()).unwrap_err().to_string();
    assert!(message(&compiled.native).contains("divide by zero"));
    on_c_runtime(&compiled.function, &compiled.native, |native| {
        assert!(message(native).contains("Panic"));
    });
}
