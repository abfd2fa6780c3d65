"""Identity templates: each person's mean descriptor, decorrelated from the rest of the gallery.

With the unit means as the rows of M, the templates are the rows of (MMᵀ + I)⁻¹M: the one-vs-rest
ridge regression on the means. It suppresses directions that many people share, such as a camera or
an illumination. In a gallery of one, the template is the mean.
"""

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.engine.subspace import normalize_rows


class Templates:
    """The templates of a gallery.

    Parameters
    ----------
    descriptor_sums : ndarray of shape (n_people, descriptor_size)
        The sum of each person's descriptors.

    Attributes
    ----------
    means, vectors : ndarray of shape (n_people, descriptor_size)
        The mean descriptors and the templates, as unit vectors.
    """

    def __init__(self, descriptor_sums: FloatArray) -> None:
        self.descriptor_sums, self.means = descriptor_sums, normalize_rows(descriptor_sums)
        wide = self.means if len(self.means) <= self.means.shape[1] else self.means.T
        self._inverse_gram: FloatArray = np.linalg.inv(
            wide @ wide.T + np.eye(len(wide), dtype=np.float32)
        )
        weights = self._solve_ridge_system(self.means)
        self.vectors, self._norms = normalize_rows(weights), np.linalg.norm(weights, axis=1)

    def convert_to_scores(self, similarities: FloatArray) -> FloatArray:
        """Return the template scores of a face with these cosine `similarities` to the means."""
        return np.asarray(self._solve_ridge_system(similarities) / self._norms)

    def compute_leave_one_out_scores(self, count: int) -> FloatArray:
        """Return the (count, n_people) scores of the first means, each as if not enrolled."""
        scores = self.means[:count] @ self.vectors.T
        leverages = scores.diagonal() * self._norms[:count]
        return np.asarray(scores / (1 - leverages[:, None]))

    def _solve_ridge_system(self, right_side: FloatArray) -> FloatArray:
        """Multiply by (MMᵀ + I)⁻¹, through the Woodbury identity if MᵀM is smaller."""
        if len(self.means) == len(self._inverse_gram):
            return self._inverse_gram @ right_side
        return right_side - self.means @ (self._inverse_gram @ (self.means.T @ right_side))
