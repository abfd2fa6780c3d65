"""Calibration of a network's embeddings by a cohort of different people.

The directions in which a cohort varies most are those of age, sex and skin tone, which many people
share. They are attenuated, and the spread of the remaining similarities sets the thresholds.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.engine.decomposition.components import PrincipalComponents
from visionsub.engine.subspace import Subspace, normalize_rows
from visionsub.errors import InputError
from visionsub.faces.strangers import append_hubness

MIN_PERSON_COUNT = 100  # fewer give unreliable axes
MAX_FACE_COUNT = 4000  # a larger cohort is sampled, since all of its pairs are compared
SAME_PERSON_SIMILARITY = 0.5  # average linkage of raw embeddings
MAX_MEAN_SIMILARITY = 0.25  # mixed cohorts have 0.02 to 0.15, and one of children has 0.35
WHITENING_RANK = 16
WHITENING_RIDGE = 0.02  # variance at which a direction is scaled by √½
FOLD_COUNT = 4
MIN_HUB_SIMILARITY = 0.15  # to the cohort's mean; most adults are below it, most children above


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """The statistics of a cohort. They contain no image, and no embedding of a single face.

    Attributes
    ----------
    subspace : Subspace
        The mean embedding and the leading principal axes.
    variances : ndarray of shape (16,)
        The variance along each axis.
    impostor_std : float
        Std of the whitened similarity between two people, by cross-validation.
    person_count : int
        Estimated number of different people in the cohort.
    """

    subspace: Subspace
    variances: FloatArray
    impostor_std: float
    person_count: int

    def __repr__(self) -> str:
        return f"Calibration(people={self.person_count}, impostor_std={self.impostor_std:.3f})"

    @classmethod
    def from_embeddings(cls, embeddings: FloatArray) -> Self:
        """Measure unit `embeddings`; raise `InputError` if they are too few or too similar."""
        cohort = _select_one_face_per_person(embeddings)
        _check_cohort(cohort, len(embeddings))
        components, std = _fit_components(cohort), _cross_validate_std(cohort)
        fitted = cls(components.subspace, components.variances, std, len(cohort))
        return cls.from_vector(fitted.to_vector())  # rounded as a gallery stores it

    @classmethod
    def from_vector(cls, vector: FloatArray) -> Self:
        """Invert `to_vector`."""
        (person_count, std), variances, rows = np.split(vector, [2, 2 + WHITENING_RANK])
        rows = rows.reshape(1 + WHITENING_RANK, -1)
        return cls(Subspace(rows[1:].T, rows[0]), variances, float(std), int(person_count))

    def to_vector(self) -> FloatArray:
        """Return the person count, the std, the variances, the mean and the axes, as float32."""
        scalars, subspace = [self.person_count, self.impostor_std], self.subspace
        parts = np.array(scalars), self.variances, subspace.offset, subspace.basis.T.ravel()
        return np.concatenate(parts, dtype=np.float32)

    def to_dict(self) -> dict[str, Any]:
        """Return `people` and `impostor_std` as JSON values."""
        return {"people": self.person_count, "impostor_std": round(self.impostor_std, 4)}

    def compute_descriptors(self, embeddings: FloatArray) -> FloatArray:
        """Whiten unit `embeddings`, and append their hubness.

        A network maps the faces that it tells apart poorly, such as children's, near the mean of
        all faces, and so near each other. This holds even if the cohort has no such faces.
        """
        hubness = embeddings @ normalize_rows(self.subspace.offset) - MIN_HUB_SIMILARITY
        whitened = _whiten_embeddings(embeddings, self.subspace, self.variances)
        return append_hubness(whitened, hubness)


def _whiten_embeddings(
    embeddings: FloatArray, subspace: Subspace, variances: FloatArray
) -> FloatArray:
    attenuation = 1 - np.sqrt(WHITENING_RIDGE / (WHITENING_RIDGE + variances))
    coordinates = subspace.coordinates(embeddings)
    return normalize_rows(embeddings - subspace.point_at(attenuation * coordinates))


def _fit_components(cohort: FloatArray) -> PrincipalComponents:
    from visionsub.engine.decomposition.pca import compute_principal_components  # loads SciPy

    return compute_principal_components(cohort, WHITENING_RANK)


def _cross_validate_std(cohort: FloatArray) -> float:
    """Measure held-out faces, since a fit to 100 people has a fifth less spread on themselves."""
    similarities = []
    for start in range(FOLD_COUNT):
        fold = np.arange(start, len(cohort), FOLD_COUNT)  # neighbors in `cohort` are similar
        components = _fit_components(np.delete(cohort, fold, axis=0))
        whitened = _whiten_embeddings(cohort[fold], components.subspace, components.variances)
        similarities.append((whitened @ whitened.T)[np.triu_indices(len(fold), 1)])
    return float(np.concatenate(similarities).std())


def _select_one_face_per_person(embeddings: FloatArray) -> FloatArray:
    from visionsub.engine.graph.agglomerative import cluster_by_average_linkage  # loads SciPy

    if len(embeddings) < 2:
        return embeddings
    sample = np.random.default_rng(0).permutation(embeddings)[:MAX_FACE_COUNT]
    labels = cluster_by_average_linkage(sample, SAME_PERSON_SIMILARITY)
    return np.asarray(sample[np.unique(labels, return_index=True)[1]])


def _check_cohort(cohort: FloatArray, face_count: int) -> None:
    if len(cohort) < MIN_PERSON_COUNT:
        problem = "too small" if face_count < MIN_PERSON_COUNT else "too alike"
        raise InputError(
            f"the cohort is {problem}: its {face_count:,} faces show about {len(cohort)} different "
            f"people, and calibration needs {MIN_PERSON_COUNT}; add photos of more people"
        )
    if (similarity := np.square(cohort.mean(axis=0)).sum()) > MAX_MEAN_SIMILARITY:
        raise InputError(
            f"the cohort is too alike: its mean similarity is {similarity:.2f}, above "
            f"{MAX_MEAN_SIMILARITY}; add sharp photos of people of other ages and backgrounds"
        )
