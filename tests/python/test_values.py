"""Arguments and results that are no arrays, and what a function says about itself."""

import ast
import inspect
import pickle
import pydoc
import subprocess
import sys
from importlib import resources

import filters
import ml_dtypes
import numpy as np
import pytest
from filters import Curve, Look, Rounding, Spot
from reference import TURN, assert_same, noise

RAMP = np.array([0.25, 1.5, 2.75], np.float32)
PLAIN = Look(Curve.Linear(), None)


def echo(**changes):
    usual = {
        "look": PLAIN,
        "letter": "é",
        "sizes": (1, 2),
        "colour": (3, 4, 5),
        "pair": (True, 0.5),
    }
    return filters.echo(**usual | changes)


def test_keywords_and_defaults():
    image = noise((4, 5), np.float32)
    expected = filters.add_shifted(image, image, 1)
    assert_same(filters.add_shifted(image, image), expected)
    assert_same(
        filters.add_shifted(shift=np.int8(1), other=image, input=image), expected
    )
    assert not np.array_equal(filters.add_shifted(image, image, shift=2), expected)
    assert_same(filters.add_shifted(image, **{"".join("other"): image}), expected)


def test_structs_and_enums():
    clip = Look(curve=Curve.Clip(low=1, high=2), offset=0.25)
    assert filters.develop(RAMP, clip).tolist() == [1.25, 1.75, 2.25]
    assert filters.develop(RAMP, clip, Rounding.Up).tolist() == [2, 2, 3]
    assert filters.develop(RAMP, PLAIN, "Down").tolist() == [0, 1, 2]
    assert_same(
        filters.develop(RAMP, {"curve": "Linear", "offset": None}, Rounding.None_), RAMP
    )
    assert np.allclose(filters.develop(RAMP, Look(Curve.Power(2), None)), RAMP**2)


@pytest.mark.parametrize(
    "look", [PLAIN, Look(Curve.Power(2.5), -1.0), Look(Curve.Clip(0.0, 1.0), 0.0)]
)
def test_values_come_back_as_they_went(look):
    assert echo(look=look, sizes=[0, 2**64 - 1]) == (
        look,
        "é",
        (0, 2**64 - 1),
        (3, 4, 5),
        (True, 0.5),
    )
    assert pickle.loads(pickle.dumps(look)) == look


def test_an_array_of_arrays_may_be_nested_or_flat():
    image = noise((20, 30))
    expected = filters.warp(image, TURN)
    assert_same(filters.warp(image, np.array(TURN)), expected)
    assert_same(filters.warp(image, TURN[0] + TURN[1]), expected)
    assert_same(filters.warp(image, [[1, 0, 2], [0, 1, 3]])[:-3, :-2], image[3:, 2:])


def test_element_structs_tuple_structs_and_their_defaults():
    pixels = np.ones((2, 3), np.float32)
    tinted, pair = filters.tint(pixels)
    assert (tinted.tolist(), pair) == ([[1.5, 0, 2.5]] * 2, filters.Pair(-1, 2))
    tinted, _ = filters.tint(pixels, (2, 2, 2), filters.Pair(1, 2), None)
    assert tinted.tolist() == [[3, 2, 4]] * 2
    defaults = [
        each.default for each in inspect.signature(filters.tint).parameters.values()
    ]
    assert defaults[1:4] == [(1, 2, 3), filters.Pair(0.5, -0.5), -2]


def test_bf16_with_no_dimensions():
    value = np.array(1.5, ml_dtypes.bfloat16)
    wide, same = filters.widen(value)
    assert_same(wide, np.array(1.5, np.float32))
    assert_same(same, value)


def test_lists():
    image = np.array([[0, 9, 0], [0, 0, 200]], np.uint8)
    spots, points, total = filters.spots(image, 5)
    assert spots == [Spot(at=(1, 0), value=9), Spot(at=(2, 1), value=200)]
    assert_same(points, np.array([[1, 0], [2, 1]], np.int32))
    assert total == 209
    spots, points, _ = filters.spots(image, 255)
    assert (spots, points.shape) == ([], (0, 2))


def test_a_keyword_picks_an_instance_that_the_arrays_do_not():
    squares = np.arange(5, dtype=np.int32) ** 2
    assert filters.difference(squares, STEP=2).tolist() == [4, 8, 12, 7, 0]
    image = noise((2, 2, 3), np.uint8)
    for name in ["u8", "uint8", np.uint8, image.dtype]:
        assert_same(filters.reverse(image, T=name), image[..., ::-1])


def endless():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: filters.blur(), TypeError, "blur() is missing the argument 'input'"),
        (lambda: filters.blur(RAMP, RAMP), TypeError, "takes at most 1 positional"),
        (
            lambda: filters.blur(RAMP, input=RAMP),
            TypeError,
            "multiple values for argument 'input'",
        ),
        (
            lambda: filters.blur(RAMP, radius=1),
            TypeError,
            "unexpected keyword argument 'radius'",
        ),
        (
            lambda: filters.resize(noise((2, 2)), schedule="gpu"),
            ValueError,
            "`schedule` must be None, but is 'gpu'",
        ),
        (
            lambda: filters.spots(noise((2, 2), np.uint8), 256),
            ValueError,
            "`least` must be from 0 to 255, but is 256",
        ),
        (
            lambda: filters.spots(noise((2, 2), np.uint8), -1),
            ValueError,
            "`least` must be from 0 to 255",
        ),
        (
            lambda: filters.spots(noise((2, 2), np.uint8), 1.0),
            TypeError,
            "`least` must be of type int, but is of type float",
        ),
        (
            lambda: filters.develop(RAMP, 1),
            TypeError,
            "`look` must be a Look or a dict of its fields",
        ),
        (
            lambda: filters.develop(RAMP, {"curve": "Linear"}),
            TypeError,
            "`look` must have the keys ['curve', 'offset']",
        ),
        (
            lambda: filters.develop(RAMP, Look("Power", None)),
            ValueError,
            "'Linear', Curve.Power(...) or Curve.Clip(...)",
        ),
        (
            lambda: filters.develop(RAMP, Look(Curve.Clip("a", 1), None)),
            TypeError,
            "`look.curve.low` must be of type float",
        ),
        (
            lambda: filters.develop(RAMP, PLAIN, 7),
            TypeError,
            "`rounding` must be a Rounding",
        ),
        (
            lambda: echo(letter="ab"),
            TypeError,
            "`letter` must be a str of one character",
        ),
        (lambda: echo(sizes=(1,)), ValueError, "`sizes` must have 2 items, but has 1"),
        (
            lambda: echo(colour=(1, 2)),
            ValueError,
            "`colour` must have 3 numbers, but has 2",
        ),
        (
            lambda: echo(colour=range(10**9)),
            ValueError,
            "`colour` must have 3 numbers, but has more",
        ),
        (lambda: echo(colour=endless()), ValueError, "`colour` must have 3 numbers"),
        (lambda: echo(pair=(1, 0.5)), TypeError, "`pair[0]` must be of type bool"),
        (lambda: echo(shape=(1, 1)), TypeError, "`shape` must be None"),
        (
            lambda: filters.warp(noise((2, 2)), [[1, 0], [0, 1, 0, 0]]),
            ValueError,
            "`matrix` must have 2 items",
        ),
        (
            lambda: filters.difference(noise(2, np.int32)),
            TypeError,
            "pass `STEP=`, with 1 or 2",
        ),
        (
            lambda: filters.difference(noise(2, np.int32), STEP=3),
            ValueError,
            "`STEP` must be 1 or 2, but is 3",
        ),
    ],
)
def test_a_bad_argument_is_named(call, error, text):
    with pytest.raises(error) as caught:
        call()
    assert text in str(caught.value)


def test_the_signature_and_the_docstring():
    parameters = inspect.signature(filters.develop).parameters
    assert list(parameters)[:5] == ["input", "look", "rounding", "out", "shape"]
    assert parameters["rounding"].default is Rounding.None_
    assert filters.blur.__doc__.startswith(
        "Blurs an image with a 9 \u00d7 9 binomial filter.\n\nThe pixels"
    )
    assert "input : uint16 array of shape (*, *)" in filters.blur.__doc__
    assert "blur(input, *, out=None" in pydoc.render_doc(
        filters.blur, renderer=pydoc.plaintext
    )


def test_names_that_python_has_taken_gain_an_underscore():
    assert str(inspect.signature(filters.pass_)).startswith(
        "(in_, lambda_=1, *, shape_, out=None"
    )
    assert filters.pass_(in_=b"\x02", lambda_=3, shape_=4).tolist() == [10]


def test_the_wheel_has_the_stub():
    package = resources.files("filters")
    assert package.joinpath("py.typed").is_file()
    assert (
        package.joinpath("__init__.pyi").read_text().strip()
        == filters.type_stub().strip()
    )


def test_a_doc_comment_stays_text_in_the_stub():
    assert r'"""; raise SystemExit(3) # \N \" é' in filters.pass_.__doc__
    tree = ast.parse(filters.type_stub())
    functions = [node for node in tree.body if getattr(node, "name", "") == "pass_"]
    assert functions
    for function in functions:
        assert len(function.body) == 1
        assert ast.get_docstring(function).strip() == filters.pass_.__doc__


def mypy(folder, *files):
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", "cache", *files]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def test_the_stub_checks_a_program(tmp_path):
    (tmp_path / "filters.pyi").write_text(filters.type_stub())
    (tmp_path / "program.py").write_text(
        """\
from typing import assert_type
import filters
import numpy as np
from numpy.typing import NDArray

class Lazy:
    def __dask_graph__(self) -> None: ...

def use(
    grey: NDArray[np.uint16], colour: NDArray[np.float32], mask: NDArray[np.uint8]
) -> None:
    warped = filters.warp(grey, [[1, 0, 0.5], [0, 1, 0]], shape=(2, 2))
    assert_type(warped, NDArray[np.uint16])
    assert_type(filters.reverse(colour), NDArray[np.float32])
    assert_type(filters.blur(Lazy(), chunks=64), Lazy)
    assert_type(filters.spots(mask, 1)[0][0].at, tuple[int, int])
    filters.develop(colour, filters.Look(filters.Curve.Power(2.0), None), "Up")
    filters.blur(colour)  # type: ignore[arg-type]
    filters.develop(colour, {}, "Sideways")  # type: ignore[call-overload]
"""
    )
    assert mypy(tmp_path, "filters.pyi", "program.py").startswith("Success")
