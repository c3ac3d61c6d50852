//! A program that knows the library `filters` as `fx`.
#![deny(warnings)]

use fx::*;
use halide_rt::prelude::*;

/// The library has one of its own.
const SECRET: i32 = 3;

#[helper]
fn own(v: i32) -> i32 {
    half(v) + SECRET
}

#[pipeline]
fn values(v: i32) -> Out<[i32; 11], 0> {
    || {
        [
            private_parts(v, DOUBLE),
            VOLUME,
            configured(v),
            through_base(v),
            base::pair(v).first,
            own(v),
            square(v),
            MADE,
            vec![v, 1][1],
            aged::total([v, 1]),
            older::VERSION * 10 + newer::VERSION,
        ]
    }
}

#[pipeline]
fn smoothed(input: In<i32, 1>) -> Out<i32, 1> {
    let (soft, seven) = (smooth(input.repeat_edge()), sevens());
    let out = |x| soft(x) + seven(x);
    #[schedule]
    {
        in_strips(out, x, xo);
        soft.inner(once).compute_at(out, xo);
    }
    out
}

#[pipeline]
fn quotient(b: i32) -> Out<i32, 0> {
    || divide(1, b)
}

fn main() {
    let mut all = Buffer::new([]);
    values(6, &mut all).unwrap();
    println!("{:?}", all[[]]);

    let mut row = Buffer::new([20]);
    smoothed(&Buffer::from_fn([20], |[x]| x), &mut row).unwrap();
    println!("{} {}", row[[10]], private_parts(6, DOUBLE));
    println!("{}", quotient(0, &mut Buffer::new([])).unwrap_err());
}
