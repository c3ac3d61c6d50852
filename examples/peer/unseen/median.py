"""The algorithm of `src/unseen/median.rs`."""

import halide as hl

from scheduling import x, y
from workload import U8, Image, Workload

SIZE = 3840, 2160


def middle(a: hl.Expr, b: hl.Expr, c: hl.Expr) -> hl.Expr:
    return hl.max(hl.min(a, b), hl.min(hl.max(a, b), c))


def define() -> Workload:
    source = Image("source", U8, SIZE, values=(0, 255))

    edged = source.repeat_edge()
    low, mid, high, output = map(hl.Func, ["low", "mid", "high", "output"])
    column = [edged[x, y + i] for i in (-1, 0, 1)]
    low[x, y] = hl.min(*column)
    mid[x, y] = middle(*column)
    high[x, y] = hl.max(*column)
    lows, mids, highs = ([f[x + i, y] for i in (-1, 0, 1)] for f in (low, mid, high))
    output[x, y] = middle(hl.max(*lows), middle(*mids), hl.min(*highs))
    return Workload([source], output, SIZE, 0)
