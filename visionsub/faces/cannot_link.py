"""Cannot-link constraints for face clusters: two faces of one image are two people.

References
----------
K. Wagstaff, C. Cardie, S. Rogers and S. Schrödl, "Constrained k-means clustering with background
knowledge", ICML 2001.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.graph.agglomerative import cluster_by_average_linkage
from visionsub.engine.labels import compute_cluster_sums
from visionsub.engine.subspace import normalize_rows

KMEANS_PASS_COUNT = 3

type ImagePeople = list[IntArray]  # for each person in an image, the indices of their near copies


def split_conflicting_clusters(
    descriptors: FloatArray, labels: IntArray, image_indices: IntArray, near_copy_similarity: float
) -> IntArray:
    """Split each cluster into as many parts as it has different faces in one image."""
    labels, label_count = labels.copy(), labels.max() + 1
    for members in _group_indices(labels):
        if len(set(image_indices[members])) < len(members):
            rows = descriptors[members]
            parts = _split_cluster(
                rows, list(_iterate_images(rows, image_indices[members], near_copy_similarity))
            )
            labels[members], label_count = label_count + parts, label_count + parts.max() + 1
    return np.unique(labels, return_inverse=True)[1]


def reassign_conflicting_faces(
    descriptors: FloatArray, labels: IntArray, image_indices: IntArray, near_copy_similarity: float
) -> IntArray:
    """Give the faces of each image different clusters; add clusters only if there are too few."""
    labels, sums = labels.copy(), compute_cluster_sums(descriptors, labels)
    for people in _iterate_images(descriptors, image_indices, near_copy_similarity):
        image_labels = [label for indices in people for label in set(labels[indices])]
        if len(set(image_labels)) < len(image_labels):
            sums = np.pad(sums, ((0, max(0, len(people) - len(sums))), (0, 0)))
            _assign_image(descriptors, people, labels, sums)
    return np.unique(labels, return_inverse=True)[1]


def _split_cluster(rows: FloatArray, images: list[ImagePeople]) -> IntArray:
    """Run constrained online k-means, seeded by the image with the most people."""
    images = sorted(images, key=len, reverse=True)
    labels = np.full(len(rows), -1)
    sums = np.zeros((len(images[0]), rows.shape[1]), rows.dtype)
    for _ in range(KMEANS_PASS_COUNT):
        for people in images:
            _assign_image(rows, people, labels, sums)
    return labels


def _assign_image(
    rows: FloatArray, people: ImagePeople, labels: IntArray, sums: FloatArray
) -> None:
    """Match an image's people one-to-one to the centroids of the other images, in place."""
    for index in np.concatenate(people):
        if labels[index] >= 0:
            sums[labels[index]] -= rows[index]
    person_sums = np.array([rows[indices].sum(axis=0) for indices in people])
    # An emptied cluster's sum is rounding error, which must not be scaled up to a unit vector.
    centroids = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1)
    _, targets = linear_sum_assignment(normalize_rows(person_sums) @ centroids.T, maximize=True)
    sums[targets] += person_sums
    for indices, target in zip(people, targets, strict=True):
        labels[indices] = target


def _iterate_images(
    rows: FloatArray, image_indices: IntArray, near_copy_similarity: float
) -> Iterator[ImagePeople]:
    for indices in _group_indices(image_indices):
        if len(indices) == 1:
            yield [indices]
        else:
            copy_labels = cluster_by_average_linkage(rows[indices], near_copy_similarity)
            yield [indices[copies] for copies in _group_indices(copy_labels)]


def _group_indices(labels: IntArray) -> Iterable[IntArray]:
    indices_by_label = defaultdict(list)
    for index, label in enumerate(labels.tolist()):
        indices_by_label[label].append(index)
    return map(np.array, indices_by_label.values())
