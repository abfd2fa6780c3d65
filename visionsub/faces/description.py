"""Descriptors of face crops."""

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.errors import InputError
from visionsub.faces.alignment import CROP_SHAPE
from visionsub.faces.models.builtin import BUILTIN_MODEL, check_model
from visionsub.faces.models.protocol import Crops, FaceModel


def describe(
    crops: Crops, *, is_aligned: bool = True, model: FaceModel = BUILTIN_MODEL
) -> FloatArray:
    """Compute descriptors, whose cosine similarity is high for two faces of one person.

    Parameters
    ----------
    crops : sequence of ndarray of shape (128, 128), uint8
        Crops from `alignment.aligned_crop`. For whole images, use `encode_faces`.
    is_aligned : bool
        False for crops from `alignment.make_unaligned_crop`.
    model : FaceModel
        The model that computes the descriptors.

    Returns
    -------
    ndarray of shape (n_crops, model.descriptor_size), float32
        Unit vectors.
    """
    check_model(model)
    if not (np.iterable(crops) and all(map(_is_crop, crops := list(crops)))):
        raise InputError(
            f"crops must be a sequence of uint8 arrays of shape {CROP_SHAPE} from aligned_crop; "
            "for whole images, use encode_faces"
        )
    return model.compute_descriptors(crops, is_aligned=is_aligned)


def _is_crop(value: object) -> bool:
    is_uint8 = isinstance(value, np.ndarray) and value.dtype == np.uint8
    return is_uint8 and np.asarray(value).shape in (CROP_SHAPE, (*CROP_SHAPE, 3))
