import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from careveil.he.tiling import Tiling

POWERS = st.sampled_from([1, 2, 4])


@given(*[st.integers(1, 11)] * 3, *[POWERS] * 5)
@settings(max_examples=300)
def test_diagonals_and_rotations_make_the_matrix_product(groups, rows, columns, abreast, fold, baby, giant, spare):
    tiling = Tiling(groups, rows, columns, abreast, baby * giant * spare, fold, baby * giant, baby)
    generator = np.random.default_rng(0)
    weights = generator.integers(-1, 3, (groups, rows, columns))
    x, windows = np.append(generator.integers(1, 9, 20), 0), generator.integers(-1, 20, (groups, columns))

    inputs, sums = x[tiling.sources(windows)], np.zeros((tiling.outputs, tiling.period))
    numbers, diagonals = tiling.cut(weights.reshape(-1, columns))
    for number, diagonal in zip(numbers, diagonals.toarray(), strict=True):
        output, big, small, source = np.unravel_index(number, (tiling.outputs, giant, baby, tiling.chunk_inputs))
        turned = np.roll(inputs[output // tiling.chunk_outputs * tiling.chunk_inputs + source], -small * abreast)
        sums[output] += np.roll(turned * diagonal, -big * baby * abreast)

    folded = sums.reshape(tiling.outputs, fold, -1).sum(axis=1)
    assert np.array_equal(folded, tiling.spread(np.einsum("grc,gc->gr", weights, x[windows]).ravel()))
