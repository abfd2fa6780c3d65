"""Decision thresholds for a target false positive identification rate (FPIR).

Impostor scores are modeled as Gaussian. The enrolled people are impostors to each other, so a
large gallery estimates that distribution itself, and a small one relies on a prior. The public
name of the FPIR is `stranger_rate`.

The prior is that of the hardest common case: people of one age, sex and origin. Some faces are
hubs, which resemble many others. A descriptor carries an estimate of its hubness, and the lower one
of a pair raises or lowers its threshold.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from visionsub.arrays import FloatArray
from visionsub.faces.templates import Templates

PRIOR_WEIGHT_PEOPLE = 8  # the prior mean has the weight of this many enrolled people
PRIOR_WEIGHT_PAIRS = 30  # the prior std has the weight of this many pairs of enrolled people
TAIL_STD_RATIO = 1.3  # std that fits the upper tail, relative to the overall std
MAX_IMPOSTOR_DEVIATION_STD = 3  # a more similar pair are relatives, or one person with two names
MAX_COHORT_SIZE = 500  # enrolled people who serve as impostors
HUBNESS_SCALE = 1e-3  # of a descriptor's last element, which then adds under 1e-6 to a cosine
MAX_HUBNESS = 0.5


@dataclass(frozen=True, kw_only=True)
class ImpostorPrior:
    """Statistics of a descriptor's cosine similarities.

    Attributes
    ----------
    pair_mean : float
        Mean similarity between images of two people.
    cropped_pair_mean : float
        The same for unaligned crops, which also share their framing.
    template_mean : float
        Mean similarity of an impostor to the mean of a few images.
    genuine_mean : float
        Similarity between two clean images of one person, assumed for a person with only one.
    base_std : float
        Std that fits the upper tail of the impostor scores, at a mean score of 0.
    std_per_mean : float
        Increase of that std with the mean impostor score.
    genuine_knots, std_at_genuine_knots : tuple of float
        Further increase, piecewise linear in a person's genuine similarity: clean and uniform
        images also raise the scores of lookalikes.
    within_class_std : float
        Std of the score of a unit deviation of an image from its person's mean.
    hubness_slope : float
        Increase of the threshold per unit of a pair's hubness. With 0, descriptors need none.
    hubness : float
        The hubness at which the other statistics hold.
    """

    pair_mean: float
    cropped_pair_mean: float
    template_mean: float
    genuine_mean: float = 0
    base_std: float
    std_per_mean: float = 0
    genuine_knots: tuple[float, ...] = (0,)
    std_at_genuine_knots: tuple[float, ...] = (0,)
    within_class_std: float
    hubness_slope: float = 0
    hubness: float = 0

    def predict_std(self, impostor_means: ArrayLike, genuine_means: ArrayLike) -> FloatArray:
        """Return the std of the impostor scores of templates with these mean similarities."""
        mean_term = self.std_per_mean * np.maximum(impostor_means, 0)
        genuine_means = np.asarray(genuine_means)
        genuine_term = np.interp(genuine_means, self.genuine_knots, self.std_at_genuine_knots)
        return np.asarray(self.base_std + mean_term + genuine_term)


BUILTIN_IMPOSTOR_PRIOR = ImpostorPrior(  # docs/benchmarks.md names the sets that it was tuned on
    pair_mean=0.075,
    cropped_pair_mean=0.15,
    template_mean=0.075,
    genuine_mean=0.55,
    base_std=0.05,
    std_per_mean=0.14,
    genuine_knots=(0.25, 0.55),
    std_at_genuine_knots=(0, 0.021),
    within_class_std=0.033,
    hubness_slope=0.25,
    hubness=0.23,
)


def append_hubness(descriptors: FloatArray, hubness: FloatArray) -> FloatArray:
    """Append `hubness` as a negligible element, so that sums and means of rows carry it too."""
    column = HUBNESS_SCALE * np.clip(hubness, 0, MAX_HUBNESS)
    return np.column_stack([descriptors, column]).astype(np.float32)


def get_hubness(descriptors: FloatArray) -> FloatArray:
    """Return the hubness of descriptors, or of their means, of shape (..., descriptor_size)."""
    return np.asarray(np.clip(descriptors[..., -1] / HUBNESS_SCALE, 0, MAX_HUBNESS))


def thresholds(
    templates: Templates,
    photos: ArrayLike,
    stranger_rate: float = 0.01,
    *,
    cropped: bool = False,
    prior: ImpostorPrior = BUILTIN_IMPOSTOR_PRIOR,
) -> FloatArray:
    """Compute each enrolled person's decision threshold.

    An impostor is more similar to a mean of many images than to one image, and more similar to a
    person whom the rest of the gallery resembles, as when all were taken with one camera.

    Parameters
    ----------
    templates : Templates
        The templates of the gallery.
    photos : array-like of shape (n_people,)
        Number of images of each person.
    stranger_rate : float
        Target fraction of impostors that reach any threshold.
    cropped : bool
        Whether the faces are pre-cropped instead of aligned.
    prior : ImpostorPrior
        Statistics of the descriptor.

    Returns
    -------
    ndarray of shape (n_people,)
        The minimum score of a match with each template, for a face with at least the
        person's hubness.
    """
    counts = np.asarray(photos, np.float32)
    centroids = templates.descriptor_sums / counts[:, None]
    norms = np.linalg.norm(centroids, axis=1)
    pair_mean = prior.cropped_pair_mean if cropped else prior.pair_mean
    means = templates.convert_to_scores(_estimate_impostor_means(centroids, pair_mean) / norms)
    stds = prior.predict_std(means, _estimate_genuine_means(norms, counts, prior))
    if len(counts) > 1:
        stds *= _estimate_std_ratio(templates, norms[:MAX_COHORT_SIZE], means, stds.mean(), prior)
    hubness = get_hubness(centroids)
    excess_hubness = hubness - _shrink_to_prior(hubness.sum() - hubness, prior.hubness)
    z_score = _compute_z_score(max(1, len(counts)), stranger_rate)
    return means + stds * z_score + prior.hubness_slope * excess_hubness


def threshold(
    n_people: int, stranger_rate: float = 0.01, *, prior: ImpostorPrior = BUILTIN_IMPOSTOR_PRIOR
) -> float:
    """Compute a decision threshold from the prior alone.

    Parameters
    ----------
    n_people : int
        Number of people that a face is compared with.
    stranger_rate : float
        Target fraction of impostors that reach the threshold with any of them.
    prior : ImpostorPrior
        Statistics of the descriptor.

    Returns
    -------
    float
        The minimum cosine similarity to a person's mean descriptor.
    """
    std = prior.predict_std(prior.template_mean, prior.genuine_mean)
    return float(prior.template_mean + std * _compute_z_score(n_people, stranger_rate))


def _estimate_impostor_means(centroids: FloatArray, prior_mean: float) -> FloatArray:
    """Return the mean similarity of an impostor to each person's images."""
    observed_sums = np.sum(centroids * (centroids.sum(axis=0) - centroids), axis=1)
    return _shrink_to_prior(observed_sums, prior_mean)


def _shrink_to_prior(sums_over_others: FloatArray, prior_mean: float) -> FloatArray:
    """Return each person's posterior mean of a quantity that was summed over the other people."""
    total_weight = len(sums_over_others) - 1 + PRIOR_WEIGHT_PEOPLE
    return np.asarray((sums_over_others + PRIOR_WEIGHT_PEOPLE * prior_mean) / total_weight)


def _estimate_genuine_means(
    norms: FloatArray, counts: FloatArray, prior: ImpostorPrior
) -> FloatArray:
    """Return the mean similarity between each person's images, from the norm of their centroid."""
    observed = (counts * norms**2 - 1) / np.maximum(counts - 1, 1)
    return np.where(counts > 1, observed, prior.genuine_mean)


def _estimate_std_ratio(
    templates: Templates,
    cohort_norms: FloatArray,
    means: FloatArray,
    prior_std: np.floating[Any],
    prior: ImpostorPrior,
) -> float:
    """Return the std of the cohort's leave-one-out scores over `prior_std`, shrunk toward 1."""
    scores = templates.compute_leave_one_out_scores(len(cohort_norms)) * cohort_norms[:, None]
    deviations = (scores - means)[np.eye(len(cohort_norms), len(means)) == 0]
    winsorized = np.minimum(np.abs(deviations), MAX_IMPOSTOR_DEVIATION_STD * prior_std)
    variance = (winsorized**2).mean() + prior.within_class_std**2 * (1 - cohort_norms**2).mean()
    weight = len(deviations) / (len(deviations) + 2 * PRIOR_WEIGHT_PAIRS)
    return float(1 - weight + weight * TAIL_STD_RATIO * np.sqrt(max(variance, 0)) / prior_std)


def _compute_z_score(n_people: int, stranger_rate: float) -> float:
    """Return the standard normal quantile with the Šidák correction for `n_people` tests."""
    rate_per_person = -np.expm1(np.log1p(-stranger_rate) / n_people)
    return -NormalDist().inv_cdf(rate_per_person)
