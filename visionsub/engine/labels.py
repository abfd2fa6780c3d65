"""Cluster label arrays: relabeling, per-cluster statistics and evaluation metrics.

References
----------
Bagga and Baldwin, "Entity-Based Cross-Document Coreferencing Using the Vector Space Model", 1998
(B-cubed precision and recall).
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.engine.validation import check_finite
from visionsub.errors import InputError


def relabel_consecutively(labels: IntArray) -> IntArray:
    """Renumber (n_samples,) `labels` from 0 without gaps, preserving their order."""
    return np.unique(labels, return_inverse=True)[1]


def relabel_by_size(labels: IntArray) -> IntArray:
    """Renumber (n_samples,) non-negative `labels` from 0 by descending cluster size."""
    return np.asarray(np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels])


def build_membership_matrix(labels: IntArray) -> csr_array:
    """Build the one-hot (n_samples, n_clusters) matrix of non-negative `labels`."""
    return csr_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)))


def compute_cluster_sums(rows: FloatArray, labels: IntArray) -> FloatArray:
    """Sum the rows of each cluster.

    Parameters
    ----------
    rows : ndarray of shape (n_samples, n_features)
    labels : ndarray of shape (n_samples,)
        Non-negative cluster indices.

    Returns
    -------
    ndarray of shape (n_clusters, n_features)
    """
    return np.asarray(build_membership_matrix(labels).astype(rows.dtype).T @ rows)


def compute_cluster_means(rows: FloatArray, labels: IntArray) -> FloatArray:
    """Average the rows of each cluster.

    Parameters
    ----------
    rows : ndarray of shape (n_samples, n_features)
    labels : ndarray of shape (n_samples,)
        Cluster indices, consecutive from 0.

    Returns
    -------
    ndarray of shape (n_clusters, n_features)
    """
    sizes = np.bincount(labels)[:, None].astype(rows.dtype)
    return np.asarray(compute_cluster_sums(rows, labels) / sizes)


def clustering_accuracy(truth: ArrayLike, labels: ArrayLike) -> float:
    """Compute the accuracy under the optimal one-to-one matching of clusters to classes.

    Parameters
    ----------
    truth, labels : array-like of shape (n_samples,)
        True and predicted labels: numbers or strings. A negative number marks an outlier, which
        matches only an outlier.

    Returns
    -------
    float
        Fraction of correctly labeled samples, in [0, 1].

    Raises
    ------
    InputError
        If the arguments are not non-empty 1-D label arrays of equal length.

    Examples
    --------
    >>> clustering_accuracy([0, 0, 1, 1], [1, 1, 0, -1])
    0.75
    """
    truth, labels = _as_label_array(truth, "truth"), _as_label_array(labels, "labels")
    if truth.shape != labels.shape or truth.ndim != 1 or not len(truth):
        raise InputError(
            f"truth has shape {truth.shape} and labels has shape {labels.shape}; "
            "both must be non-empty 1-D arrays of equal length"
        )
    is_true_outlier = _find_outliers(truth)
    is_predicted_outlier = _find_outliers(labels)
    is_inlier = ~is_true_outlier & ~is_predicted_outlier
    classes, rows = np.unique(truth[is_inlier], return_inverse=True)
    clusters, columns = np.unique(labels[is_inlier], return_inverse=True)
    contingency = np.zeros((len(classes), len(clusters)))
    np.add.at(contingency, (rows, columns), 1)
    matched_count = contingency[linear_sum_assignment(contingency, maximize=True)].sum()
    return float(matched_count + np.sum(is_true_outlier & is_predicted_outlier)) / len(truth)


def compute_bcubed_scores(truth: ArrayLike, labels: ArrayLike) -> tuple[float, float]:
    """Compute B-cubed precision and recall, which distinguish merge errors from split errors.

    Parameters
    ----------
    truth, labels : array-like of shape (n_samples,)
        True and predicted labels. Every value is a cluster, including -1.

    Returns
    -------
    precision : float
        Mean over the samples of the fraction of a sample's cluster that is in its class.
    recall : float
        Mean over the samples of the fraction of a sample's class that is in its cluster.
    """
    classes = np.unique(truth, return_inverse=True)[1]
    clusters = np.unique(labels, return_inverse=True)[1]
    _, cells, cell_counts = np.unique(
        classes * len(clusters) + clusters, return_inverse=True, return_counts=True
    )
    precision = np.mean(cell_counts[cells] / np.bincount(clusters)[clusters])
    recall = np.mean(cell_counts[cells] / np.bincount(classes)[classes])
    return float(precision), float(recall)


def _as_label_array(values: ArrayLike, name: str) -> NDArray[Any]:
    try:
        labels = np.asarray(values)
        if labels.dtype == object:
            np.unique(labels)  # raises if the labels cannot be ordered
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a 1-D array of only numbers or only strings") from error
    if labels.dtype.kind not in "OSU":
        check_finite(labels, name)
    return labels


def _find_outliers(labels: NDArray[Any]) -> BoolArray:
    return np.zeros(len(labels), bool) if labels.dtype.kind in "OSU" else labels < 0
