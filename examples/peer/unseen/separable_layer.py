"""The algorithm of `src/unseen/separable_layer.rs`."""

import halide as hl

from scheduling import c, x, y
from workload import F32, Image, Workload

INPUTS, OUTPUTS, SIDE = 64, 128, 224


def define() -> Workload:
    source = Image("source", F32, (INPUTS, SIDE + 2, SIDE + 2), values=(-1.0, 1.0))
    spatial = Image("spatial", F32, (INPUTS, 3, 3), values=(-0.5, 0.5))
    mixing = Image("mixing", F32, (OUTPUTS, INPUTS), values=(-0.1, 0.1))

    depthwise, total, output = map(hl.Func, ["depthwise", "total", "output"])
    taps = [(i, j) for j in range(3) for i in range(3)]
    products = (spatial[c, i, j] * source[c, x + i, y + j] for i, j in taps)
    depthwise[c, x, y] = hl.max(sum(products), 0.0)
    k = hl.RDom([hl.Range(0, INPUTS)]).x
    total[c, x, y] = 0.0
    total[c, x, y] += mixing[c, k] * depthwise[k, x, y]
    output[c, x, y] = total[c, x, y]
    return Workload([source, spatial, mixing], output, (OUTPUTS, SIDE, SIDE), 1e-4)
