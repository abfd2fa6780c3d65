"""The interface between the face pipeline and a detector with its descriptor.

A model supplies landmarks, crops and descriptors. Templates, decision thresholds, tracking,
clustering and the gallery are shared by all models.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from visionsub.arrays import FloatArray, ImageArray
from visionsub.faces.geometry import Face
from visionsub.faces.strangers import ImpostorPrior

type Crops = ImageArray | Sequence[ImageArray]


@dataclass(frozen=True, kw_only=True)
class ModelThresholds:
    """The values that depend on the scale of a model's detection scores and similarities.

    Attributes
    ----------
    detection_score : float
        Minimum `Face.score` of a detection. Weaker observations only sustain a track.
    confident_score : float
        `Face.score` that false positives rarely reach in any frame of a video.
    frontal_score : float
        `Face.score` of a sharp, well-lit and nearly frontal face.
    enrollment_margin : float
        Cosine similarity by which a face of a group photo must lead the others to be enrolled.
    near_copy_similarity : float
        Similarity at which two faces of one image are one person, as in a mirror or a collage.
    strict_track_similarity, loose_track_similarity : float
        Similarity to a track's recent and to its older appearance, for a face to continue it.
    cluster_similarity : float or None
        Similarity at which two clusters merge. None estimates it after whitening by the collection.
    impostor_prior : ImpostorPrior
        Distribution of the similarity between different people.
    """

    detection_score: float
    confident_score: float
    frontal_score: float
    enrollment_margin: float
    near_copy_similarity: float
    strict_track_similarity: float
    loose_track_similarity: float
    cluster_similarity: float | None
    impostor_prior: ImpostorPrior


@runtime_checkable
class FaceModel(Protocol):
    """A face detector and a descriptor.

    Every `image` and crop is upright uint8. The pipeline reads RGB if `needs_color` is true, and
    grayscale otherwise. Crops from a gallery are always grayscale, so a model accepts both.
    A model is hashable, and its pickle is small, because it is sent to worker processes.
    """

    def __hash__(self) -> int: ...

    @property
    def model_id(self) -> str:
        """Identifier of the descriptor space. Descriptors are comparable only within one."""

    @property
    def descriptor_size(self) -> int:
        """Number of elements of a descriptor."""

    @property
    def needs_color(self) -> bool:
        """Whether images must be decoded as RGB, which is slower than grayscale."""

    @property
    def thresholds(self) -> ModelThresholds:
        """Operating points of the detector, and the impostor statistics of the descriptor."""

    def detect_faces(self, image: ImageArray, min_size: float) -> list[Face]:
        """Return the faces at least `min_size` pixels wide, by descending score."""

    def refine_faces(self, image: ImageArray, faces: Sequence[Face]) -> list[Face | None]:
        """Localize each face near its given position; None where there is no face."""

    def align_face(self, image: ImageArray, face: Face) -> ImageArray:
        """Return the crop of `face` in the geometry of `alignment.CROP_GRID`."""

    def compute_descriptors(self, crops: Crops, *, is_aligned: bool = True) -> FloatArray:
        """Return float32 unit vectors of shape (len(crops), descriptor_size).

        `is_aligned` is false for crops from `alignment.make_unaligned_crop`.
        """

    def prepare_for_clustering(self, descriptors: FloatArray) -> FloatArray:
        """Return the unit vectors to cluster, without weights that only serve identification."""
