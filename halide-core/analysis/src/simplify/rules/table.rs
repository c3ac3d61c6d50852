//! The rewrite rules. The first that matches is used.
//!
//! `x`, `y` and `z` are values of one type from the group's domain, `c` and `d` are constants of
//! that type, and `p` and `q` are conditions. `div` and `mod` are the Euclidean operations. The
//! operands of a commutative operation on integers match in either order.

use super::Domain::{self, *};

pub(super) const GROUPS: &[(Domain, &[&str])] = &[
    (Conditions, LOGIC),
    (Everything, SELECTS),
    (Integers, ORDER),
    (Integers, EXTREMA),
    (Integers, DIVISION),
    (Wrapping, ARITHMETIC),
    (Wrapping, BITS),
    (Unsigned, UNSIGNED),
    (Signed, SIGNED),
    (Index, COORDINATES),
    (Floats, FLOATS),
];

const LOGIC: &[&str] = &[
    "p & true => p",
    "p & false => false",
    "p | false => p",
    "p | true => true",
    "p ^ false => p",
    "p ^ true => !p",
    "p ^ p => false",
    "p & !p => false",
    "p | !p => true",
    "p & (p | q) => p",
    "p | (p & q) => p",
    "p & (!p | q) => p & q",
    "p | (!p & q) => p | q",
    "!!p => p",
    "!p & !q => !(p | q)",
    "!p | !q => !(p & q)",
    "likely(likely(p)) => likely(p)",
    "select(p, q, false) => p & q",
    "select(p, true, q) => p | q",
    "select(p, q, true) => !p | q",
    "select(p, false, q) => !p & q",
];

const SELECTS: &[&str] = &[
    "select(p, x, x) => x",
    "select(!p, x, y) => select(p, y, x)",
    "select(p, select(p, x, y), z) => select(p, x, z)",
    "select(p, x, select(p, y, z)) => select(p, x, z)",
    "select(p, select(q, x, y), y) => select(p & q, x, y)",
    "select(p, x, select(q, x, y)) => select(p | q, x, y)",
];

const ORDER: &[&str] = &[
    "!(x < y) => y <= x",
    "!(x <= y) => y < x",
    "!(x == y) => x != y",
    "!(x != y) => x == y",
    "select(p, c, d) == c => p if c != d",
    "select(p, c, d) == d => !p if c != d",
    "select(p, c, d) != c => !p if c != d",
    "select(p, c, d) != d => p if c != d",
    "select(x < y, x, y) => min(x, y)",
    "select(x <= y, x, y) => min(x, y)",
    "select(x < y, y, x) => max(x, y)",
    "select(x <= y, y, x) => max(x, y)",
    "select(x == y, x, y) => y",
    "select(x != y, x, y) => x",
];

const EXTREMA: &[&str] = &[
    "min(x, x) => x",
    "max(x, x) => x",
    "min(min(x, y), x) => min(x, y)",
    "max(max(x, y), x) => max(x, y)",
    "min(max(x, y), x) => x",
    "max(min(x, y), x) => x",
    "min(min(x, c), d) => min(x, min(c, d))",
    "max(max(x, c), d) => max(x, max(c, d))",
    "min(max(x, z), max(y, z)) => max(min(x, y), z)",
    "max(min(x, z), min(y, z)) => min(max(x, y), z)",
];

const DIVISION: &[&str] = &[
    "x / 0 => 0",
    "x / 1 => x",
    "x % 0 => 0",
    "x % 1 => 0",
    "div(x, 0) => 0",
    "div(x, 1) => x",
    "mod(x, 0) => 0",
    "mod(x, 1) => 0",
    "abs(x) => x if 0 <= x",
];

const ARITHMETIC: &[&str] = &[
    "x + 0 => x",
    "x - 0 => x",
    "x - x => 0",
    "x * 0 => 0",
    "x * 1 => x",
    "(x + c) + d => x + (c + d)",
    "(x - c) - d => x - (c + d)",
    "(x + c) - d => x + (c - d) if d <= c",
    "(x + c) - d => x - (d - c)",
    "(x - c) + d => x - (c - d) if d <= c",
    "(x - c) + d => x + (d - c)",
    "(x * c) * d => x * (c * d)",
    "(x + y) - x => y",
    "(x - y) + y => x",
    "x - (x - y) => y",
    "x + (0 - y) => x - y",
    "x - (0 - y) => x + y",
    "0 - (x - y) => y - x",
    "x + c == d => x == d - c",
    "x + c != d => x != d - c",
    "div(x, c) => x >> zeros(c) if ones(c) == 1 && 0 < c",
    "mod(x, c) => x & (c - 1) if ones(c) == 1 && 0 < c",
    "x / c => x >> zeros(c) if ones(c) == 1 && 0 < c && 0 <= x",
    "x % c => x & (c - 1) if ones(c) == 1 && 0 < c && 0 <= x",
    "x % y => x if 0 <= x && x < y",
    "mod(x, y) => x if 0 <= x && x < y",
];

const BITS: &[&str] = &[
    "x & 0 => 0",
    "x & x => x",
    "x & c => x if c == !0",
    "x & c => x if (c & (c + 1)) == 0 && 0 <= x && x <= c",
    "x | 0 => x",
    "x | x => x",
    "x | c => c if c == !0",
    "x ^ 0 => x",
    "x ^ x => 0",
    "!!x => x",
    "(x & c) & d => x & (c & d)",
    "(x | c) | d => x | (c | d)",
    "(x ^ c) ^ d => x ^ (c ^ d)",
    "x << 0 => x",
    "x >> 0 => x",
    "x << c => x << (c & (width - 1)) if (c & (width - 1)) != c",
    "x >> c => x >> (c & (width - 1)) if (c & (width - 1)) != c",
    "x << (y & c) => x << y if c == width - 1",
    "x >> (y & c) => x >> y if c == width - 1",
    "(x << c) << d => x << (c + d) if (c & (width - 1)) + (d & (width - 1)) < width",
    "(x >> c) >> d => x >> (c + d) if (c & (width - 1)) + (d & (width - 1)) < width",
];

const UNSIGNED: &[&str] = &["div(x, y) => x / y", "mod(x, y) => x % y"];

const SIGNED: &[&str] = &[
    "x - c => x + (0 - c)",
    "x * c => 0 - x if c == !0",
    "abs(0 - x) => abs(x)",
    "x % c == 0 => (x & (c - 1)) == 0 if ones(c) == 1 && 0 < c",
    "x % c != 0 => (x & (c - 1)) != 0 if ones(c) == 1 && 0 < c",
];

const COORDINATES: &[&str] = &[
    "abs(x) => max(x, 0 - x)",
    "x % c == 0 => mod(x, c) == 0",
    "x % c != 0 => mod(x, c) != 0",
    "min(div(x, c), div(y, c)) => div(min(x, y), c) if 0 < c",
    "max(div(x, c), div(y, c)) => div(max(x, y), c) if 0 < c",
];

const FLOATS: &[&str] = &[
    "x * 1 => x",
    "x - 0 => x",
    "--x => x",
    "x + -y => x - y",
    "x - -y => x + y",
    "abs(-x) => abs(x)",
    "abs(abs(x)) => abs(x)",
    "select(x < y, x, y) => min(x, y)",
    "select(y < x, x, y) => max(x, y)",
];
