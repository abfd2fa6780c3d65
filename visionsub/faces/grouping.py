"""Grouping unlabeled faces by identity."""

from collections.abc import Iterable

import numpy as np

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.clustering.lsr import cluster_lsr
from visionsub.engine.clustering.pipeline import cluster_subspaces
from visionsub.engine.graph.agglomerative import agglomerate_by_cosine, reassign_points
from visionsub.engine.graph.knn import KnnGraph
from visionsub.engine.labels import compute_cluster_means, relabel_by_size
from visionsub.engine.subspace import normalize_rows
from visionsub.engine.validation import check_count
from visionsub.errors import InputError
from visionsub.faces.cannot_link import reassign_conflicting_faces, split_conflicting_clusters
from visionsub.faces.extraction import ExtractedFaces, extract_faces
from visionsub.faces.geometry import Face
from visionsub.faces.identity_clustering import (
    link_faces,
    merge_frequent_identities,
    remove_cropping_bias,
    remove_residual_bias,
    split_lookalikes,
    whiten_descriptors,
)
from visionsub.faces.image_sources import ImageSources, iterate_images
from visionsub.faces.models.builtin import BUILTIN_MODEL
from visionsub.faces.models.protocol import FaceModel

MAX_FACE_COUNT = 100_000  # the time is quadratic, since all pairs are compared
MIN_SPECTRAL_FACES_PER_PERSON = 5  # with fewer, the kNN graph links mostly impostors
MAX_SPECTRAL_PERSON_COUNT = 300  # with more, each has too few faces among the graph's landmarks
MAX_IMBALANCED_COUNT_RATIO = 0.8  # of the cluster counts after and before merging frequent people
MAX_REQUESTED_COUNT_RATIO = 1.1  # a larger `people`, relative to the estimate, overrides it
REASSIGNMENT_PASS_COUNT = 2


def group(
    pictures: ImageSources,
    people: int | None = None,
    *,
    cropped: bool = False,
    min_size: float | None = None,
    model: FaceModel = BUILTIN_MODEL,
) -> list[list[tuple[Face, int]]]:
    """Detect the faces in images, and cluster them by identity.

    Parameters
    ----------
    pictures : image or iterable of images
        Each is a path, array, Photo, bytes or file object.
    people : int, optional
        The maximum number of groups, unless one image has more people. By default it is estimated.
    cropped : bool
        Treat each image as one pre-cropped face, and skip detection.
    min_size : float, optional
        Width in pixels of the smallest face, as in `detect`.
    model : FaceModel
        The model that detects and describes the faces.

    Returns
    -------
    list of list of (Face, int)
        For each image, its faces with their groups. Group 0 is the largest. Two faces of one image
        share a group only if they are near copies.
    """
    images = (
        extract_faces(image, cropped=cropped, min_size=min_size, model=model)
        for image in iterate_images(pictures)
    )
    return group_extracted_faces(images, people, cropped=cropped, model=model)


def group_extracted_faces(
    images: Iterable[ExtractedFaces],
    people: int | None = None,
    *,
    cropped: bool = False,
    model: FaceModel = BUILTIN_MODEL,
) -> list[list[tuple[Face, int]]]:
    """Like `group`, for the results of `extract_faces`. It retains no crops."""
    faces_by_image, descriptors, face_count = [], [], 0
    for image in images:
        faces_by_image.append(image.faces)
        descriptors.append(image.descriptors.astype(np.float16))  # halves the memory
        _check_face_count(face_count := face_count + len(image.faces))
    stacked = np.vstack(descriptors, dtype=np.float32) if descriptors else np.empty((0, 0))
    image_indices = np.repeat(np.arange(len(faces_by_image)), list(map(len, faces_by_image)))
    labels = cluster_descriptors(stacked, people, cropped=cropped, model=model)
    if face_count > 1:
        separate_faces = (
            split_conflicting_clusters if people is None else reassign_conflicting_faces
        )
        similarity = model.thresholds.near_copy_similarity
        labels = relabel_by_size(separate_faces(stacked, labels, image_indices, similarity))
    remaining_labels = iter(labels.tolist())
    return [[(face, next(remaining_labels)) for face in faces] for faces in faces_by_image]


def cluster_descriptors(
    descriptors: FloatArray,
    people: int | None = None,
    *,
    cropped: bool = False,
    model: FaceModel = BUILTIN_MODEL,
) -> IntArray:
    """Cluster descriptors by identity.

    Parameters
    ----------
    descriptors : ndarray of shape (n_faces, descriptor_size)
        Unit vectors.
    people : int, optional
        The maximum number of clusters. By default it is estimated.
    cropped : bool
        Whether the descriptors are of unaligned crops.
    model : FaceModel
        The model that computed them.

    Returns
    -------
    ndarray of shape (n_faces,)
        Labels, numbered by descending cluster size.
    """
    if people is not None:
        people = check_count(people, "people")
    _check_face_count(len(descriptors))
    if len(descriptors) < 2 or people == 1:
        return np.zeros(len(descriptors), int)
    rows = model.prepare_for_clustering(descriptors)
    if (min_similarity := model.thresholds.cluster_similarity) is None:
        labels = _cluster_after_whitening(rows, people, cropped)
        if people is None and not cropped:
            labels = split_lookalikes(descriptors, labels, model.thresholds.impostor_prior)
        return relabel_by_size(labels)
    labels = relabel_by_size(agglomerate_by_cosine(rows, min_similarity))
    if people is None or labels.max() < people:
        return labels
    return relabel_by_size(_assign_to_largest_clusters(rows, labels, people))


def _cluster_after_whitening(
    descriptors: FloatArray, people: int | None, cropped: bool
) -> IntArray:
    """Cluster descriptors whose impostor similarity depends on the collection."""
    debiased = remove_cropping_bias(descriptors) if cropped else descriptors
    whitened = whiten_descriptors(debiased)
    linked_labels = link_faces(descriptors, remove_residual_bias(whitened, debiased))
    labels = relabel_by_size(merge_frequent_identities(debiased, linked_labels))
    if people is None:
        return labels
    # A graph cut fails if a few people have most of the faces.
    cluster_count = labels.max() + 1
    is_imbalanced = cluster_count < MAX_IMBALANCED_COUNT_RATIO * (linked_labels.max() + 1)
    if is_imbalanced and people <= MAX_REQUESTED_COUNT_RATIO * cluster_count:
        return _assign_to_largest_clusters(descriptors, labels, people)
    return _partition_descriptors(descriptors, whitened, people)


def _check_face_count(face_count: int) -> None:
    if face_count > MAX_FACE_COUNT:
        raise InputError(
            f"there are over {MAX_FACE_COUNT:,} faces to group; select a subset of the photos"
        )


def _assign_to_largest_clusters(
    descriptors: FloatArray, labels: IntArray, cluster_count: int
) -> IntArray:
    """Keep the first `cluster_count` clusters, and assign each other face to the nearest."""
    centers = normalize_rows(compute_cluster_means(descriptors, labels)[:cluster_count])
    is_unassigned, labels = labels >= cluster_count, labels.copy()
    graph = KnnGraph.from_queries(descriptors[is_unassigned], centers, 1)
    labels[is_unassigned] = graph.targets[:, 0]
    return labels


def _partition_descriptors(
    descriptors: FloatArray, whitened: FloatArray, cluster_count: int
) -> IntArray:
    # With several people the global mean is no one's, and would bias all clusters toward it.
    centered = normalize_rows(whitened - whitened.mean(axis=0))
    unique_count = len(np.unique(descriptors[:, 0]))
    max_count = min(unique_count / MIN_SPECTRAL_FACES_PER_PERSON, MAX_SPECTRAL_PERSON_COUNT)
    if cluster_count <= max_count:
        labels = cluster_subspaces(descriptors, cluster_count, cluster_lsr, affine=True).labels
    else:
        labels = agglomerate_by_cosine(centered, n_clusters=cluster_count)
    for _ in range(REASSIGNMENT_PASS_COUNT):
        labels = reassign_points(centered, labels)
    return labels
