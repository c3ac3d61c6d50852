"""The algorithm of `src/unseen/box_filter.rs`."""

import halide as hl

from scheduling import x, y
from workload import U8, Image, Workload

WIDTH, HEIGHT, SIDE = 1920, 1080, 31


def define() -> Workload:
    source = Image("source", U8, (WIDTH + SIDE, HEIGHT + SIDE), values=(0, 255))

    down, table, output = map(hl.Func, ["down", "table", "output"])
    row = hl.RDom([hl.Range(1, HEIGHT + SIDE - 1)]).x
    down[x, y] = hl.u32(source[x, y])
    down[x, row] += down[x, row - 1]
    column = hl.RDom([hl.Range(1, WIDTH + SIDE - 1)]).x
    table[x, y] = down[x, y]
    table[column, y] += table[column - 1, y]
    corners = table[x + SIDE, y + SIDE] + table[x, y]
    total = corners - table[x + SIDE, y] - table[x, y + SIDE]
    output[x, y] = hl.u8(total / (SIDE * SIDE))
    return Workload([source], output, (WIDTH, HEIGHT), 0)
