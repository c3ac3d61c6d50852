"""What the pipelines in `filters` compute, written with NumPy."""

import numpy as np

WEIGHTS = np.array([1, 8, 28, 56, 70, 56, 28, 8, 1], np.uint32)
# A turn by about 3 degrees, and a shift.
TURN = [[0.9986, -0.0523, 7.25], [0.0523, 0.9986, -4.5]]


def noise(shape, dtype=np.uint16, seed=0):
    random = np.random.default_rng(seed)
    if np.issubdtype(dtype, np.floating):
        return random.random(shape).astype(dtype)
    return random.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def blur(image):
    height, width = image.shape
    padded = np.pad(image, 4, mode="edge").astype(np.uint32)
    across = sum(weight * padded[:, i : i + width] for i, weight in enumerate(WEIGHTS))
    both = sum(weight * across[i : i + height] for i, weight in enumerate(WEIGHTS))
    return ((both + (1 << 15)) >> 16).astype(np.uint16)


def add_shifted(image, other, shift=1):
    height, width = image.shape
    rows = np.clip(np.arange(height), 0, other.shape[0] - 1)
    columns = np.clip(np.arange(width) + shift, 0, other.shape[1] - 1)
    return image + other[np.ix_(rows, columns)]


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
