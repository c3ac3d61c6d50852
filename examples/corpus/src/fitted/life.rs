//! Four generations of Conway's Game of Life, on a board that is dead outside its edges at the start.

use halide_rt::prelude::*;

const GENERATIONS: usize = 4;

#[helper]
fn generation(cells: Stage<u8, 2>) -> Stage<u8, 2> {
    let column = |x, y| cells(x, y - 1) + cells(x, y) + cells(x, y + 1);
    |x, y| match column(x - 1, y) + column(x, y) + column(x + 1, y) {
        3 => 1,
        4 => cells(x, y),
        _ => 0,
    }
}

#[pipeline]
pub fn life(board: In<u8, 2>) -> Out<u8, 2> {
    let edged = board.constant_exterior(0);
    let mut boards = vec![|x, y| edged(x, y) & 1];
    for age in 0..GENERATIONS {
        boards.push(generation(boards[age]));
    }
    let output = |x, y| boards[GENERATIONS](x, y);

    #[schedule(estimated)]
    {
        board.estimate([4096, 4096]);
        output.estimate([4096, 4096]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<u8>();
        output.split(y, strip, row, 128).parallel(strip);
        output.tile([x, row], [xo, yo], [xi, yi], [lanes, 2]);
        output.vectorize_all(xi).unroll_all(yi);
        for stage in &boards[..GENERATIONS] {
            stage.store_at(output, strip).compute_at(output, yo);
            stage.tile([x, y], [xo, yo], [xi, yi], [lanes, 2]);
            stage.vectorize_all(xi).unroll_all(yi);
        }
    }
    output
}
