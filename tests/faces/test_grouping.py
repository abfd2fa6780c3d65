import numpy as np
import pytest

from visionsub.datasets import face_sets
from visionsub.datasets.face_scenes import render_face_scene
from visionsub.engine.labels import clustering_accuracy, compute_bcubed_scores
from visionsub.engine.subspace import normalize_rows
from visionsub.errors import InputError, ParameterError
from visionsub.faces import grouping
from visionsub.faces.cannot_link import reassign_conflicting_faces, split_conflicting_clusters
from visionsub.faces.grouping import cluster_descriptors, group
from visionsub.faces.strangers import append_hubness


def make_collection(sizes, identity_similarity=0.3, impostor_similarity=0.05):
    """Return descriptors and labels; genuine pairs have the sum of the two similarities."""
    rng = np.random.default_rng(0)
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    common, people, noise = (
        normalize_rows(rng.standard_normal((count, 1500), np.float32))
        for count in (1, len(sizes), len(truth))
    )
    rows = (
        impostor_similarity**0.5 * common
        + identity_similarity**0.5 * people[truth]
        + (1 - identity_similarity - impostor_similarity) ** 0.5 * noise
    )
    return append_hubness(normalize_rows(rows), np.zeros(len(rows))), truth


@pytest.mark.parametrize(
    "sizes",
    [
        pytest.param([10] * 12, id="balanced"),
        pytest.param([12, 8, 4, 2] + [1] * 40, id="singletons"),
        pytest.param([300, 100, 20, 5], id="imbalanced"),
        pytest.param([200], id="one person"),
        pytest.param([1] * 30, id="all distinct"),
    ],
)
def test_clustering_recovers_identities_with_and_without_count(sizes):
    descriptors, truth = make_collection(sizes)
    for people in (None, len(sizes)):
        labels = cluster_descriptors(descriptors, people)
        assert clustering_accuracy(truth, labels) > 0.95
        assert np.all(np.diff(np.bincount(labels)) <= 0)


def test_cropped_impostors_are_not_merged():
    descriptors, _ = make_collection([1] * 40, impostor_similarity=0.22)
    assert cluster_descriptors(descriptors, cropped=True).max() >= 37


def test_duplicate_descriptors_share_a_cluster():
    descriptors, _ = make_collection([1] * 4)
    assert compute_bcubed_scores(
        np.arange(12) // 3, cluster_descriptors(descriptors.repeat(3, axis=0))
    ) == (1, 1)
    assert not cluster_descriptors(descriptors[[0] * 30]).any()


@pytest.mark.parametrize("count", [0, 1, 2])
def test_people_may_exceed_face_count(count):
    labels = cluster_descriptors(make_collection([1, 1])[0][:count], people=5)
    assert sorted(labels) == list(range(count))


def test_invalid_people_and_too_many_faces_are_rejected(monkeypatch):
    descriptors, _ = make_collection([5])
    with pytest.raises(ParameterError, match="people"):
        cluster_descriptors(descriptors, 0)
    monkeypatch.setattr(grouping, "MAX_FACE_COUNT", 4)
    with pytest.raises(InputError, match="subset of the photos"):
        cluster_descriptors(descriptors)


def test_yale_b_accuracy(data):
    images = face_sets.read_yale_b(data / "faces")[:640]
    people = [image.person for image in images]
    grouped = group([image.path for image in images], len(set(people)), cropped=True)
    assert clustering_accuracy(people, [label for [(_, label)] in grouped]) > 0.99


def test_small_collection_does_not_collapse_into_one_cluster(data):
    scores = []
    for block_index in range(3):
        paths = sorted((data / "faces/lfw/enroll").glob(f"person0{block_index}[0-7]/*"))
        grouped = zip(paths, group(paths, min_size=60), strict=True)
        pairs = [(path.parent.name, faces[0][1]) for path, faces in grouped if faces]
        scores.append(compute_bcubed_scores(*zip(*pairs, strict=True)))
    precision, recall = np.mean(scores, axis=0)
    assert precision > 0.95
    assert recall > 0.6


def test_similar_people_stay_separate_among_bystanders(data):
    portraits = sorted((data / "faces/album").glob("*/*.jpg"))
    grouped = group([*portraits, *sorted((data / "faces/group_photos").glob("*.jpg"))])
    people, labels = [path.parent.name for path in portraits], [faces[0][1] for faces in grouped]
    precision, recall = compute_bcubed_scores(people, labels[: len(people)])
    assert precision == 1
    assert recall > 0.85


def test_bioid_accuracy_with_estimated_count(data):
    images = [item for item in face_sets.read_bioid(data / "faces") if item.role == "probe"][::3]
    grouped = group([image.path for image in images], min_size=60)
    pairs = [
        (item.person, faces[0][1]) for item, faces in zip(images, grouped, strict=True) if faces
    ]
    precision, recall = compute_bcubed_scores(*zip(*pairs, strict=True))
    assert precision > 0.9
    assert recall > 0.7


@pytest.mark.parametrize("separate_faces", [split_conflicting_clusters, reassign_conflicting_faces])
def test_faces_of_one_image_never_share_a_cluster(separate_faces):
    descriptors, truth = make_collection([20] * 6)
    image_indices = np.empty(len(truth), int)
    for person in range(6):  # three people in each image
        image_indices[truth == person] = np.arange(20) + 20 * (person // 3)
    labels = separate_faces(descriptors, truth // 2, image_indices, 0.5)
    assert len(set(zip(labels, image_indices, strict=True))) == len(labels)
    if separate_faces is split_conflicting_clusters:
        assert clustering_accuracy(truth[truth // 2 != 1], labels[truth // 2 != 1]) == 1


def test_only_near_copies_in_one_image_share_a_group():
    image = render_face_scene(*((n % 2, 90 + 150 * n, 180, 100) for n in range(3)))
    for people in (None, 1):
        [faces] = group(image, people)
        assert [number for _, number in sorted(faces, key=lambda pair: pair[0].box)] == [0, 1, 0]
