"""The algorithm of `src/unseen/warp.rs`."""

import halide as hl

from scheduling import c, x, y
from workload import F32, Image, Scalar, Workload

EXTENTS = 1920, 1080, 3


def define() -> Workload:
    source = Image("source", F32, EXTENTS, values=(0.0, 1.0))
    cos, sin = Scalar("cosine", 0.9), Scalar("sine", 0.1)

    def edged(i: hl.Expr, j: hl.Expr) -> hl.Expr:
        """Not a stage, since Adams2019 refuses one whose region has no bounds."""
        column, row = hl.clamp(i, 0, EXTENTS[0] - 1), hl.clamp(j, 0, EXTENTS[1] - 1)
        return source[column, row, c]

    u, v, output = map(hl.Func, ["u", "v", "output"])
    u[x, y] = cos * x + sin * y
    v[x, y] = cos * y - sin * x
    left, top = hl.floor(u[x, y]), hl.floor(v[x, y])
    i, j = hl.i32(left), hl.i32(top)
    across, down = u[x, y] - left, v[x, y] - top
    upper, lower = (
        edged(i, row) + across * (edged(i + 1, row) - edged(i, row))
        for row in (j, j + 1)
    )
    output[x, y, c] = upper + down * (lower - upper)
    return Workload([source, cos, sin], output, EXTENTS, 1e-3)
