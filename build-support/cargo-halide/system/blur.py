"""Writes Halide's blur as theirs.a and theirs.h, and prints where its headers are."""

import sys
from pathlib import Path

import halide as hl

name = sys.argv[1]
x, y = hl.Var("x"), hl.Var("y")
source = hl.ImageParam(hl.UInt(16), 2, "input")
divisor = hl.Param(hl.UInt(16), "divisor")
divisor.set_range(hl.u16(1), hl.u16(9))
across, output = hl.Func("across"), hl.Func("output")
across[x, y] = (source[x, y] + source[x + 1, y] + source[x + 2, y]) / divisor
output[x, y] = (across[x, y] + across[x, y + 1] + across[x, y + 2]) / divisor
output.parallel(y)
across.compute_root()

target = hl.get_host_target()
if "::" in name:
    target = target.with_feature(hl.TargetFeature.CPlusPlusMangling)
output.compile_to_static_library("theirs", [source, divisor], name, target)
print(Path(hl.__file__).parent / "include")
