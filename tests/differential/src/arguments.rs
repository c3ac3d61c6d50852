//! The sets of arguments that every body is run on. The plain Rust program includes this file too.

#[derive(Clone, Copy, Debug)]
pub struct Arguments {
    pub a: i32,
    pub b: i32,
    pub c: i32,
    pub x: i32,
    pub f: f32,
    pub g: f32,
}

const MIN: i32 = i32::MIN;
const MAX: i32 = i32::MAX;

/// `a`, `b` and `c`: small ones in every order and with ties, and then the ends of each type.
#[rustfmt::skip]
const INTEGERS: [[i32; 3]; 40] = [
    [1, 2, 3], [3, 2, 1], [2, 7, 4], [5, 1, 9], [6, 11, 2], [13, 4, 8], [0, 0, 0], [1, 1, 1],
    [0, 5, 2], [4, 0, 6], [7, 3, 0], [2, 2, 5], [3, 6, 3], [1, 4, 4], [-1, -1, -1], [-1, 2, -3],
    [4, -5, 6], [-7, -2, 5], [9, 8, -4], [0, -1, 1], [-6, 0, -9], [17, 31, 32], [63, 64, 33], [100, -50, 25],
    [127, 128, -128], [255, 256, -129], [254, 126, 253], [32767, -32768, 65535], [65536, 32768, 65534],
    [MAX, MAX, MAX], [MIN, MIN, MIN], [MIN, -1, MAX], [MAX, 1, MIN], [MAX - 1, MIN + 1, 2], [3, MAX - 2, MIN + 2],
    [123_456_789, -987_654_321, 55_555], [-1_431_655_766, 1_431_655_765, 7], [46_341, 46_340, -46_341],
    [2, 1, 0], [-2, 3, 12],
];

/// Their count is prime, so that `f` and `g` pair up differently each time round.
#[rustfmt::skip]
const FLOATS: [f32; 17] = [
    0.5, 2.0, -1.25, 0.0, 3.75, 0.1, -0.0, 1.0, 255.5, -7.5, f32::NAN, 1e10, 2.5, f32::INFINITY, -3e-5,
    16_777_216.0, f32::MIN,
];

/// Neighbours mostly have consecutive `x`, so that one call of a pipeline covers many sets.
pub fn all() -> Vec<Arguments> {
    let coordinates = (-9..25)
        .chain(100_000..100_002)
        .chain(MAX - 2..MAX)
        .chain(MIN..MIN + 2);
    let set = |(row, ([a, b, c], x)): (usize, ([i32; 3], i32))| {
        let f = FLOATS[row % FLOATS.len()];
        let g = FLOATS[(row + 1 + 3 * (row / FLOATS.len())) % FLOATS.len()];
        Arguments { a, b, c, x, f, g }
    };
    INTEGERS
        .into_iter()
        .zip(coordinates)
        .enumerate()
        .map(set)
        .collect()
}

impl std::fmt::Display for Arguments {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Arguments { a, b, c, x, f, g } = self;
        write!(out, "a={a} b={b} c={c} x={x} f={f:?} g={g:?}")
    }
}
