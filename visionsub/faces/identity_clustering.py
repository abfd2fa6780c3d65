"""Agglomerative clustering of face descriptors into an unknown number of identities.

Different people are similar if they share a camera or an illumination, so descriptors are compared
after whitening by the collection itself. Whitening also suppresses a burst of shots and a person
who is in most images; a second linkage pass and a search for frequent identities recover those.
"""

from statistics import NormalDist

import numpy as np

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.engine.clustering.self_expression import SelfExpression
from visionsub.engine.clustering.solution import MAX_LANDMARK_COUNT
from visionsub.engine.graph.agglomerative import agglomerate_by_cosine, cluster_by_average_linkage
from visionsub.engine.labels import compute_cluster_means, relabel_consecutively
from visionsub.engine.subspace import normalize_rows
from visionsub.faces.strangers import ImpostorPrior, get_hubness, threshold

MAX_CROPPING_SIMILARITY = 0.28  # pre-cropped faces with a higher mean are of few people
FACES_PER_RIDGE_UNIT = 1500  # the whitening ridge is the face count over this, and at least 1
MIN_IMPOSTOR_SIMILARITY = 0.04  # common to any two faces; the excess may be one person's
FALSE_LINK_RATE = 0.02  # probability that a face is linked to any impostor
IMPOSTOR_STD_RANGE = (0.02, 0.032)  # of whitened similarities; more is due to genuine pairs
SIMILARITY_SAMPLE_SIZE = 500
# The whitened means of two clusters of one person reach this similarity, plus this fraction of the
# median raw similarity, which whitening a few means does not remove.
MIN_CLUSTER_SIMILARITY, RESIDUAL_SIMILARITY_FRACTION = 0.16, 0.55
FREQUENT_SAMPLE_SIZE = 2000  # faces that are searched for frequent identities
MIN_FREQUENT_FACE_COUNT = 20  # in that sample; impostors form smaller clusters by chance
MIN_FREQUENT_SIMILARITY = 0.18  # average linkage; people of one age, sex and origin have 0.15
MAX_FRAGMENT_SIZE = 3
MIN_FRAGMENTED_FRACTION = 0.3  # of a frequent identity's faces, after whitening
MIN_RELATIVE_MEMBERSHIP = 0.65  # of the similarity of a frequent identity's faces to their mean
LOOKALIKE_STRANGER_RATE = 0.18  # lenient, since it applies to the mean of many pairs
MAX_SPLIT_SIZE = 4000  # faces, since average linkage takes quadratic memory


def remove_cropping_bias(descriptors: FloatArray) -> FloatArray:
    """Remove the mean similarity that unaligned crops owe to their common framing."""
    mean = descriptors.mean(axis=0)
    expected, observed = 1 / len(descriptors), float(mean @ mean)  # squared norms of the mean
    if not expected < observed < expected + MAX_CROPPING_SIMILARITY * (1 - expected):
        return descriptors
    return normalize_rows(descriptors - (1 - (expected / observed) ** 0.5) * mean)


def whiten_descriptors(descriptors: FloatArray) -> FloatArray:
    """Whiten `descriptors` by their own regularized second moment, and normalize them."""
    sample = descriptors[_sample_indices(len(descriptors), MAX_LANDMARK_COUNT)]
    ridge = max(1, len(sample) / FACES_PER_RIDGE_UNIT)
    whitening = SelfExpression.from_points(sample).compute_whitening_matrix(ridge)
    return normalize_rows(descriptors @ whitening)


def remove_residual_bias(whitened: FloatArray, descriptors: FloatArray) -> FloatArray:
    """Remove the impostor similarity that remains after whitening a small collection.

    It is small for a pair, but accumulates in a cluster's mean until that absorbs the others.
    """
    raw_median = float(np.median(_sample_similarities(descriptors)))
    whitened_median = float(np.median(_sample_similarities(whitened)))
    bias = whitened_median * MIN_IMPOSTOR_SIMILARITY / max(raw_median, MIN_IMPOSTOR_SIMILARITY)
    mean = whitened.mean(axis=0)
    if not 0 < bias < mean @ mean:
        return whitened
    return normalize_rows(whitened - (1 - (1 - bias / (mean @ mean)) ** 0.5) * mean)


def link_faces(descriptors: FloatArray, whitened: FloatArray) -> IntArray:
    """Agglomerate the faces, and then the cluster means, in which a burst of shots counts once."""
    labels = agglomerate_by_cosine(whitened, _estimate_link_threshold(whitened))
    non_singletons = np.flatnonzero(np.bincount(labels) > 1)
    if len(non_singletons) < 2:
        return labels
    means = normalize_rows(compute_cluster_means(descriptors, labels))
    whitened_means = whiten_descriptors(means)[non_singletons]
    raw_median = float(np.median(_sample_similarities(means[non_singletons])))
    min_similarity = max(
        MIN_CLUSTER_SIMILARITY + RESIDUAL_SIMILARITY_FRACTION * raw_median,
        _estimate_link_threshold(whitened_means),
    )
    label_map = np.arange(len(means))
    label_map[non_singletons] = len(means) + agglomerate_by_cosine(whitened_means, min_similarity)
    return relabel_consecutively(label_map[labels])


def merge_frequent_identities(descriptors: FloatArray, labels: IntArray) -> IntArray:
    """Merge the fragments of each person who is so frequent that whitening suppressed them."""
    sizes = np.bincount(labels)
    centers = _find_frequent_identities(descriptors, sizes[labels] <= MAX_FRAGMENT_SIZE)
    if not len(centers):
        return labels
    means = compute_cluster_means(descriptors, labels)
    memberships = means @ centers.T / np.square(centers).sum(axis=1)
    is_member = memberships.max(axis=1) > MIN_RELATIVE_MEMBERSHIP
    label_map = np.where(is_member, len(sizes) + memberships.argmax(axis=1), np.arange(len(sizes)))
    return relabel_consecutively(label_map[labels])


def split_lookalikes(descriptors: FloatArray, labels: IntArray, prior: ImpostorPrior) -> IntArray:
    """Split each cluster by average linkage at a lenient verification threshold.

    Centroids have little noise, so those of two similar people can pass the link threshold.
    """
    labels, sizes = labels.copy(), np.bincount(labels)
    base_similarity = threshold(1, LOOKALIKE_STRANGER_RATE, prior=prior)
    for label in np.flatnonzero((sizes > 1) & (sizes <= MAX_SPLIT_SIZE)):
        members = np.flatnonzero(labels == label)
        excess_hubness = float(get_hubness(descriptors[members]).mean()) - prior.hubness
        min_similarity = base_similarity + prior.hubness_slope * excess_hubness
        parts = cluster_by_average_linkage(descriptors[members], min_similarity)
        labels[members] = labels.max() + 1 + parts
    return relabel_consecutively(labels)


def _find_frequent_identities(descriptors: FloatArray, is_in_fragment: BoolArray) -> FloatArray:
    """Return the means of large raw clusters that, unlike a crowd, have no whitened subclusters."""
    indices = _sample_indices(len(descriptors), FREQUENT_SAMPLE_SIZE)
    labels = cluster_by_average_linkage(descriptors[indices], MIN_FREQUENT_SIMILARITY)
    sizes = np.bincount(labels)
    is_fragmented = np.bincount(labels, is_in_fragment[indices]) > MIN_FRAGMENTED_FRACTION * sizes
    is_frequent = (sizes >= MIN_FREQUENT_FACE_COUNT) & is_fragmented
    return compute_cluster_means(descriptors[indices], labels)[is_frequent]


def _estimate_link_threshold(whitened: FloatArray) -> float:
    """Return the similarity that a face reaches with any impostor at `FALSE_LINK_RATE`."""
    normal = NormalDist()
    std = np.median(np.abs(_sample_similarities(whitened))) / normal.inv_cdf(0.75)
    z_score = -normal.inv_cdf(FALSE_LINK_RATE / len(whitened))
    return float(np.clip(std, *IMPOSTOR_STD_RANGE) * z_score)


def _sample_similarities(descriptors: FloatArray) -> FloatArray:
    sample = descriptors[_sample_indices(len(descriptors), SIMILARITY_SAMPLE_SIZE)]
    return np.asarray((sample @ sample.T)[np.triu_indices(len(sample), 1)])


def _sample_indices(count: int, max_sample_size: int) -> IntArray:
    return np.random.default_rng(0).permutation(count)[:max_sample_size]
