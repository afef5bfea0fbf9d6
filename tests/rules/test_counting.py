import numpy as np
import pytest

from kimbal_dsl.rules.bitsets import pack_bits
from kimbal_dsl.rules.counting import MaskedCounter, approximate_sums, by_word, masked_counts


def test_counts_and_sums_agree_with_a_matrix_product():
    rng = np.random.default_rng(0)
    flags, masks = rng.random((300, 1000)) < 0.3, rng.random((3, 1000)) < [[0.5], [0.01], [0]]
    words = by_word(np.array(list(map(pack_bits, flags))))
    counts = masked_counts(words, np.array(list(map(pack_bits, masks))))
    assert np.array_equal(counts, masks.astype(int) @ flags.T)
    # Rounded one by one, the many small values would all be 0.
    for values in (rng.uniform(-1, 1, 1000), np.where(np.arange(1000), -0.0015, 1), np.zeros(1000)):
        assert abs(approximate_sums(words, values) - flags @ values).max() < 0.12


@pytest.mark.parametrize("n_sparse", [0, 5, 300])
def test_a_counter_gives_the_same_counts_however_many_bitsets_are_sparse(n_sparse):
    rng = np.random.default_rng(0)
    shares = rng.permutation([0.3] * 20 + [0.002] * n_sparse)
    flags, masks = (
        rng.random((len(shares), 1000)) < shares[:, None],
        rng.random((3, 1000)) < [[1], [0.1], [0]],
    )
    bits = np.array(list(map(pack_bits, flags)))
    count = MaskedCounter(bits)
    assert np.array_equal(count(np.array(list(map(pack_bits, masks)))), masks.astype(int) @ flags.T)
    weights, at = np.array([0.5, 2.0, 7.0]), np.tile(np.arange(bits.shape[1]), 3)
    sums = count.weighted_sums(at, np.concatenate(list(map(pack_bits, masks))), weights.repeat(bits.shape[1]))
    assert np.array_equal(sums, weights @ masks @ flags.T)
    assert np.array_equal([count.bitset(i) for i in range(len(bits))], bits)
