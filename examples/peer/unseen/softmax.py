"""The algorithm of `src/unseen/softmax.rs`."""

import halide as hl

from scheduling import x, y
from workload import F32, Image, Workload

SIDE = 2048


def define() -> Workload:
    source = Image("source", F32, (SIDE, SIDE), values=(-4.0, 4.0))

    names = ["greatest", "raised", "total", "output"]
    greatest, raised, total, output = map(hl.Func, names)
    r = hl.RDom([hl.Range(0, SIDE)]).x
    greatest[y] = F32.min()
    greatest[y] = hl.max(greatest[y], source[r, y])
    raised[x, y] = hl.exp(source[x, y] - greatest[y])
    total[y] = 0.0
    total[y] += raised[r, y]
    output[x, y] = raised[x, y] / total[y]
    return Workload([source], output, (SIDE, SIDE), 1e-7)
