"""Compiles a serial blur for any size into DIR/libhalide_any_size.so.

It is the `blur` workload with no shape fixed, for timing the cost of a small call.
"""

import argparse
import tempfile
from pathlib import Path

import halide as hl

from build import link
from scheduling import CPU, x, xi, y, yi
from workload import U16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    out = parser.parse_args().out

    source = hl.ImageParam(U16, 2, "source")
    across, output = hl.Func("across"), hl.Func("output")
    across[x, y] = (source[x, y] + source[x + 1, y] + source[x + 2, y]) / 3
    output[x, y] = (across[x, y] + across[x, y + 1] + across[x, y + 2]) / 3
    output.tile(x, y, xi, yi, 16, 8).vectorize(xi).unroll(yi)
    across.compute_at(output, x).vectorize(x).unroll(y)

    target = hl.Target(f"{CPU}-no_runtime-no_bounds_query")
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "blur.o")
        hl.Pipeline(output).compile_to_object(str(path), [source], "any_blur", target)
        link([path], "host", out / "libhalide_any_size.so")


if __name__ == "__main__":
    main()
