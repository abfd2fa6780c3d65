import numpy as np
import pytest

from visionsub.datasets.unions import make_union
from visionsub.errors import ParameterError


@pytest.mark.parametrize("affine", [False, True])
def test_make_union_points_lie_on_their_subspaces_up_to_noise(affine):
    union = make_union([1, 4], [500, 700], ambient=9, noise=0.01, outliers=30, affine=affine)
    assert np.bincount(union.labels + 1).tolist() == [30, 500, 700]
    for label, subspace in enumerate(union.subspaces):
        distances = subspace.distance(union.points[union.labels == label])
        assert np.mean(distances**2) == pytest.approx(1e-4 * (9 - subspace.dimension), rel=0.1)
        assert subspace.is_linear != affine


@pytest.mark.parametrize(
    "arguments",
    [
        {"dimensions": [20]},
        {"dimensions": []},
        {"dimensions": [2, 3], "sizes": [5]},
        {"dimensions": [2], "sizes": 2.5},
        {"dimensions": [2], "noise": np.nan},
        {"dimensions": [2], "noise": "low"},
        {"dimensions": [2], "seed": "first"},
        {"dimensions": [2], "affine": "no"},
        {"dimensions": [2, [3]]},
        {"dimensions": 2},
    ],
)
def test_make_union_rejects_invalid_arguments(arguments):
    with pytest.raises(ParameterError):
        make_union(**arguments)


def test_union_repr_omits_the_arrays():
    union = make_union([1, 2], 50, ambient=3, outliers=10)
    assert repr(union) == "SubspaceUnion(n_samples=110, n_features=3, dimensions=[1, 2])"
