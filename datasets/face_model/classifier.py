"""Discriminative training of a `SubspaceClassifier`."""

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize
from scipy.special import expit

from visionsub.arrays import FloatArray
from visionsub.engine.decomposition.pca import compute_principal_components
from visionsub.engine.least_squares import AffineMap, fit_regularized_whitening
from visionsub.faces.stages import RESIDUAL_SIGNS, SubspaceClassifier

WHITENED_RANK = 640
WHITENING_RIDGE = 1.0  # of the mean variance
PCA_SAMPLE_COUNT = 6000  # of each class
L2_PENALTY = 0.03  # strong, so that what is learned from rendered images holds for photos
ITERATION_COUNT = 60


def fit_whitening(face_rows: FloatArray, clutter_rows: FloatArray, rng: Generator) -> AffineMap:
    """Fit a regularized PCA whitening of both classes, with a mean output variance of 1."""
    samples = np.vstack([rng.choice(rows, PCA_SAMPLE_COUNT) for rows in (face_rows, clutter_rows)])
    components = compute_principal_components(samples, WHITENED_RANK)
    whitening = fit_regularized_whitening(components, WHITENING_RIDGE)
    std = whitening(samples).std()
    return AffineMap(whitening.matrix / std, whitening.offset / std)


def train_classifier(
    face_rows: FloatArray, clutter_rows: FloatArray, whitening: AffineMap, rng: Generator
) -> SubspaceClassifier:
    """Minimize the logistic loss by L-BFGS in whitened coordinates, with both classes balanced."""
    points = np.vstack([whitening(face_rows), whitening(clutter_rows)], dtype=np.float32)
    counts = np.array([len(face_rows), len(clutter_rows)])
    labels, weights = np.repeat([1, -1], counts), np.repeat(0.5 / counts, counts)
    shape = (points.shape[1] + 1, len(RESIDUAL_SIGNS) + 1)  # the last row is the offset

    def compute_loss(vector: FloatArray) -> tuple[float, FloatArray]:
        parameters = vector.reshape(shape).astype(np.float32)
        matrix, offset = parameters[:-1], parameters[-1]
        outputs = points @ matrix + offset
        margins = labels * SubspaceClassifier.combine_outputs(outputs)
        loss = weights @ np.logaddexp(0, -margins) + L2_PENALTY / 2 * np.square(matrix).sum()
        derivatives = np.column_stack([np.ones(len(points)), outputs[:, 1:] * RESIDUAL_SIGNS])
        derivatives *= (-labels * weights * expit(-margins))[:, None]
        matrix_gradient = points.T @ derivatives.astype(np.float32) + L2_PENALTY * matrix
        return loss, np.vstack([matrix_gradient, derivatives.sum(axis=0)]).ravel()

    initial = rng.normal(0, 0.1 / np.sqrt(shape[0]), shape).ravel()
    result = minimize(
        compute_loss, initial, jac=True, method="L-BFGS-B", options={"maxiter": ITERATION_COUNT}
    )
    parameters = result.x.reshape(shape).astype(np.float32)
    fitted = AffineMap(parameters[:-1], parameters[-1])
    return SubspaceClassifier(AffineMap(whitening.matrix @ fitted.matrix, fitted(whitening.offset)))
