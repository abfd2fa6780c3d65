"""A detector stage: cascaded landmark regression, and classification by distance from subspaces.

References
----------
X. Xiong and F. De la Torre, "Supervised descent method and its applications to face alignment",
CVPR 2013.

E. Oja, "Subspace Methods of Pattern Recognition", 1983.
"""

from dataclasses import dataclass

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.engine.least_squares import AffineMap
from visionsub.faces.geometry import (
    ComplexArray,
    ImagePyramid,
    Poses,
    fit_poses,
    to_complex,
    transform_points,
)
from visionsub.faces.orientations import HogWindow

HEAD_WINDOW = HogWindow(side_cells=10, box_cells=7)  # converges from afar, and tolerates blur
INNER_WINDOW = HogWindow(side_cells=12, box_cells=14)  # eyes, nose and mouth: rejects bare ovals
CLUTTER_CODIMENSION, FACE_CODIMENSION = 8, 23  # higher values do not raise the recall
RESIDUAL_SIGNS = np.repeat(np.array([1, -1], np.float32), [CLUTTER_CODIMENSION, FACE_CODIMENSION])


@dataclass(frozen=True, eq=False)
class SubspaceClassifier:
    """A face subspace, a clutter subspace and a linear discriminant, trained jointly.

    Attributes
    ----------
    projection : AffineMap
        From the features to the discriminant, the residual from the clutter subspace and the
        residual from the face subspace.
    """

    projection: AffineMap

    def compute_logits(self, features: FloatArray) -> FloatArray:
        """Return the log odds of a face against a hard negative, for each row."""
        return self.combine_outputs(self.projection(features))

    @staticmethod
    def combine_outputs(outputs: FloatArray) -> FloatArray:
        """Return discriminant + (d²(clutter) − d²(faces)) / 2, from the outputs of `projection`."""
        return np.asarray(outputs[:, 0] + np.square(outputs[:, 1:]) @ RESIDUAL_SIGNS / 2)


@dataclass(frozen=True, eq=False)
class CascadeStage:
    """Landmark regressors and a classifier on the HOG features of one window."""

    window: HogWindow
    regressors: list[AffineMap]  # from the features to the landmarks in the face's frame
    classifier: SubspaceClassifier

    def locate_landmarks(self, pyramid: ImagePyramid, poses: Poses) -> ComplexArray:
        """Return (n_poses, 5) landmarks. Each regressor starts from the previous one's poses."""
        for regressor in self.regressors:
            features = self.window.extract_features(pyramid, poses)
            landmarks = regress_landmarks(regressor, features, poses)
            poses = fit_poses(landmarks)
        return landmarks

    def compute_logits(self, pyramid: ImagePyramid, poses: Poses) -> FloatArray:
        """Return the classifier's logit at each pose."""
        return self.classifier.compute_logits(self.window.extract_features(pyramid, poses))


def regress_landmarks(regressor: AffineMap, features: FloatArray, poses: Poses) -> ComplexArray:
    """Return (n_poses, 5) landmarks in the image, from the `features` extracted at `poses`."""
    return transform_points(to_complex(regressor(features).reshape(-1, 5, 2)), poses)
