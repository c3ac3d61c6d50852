//! Programs that are easy for the compiler to crash on.

use halide_rt::prelude::*;

/// The range of the index rests on a float that the loop carries.
#[pipeline]
fn walk(input: In<f32, 1>, steps: i32) -> Out<f32, 1> {
    let field = input.repeat_edge();
    |x| {
        let mut moved = 0.0f32;
        for _ in 0..steps {
            moved += field((x as f32 + moved) as i32);
        }
        moved
    }
}

#[test]
fn a_carried_float_can_choose_the_next_read() {
    let mut output = Buffer::new([5]);
    walk(&Buffer::from_fn([9], |_| 1.5), 4, &mut output).unwrap();
    assert_eq!(output.to_vec(), [6.0; 5]);
}

/// The product is of 64 bits, and its factors fit in far fewer.
#[pipeline]
fn weigh(input: In<u8, 2>) -> Out<f32, 2> {
    let mut total = |x, y| 1.0f32;
    for (x, y) in total.domain() {
        for weight in -2..1 {
            total[(x, y)] += (weight * input(x, y) as i64) as f32;
        }
    }
    |x, y| total(x, y)
}

#[test]
fn a_wide_product_of_narrow_factors_is_right() {
    let mut output = Buffer::new([40, 2]);
    weigh(&Buffer::from_fn([40, 2], |_| 10), &mut output).unwrap();
    assert_eq!(output.to_vec(), [-29.0; 80]);
}
