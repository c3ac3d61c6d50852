//! Two dense layers in eight bits, on a batch. Each output's weights are a row.

use halide_rt::prelude::*;

#[helper]
fn dense(input: Stage<u8, 2>, weights: In<i8, 2>, bias: In<i16, 1>) -> Stage<i32, 2> {
    let mut total = |unit, item| bias(unit) as i32;
    for (unit, item) in total.domain() {
        for k in weights.range(0) {
            total[(unit, item)] += input(k, item) as i32 * weights(k, unit) as i32;
        }
    }
    total
}

#[pipeline]
pub fn quantized_mlp(
    batch: In<u8, 2>,
    first_weights: In<i8, 2>,
    first_bias: In<i16, 1>,
    second_weights: In<i8, 2>,
    second_bias: In<i16, 1>,
    #[default(1_000_000)] multiplier: i32,
) -> Out<i8, 2> {
    let first = dense(batch, first_weights, first_bias);
    let hidden = |unit, item| {
        saturating_cast::<u8>(rounding_mul_shift_right(first(unit, item), multiplier, 31))
    };
    let second = dense(hidden, second_weights, second_bias);
    let output = |unit, item| {
        saturating_cast::<i8>(rounding_mul_shift_right(second(unit, item), multiplier, 31))
    };

    #[schedule(estimated)]
    {
        batch.estimate([768, 256]);
        first_weights.estimate([768, 512]);
        first_bias.estimate([512]);
        second_weights.estimate([512, 128]);
        second_bias.estimate([128]);
        output.estimate([128, 256]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<i32>();
        let items = if target.has("avx512f") { 4 } else { 2 };
        output.split(item, block, item, 16).parallel(block);
        hidden.compute_at(output, block);
        for (sums, layer) in [(first, hidden), (second, output)] {
            layer.vectorize(unit, lanes);
            sums.compute_at(output, block).vectorize(unit, lanes);
            // Both operands are dense along the sum, so each dot product gets a vector of its own.
            let update = sums.update(0);
            update.tile([unit, item], [uo, io], [unit, item], [4, items]);
            update
                .split(k, ko, ki, 2 * lanes)
                .reorder([ki, unit, item, ko, uo, io]);
            update.vectorize_all(ki).unroll_all(unit).unroll_all(item);
        }
    }
    output
}
