import os
import zipfile

import numpy as np
import pytest
from skimage.data import lfw_subset
from sklearn.model_selection import cross_val_score

from visionsub.errors import InputError, ParameterError
from visionsub.faces import Eigenfaces

FACES, CLUTTER = np.split((255 * lfw_subset()).round().astype(np.uint8), 2)


@pytest.fixture
def saved_path(tmp_path):
    Eigenfaces(3).fit(FACES[:4, ::4, ::4], ["Zoë", "李", 3, "a\0"]).save(tmp_path / "space")
    return tmp_path / "space"


def test_eigenfaces_are_the_principal_components():
    space = Eigenfaces(10).fit(FACES)
    rows = FACES.reshape(100, -1) - FACES.reshape(100, -1).mean(axis=0)
    _, singular_values, directions = np.linalg.svd(rows, full_matrices=False)
    np.testing.assert_allclose(space.mean_face_, FACES.mean(axis=0))
    np.testing.assert_allclose(space.explained_variance_, singular_values[:10] ** 2 / 99)
    cosines = np.vecdot(space.eigenfaces_.reshape(10, -1), directions[:10])
    np.testing.assert_allclose(np.abs(cosines), 1)


def test_reconstruction_error_decreases_to_zero_with_rank():
    space = Eigenfaces(1000).fit(FACES[:20])
    assert space.eigenfaces_.shape == (19, 25, 25)
    errors = [np.linalg.norm(space.reconstruct(FACES[0], rank) - FACES[0]) for rank in (0, 5, 19)]
    assert errors[0] > errors[1] > 1e-6 > errors[2]
    np.testing.assert_allclose(
        space.inverse_transform(space.transform(FACES[:3])), FACES[:3], atol=1e-6
    )


def test_distance_equals_reconstruction_error():
    space = Eigenfaces(0.8).fit(FACES[:80])
    assert 0.8 < space.explained_variance_ratio_.sum() < 0.82
    error = space.reconstruct(FACES[80:]) - FACES[80:]
    np.testing.assert_allclose(space.distance(FACES[80:]), np.sqrt((error**2).mean(axis=(1, 2))))
    assert space.distance(FACES[80:]).mean() < space.distance(FACES[80:, ::-1]).mean()


@pytest.mark.parametrize("kind", ["pca", "lle", "isomap"])
@pytest.mark.parametrize("count", [2, 40])
def test_noisy_copies_are_recognized(kind, count):
    space = Eigenfaces().fit(FACES[:count], np.arange(count))
    noisy = (FACES[:count] + np.random.default_rng(0).normal(0, 3, (count, 25, 25))).clip(0, 255)
    assert np.mean(np.equal(space.predict(noisy, kind), range(count))) >= 0.9
    assert space.predict(FACES[1] / 255, kind) == 1


def test_orl_accuracy(data):
    photos = np.array(
        [[data / f"faces/orl/s{p}/{n}.pgm" for n in range(1, 11)] for p in range(1, 41)]
    )
    names = np.repeat(np.arange(40), 5)
    space = Eigenfaces().fit(photos[:, :5].ravel(), names)
    for kind, min_accuracy in [("pca", 0.87), ("lle", 0.85), ("isomap", 0.75)]:
        assert np.mean(space.predict(photos[:, 5:].ravel(), kind) == names) >= min_accuracy


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Eigenfaces().fit(FACES[0]), InputError, "at least two"),
        (lambda: Eigenfaces().fit([FACES[0]] * 3), InputError, "all the same"),
        (lambda: Eigenfaces().fit(FACES[:3], ["a"]), InputError, "one name for each"),
        (lambda: Eigenfaces().fit(np.full((3, 8, 8), np.nan)), InputError, "NaN"),
        (lambda: Eigenfaces(1.5).fit(FACES), ParameterError, "n_components"),
        (lambda: Eigenfaces().distance(FACES), ParameterError, "call fit"),
        (lambda: Eigenfaces().fit(FACES).predict(FACES), ParameterError, "no names"),
        (lambda: Eigenfaces().fit(FACES).transform(FACES, "umap"), ParameterError, "space"),
        (
            lambda: Eigenfaces(2).fit(FACES).inverse_transform([1, 2, 3]),
            InputError,
            r"expected \(..., 2\)",
        ),
    ],
)
def test_invalid_arguments_are_named_in_the_error(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_save_and_load_round_trip(saved_path):
    small = FACES[:4, ::4, ::4]
    loaded = Eigenfaces.load(saved_path)
    assert loaded.predict(small) == loaded.predict(small, "lle") == ["Zoë", "李", 3, "a\0"]
    np.testing.assert_allclose(
        loaded.transform(CLUTTER), Eigenfaces(3).fit(small).transform(CLUTTER)
    )
    assert saved_path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "change",
    [
        {"version": 2},
        {"names": np.array([print], object)},
        {"names": np.frombuffer(b"[" * 10**5, np.uint8)},
        {"names": np.frombuffer(b"[[], 1, 2, 3]", np.uint8)},
        {"mean": np.full((7, 7), np.nan)},
        {"eigenfaces": np.ones((3, 7, 7))},
        {"variances": -np.ones(4)},
        {"coordinates": np.zeros((0, 3))},
    ],
    ids=lambda change: next(iter(change)),
)
def test_modified_file_is_rejected(saved_path, change):
    with np.load(saved_path) as arrays:
        np.savez(saved_path.with_suffix(".npz"), **{**arrays, **change})
    with pytest.raises(InputError, match=r"space\.npz"):
        Eigenfaces.load(saved_path.with_suffix(".npz"))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_corrupt_file_is_rejected_or_usable(saved_path):
    """Odd trials corrupt an array under a valid checksum, to pass the ZIP integrity check."""
    original, rng, rejected_count = saved_path.read_bytes(), np.random.default_rng(0), 0
    with zipfile.ZipFile(saved_path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def corrupt_bytes(content):
        content = bytearray(content)
        content[index := rng.integers(len(content))] = rng.integers(256)
        return content[: index if rng.random() < 0.1 else None]

    for trial in range(int(os.environ.get("VISIONSUB_FUZZ", 300))):
        saved_path.write_bytes(corrupt_bytes(original))
        if trial % 2:
            target_name = rng.choice(list(members))
            with zipfile.ZipFile(saved_path, "w") as archive:
                for name, content in members.items():
                    archive.writestr(
                        name, bytes(corrupt_bytes(content)) if name == target_name else content
                    )
        try:
            space = Eigenfaces.load(saved_path)
        except InputError:
            rejected_count += 1
        else:
            assert np.isfinite(space.reconstruct(FACES[0])).all()
            assert len(space.predict(FACES[:2])) == 2
    assert rejected_count


@pytest.mark.parametrize("scoring", [None, "accuracy"])
def test_cross_val_score_clones_and_scores_eigenfaces(scoring):
    rng, names = np.random.default_rng(0), np.repeat(["Ada", "Bo", "Cy"], 4)
    images = np.repeat(rng.integers(200, size=(3, 16, 16)), 4, axis=0)
    images = (images + rng.integers(50, size=images.shape)).astype(np.uint8)
    assert cross_val_score(Eigenfaces(3), images, names, cv=2, scoring=scoring).tolist() == [1, 1]
