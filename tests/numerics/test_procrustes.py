import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes

from lexmill.errors import InputError
from lexmill.numerics.procrustes import fit_rotation, rotate_vectors, solve_procrustes
from lexmill.numerics.top_k import normalize_rows


def make_rotated_pair(row_count, dim, noise=0.0, seed=0):
    """Return random vectors, and a randomly rotated copy with Gaussian `noise`."""
    rng = np.random.default_rng(seed)
    source = rng.normal(size=(row_count, dim)) * np.geomspace(1, 0.1, dim) + 0.5
    rotation = np.linalg.qr(rng.normal(size=(dim, dim)))[0]
    target = (source + noise * rng.normal(size=source.shape)) @ rotation
    return source.astype(np.float32), target.astype(np.float32)


@pytest.mark.parametrize(("row_count", "dim"), [(5000, 50), (40, 7), (3, 1)])
def test_the_rotation_equals_scipys(row_count, dim):
    source, target = make_rotated_pair(row_count, dim, noise=0.1)
    expected = orthogonal_procrustes(
        normalize_rows(source).astype(float), normalize_rows(target).astype(float)
    )[0]
    rotation = solve_procrustes(source, target)
    assert rotation.dtype == np.float32
    np.testing.assert_allclose(rotation, expected, atol=2e-5)
    np.testing.assert_allclose(rotate_vectors(source, rotation), source @ rotation, atol=1e-5)


@pytest.mark.parametrize("row_count", [0, 1, 5])
def test_fewer_pairs_than_dimensions_still_give_a_rotation_that_fits_them(row_count):
    identity = np.eye(20, dtype=np.float32)
    for source, target in (
        make_rotated_pair(row_count, 20),
        (identity[:row_count], identity[1 : row_count + 1]),
    ):
        rotation = solve_procrustes(source, target)
        np.testing.assert_allclose(rotation @ rotation.T, identity, atol=1e-6)
        np.testing.assert_allclose(source @ rotation, target, atol=1e-4)


def test_fit_rotation_pairs_rows_by_word_and_returns_none_for_too_few():
    source, target = make_rotated_pair(200, 16)
    words = [f"w{n}" for n in range(200)]
    rotation = fit_rotation(words[:150], source[:150], words[:30:-1], target[:30:-1])
    np.testing.assert_allclose(rotate_vectors(source, rotation), target, atol=1e-4)
    assert fit_rotation(words[:100], source[:100], words[85:], target[85:]) is None
    assert fit_rotation(words[:100], source[:100], words[100:], target[100:]) is None
    assert fit_rotation(words[:5], source[:5], words[:5], target[:5]) is not None


def test_non_finite_vectors_are_rejected():
    source, target = make_rotated_pair(30, 4)
    source[3, 1] = np.nan
    with pytest.raises(InputError, match="NaN"):
        solve_procrustes(source, target)


def test_the_bytes_do_not_depend_on_blas_threads():
    script = """
import sys, numpy as np
from lexmill.numerics.procrustes import rotate_vectors, solve_procrustes
source, target = np.random.default_rng(0).normal(size=(2, 3001, 131)).astype(np.float32)
sys.stdout.buffer.write(rotate_vectors(source, solve_procrustes(source, target)).tobytes())
"""
    one_thread, two_threads = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"OPENBLAS_NUM_THREADS": n}
        )
        for n in "12"
    )
    assert one_thread == two_threads
