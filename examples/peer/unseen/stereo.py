"""The algorithm of `src/unseen/stereo.rs`."""

import halide as hl

from scheduling import x, y
from workload import U8, Image, Workload

WIDTH, HEIGHT, SHIFTS = 1280, 720, 32

d = hl.Var("d")


def define() -> Workload:
    left = Image("left", U8, (WIDTH + 6, HEIGHT + 6), values=(0, 255))
    right = Image("right", U8, (WIDTH + 5 + SHIFTS, HEIGHT + 6), values=(0, 255))

    names = ["difference", "column", "cost", "best", "output"]
    difference, column, cost, best, output = map(hl.Func, names)
    difference[x, y, d] = hl.u16(hl.absd(left[x, y], right[x + d, y]))
    column[x, y, d] = sum(difference[x, y + i, d] for i in range(7))
    cost[x, y, d] = sum(column[x + i, y, d] for i in range(7))
    shift = hl.RDom([hl.Range(0, SHIFTS)]).x
    best[x, y] = hl.UInt(32).max()
    best[x, y] = hl.min(best[x, y], hl.u32(cost[x, y, shift]) << 8 | hl.u32(shift))
    output[x, y] = hl.u8(best[x, y])
    return Workload([left, right], output, (WIDTH, HEIGHT), 0)
