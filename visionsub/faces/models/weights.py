"""The weights file of the built-in model: named arrays in an `.npz`, with float16 matrices."""

from pathlib import Path
from typing import Any

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.engine.decomposition.components import PrincipalComponents
from visionsub.engine.least_squares import AffineMap
from visionsub.engine.subspace import Subspace
from visionsub.faces.cascade import CascadeDetector
from visionsub.faces.orientations import HogWindow
from visionsub.faces.stages import CascadeStage, SubspaceClassifier
from visionsub.media.outputs import write_atomically

WEIGHTS_PATH = Path(__file__).parent.with_name("model.npz")

type NamedArrays = dict[str, FloatArray]


def load_detector(path: Path) -> CascadeDetector:
    """Load the proposal filters, the gates and both stages of the detector."""
    arrays = _read_arrays(path, "detector")
    return CascadeDetector(
        _load_affine_map(arrays, "detector.filters"),
        list(map(SubspaceClassifier, _load_affine_maps(arrays, "detector.gates"))),
        _load_stage(arrays, "detector.head"),
        _load_stage(arrays, "detector.features"),
    )


def load_nuisance_subspace(path: Path) -> PrincipalComponents:
    """Load the within-class principal components of the Gabor features, about their global mean."""
    return _load_components(_read_arrays(path, "nuisance"), "nuisance")


def save_weights(path: Path, detector: CascadeDetector, nuisance: PrincipalComponents) -> None:
    """Write the file that `load_detector` and `load_nuisance_subspace` read."""
    values = (
        _flatten_affine_map(detector.proposal_filters, "detector.filters")
        | _flatten_affine_maps([gate.projection for gate in detector.head_gates], "detector.gates")
        | _flatten_stage(detector.head_stage, "detector.head")
        | _flatten_stage(detector.inner_stage, "detector.features")
        | _flatten_components(nuisance, "nuisance")
    )
    arrays: dict[str, Any] = {
        key: np.asarray(value, np.float16 if np.ndim(value) == 2 else np.float32)
        for key, value in values.items()
    }
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, **arrays)


def _read_arrays(path: Path, prefix: str) -> NamedArrays:
    with np.load(path, allow_pickle=False) as file:
        return {key: file[key].astype(np.float32) for key in file if key.startswith(f"{prefix}.")}


def _load_affine_map(arrays: NamedArrays, prefix: str) -> AffineMap:
    return AffineMap(arrays[f"{prefix}.matrix"], arrays[f"{prefix}.offset"])


def _flatten_affine_map(affine_map: AffineMap, prefix: str) -> dict[str, Any]:
    return {f"{prefix}.matrix": affine_map.matrix, f"{prefix}.offset": affine_map.offset}


def _load_affine_maps(arrays: NamedArrays, prefix: str) -> list[AffineMap]:
    count = sum(key.startswith(f"{prefix}.") and key.endswith(".matrix") for key in arrays)
    return [_load_affine_map(arrays, f"{prefix}.{index}") for index in range(count)]


def _flatten_affine_maps(affine_maps: list[AffineMap], prefix: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for index, affine_map in enumerate(affine_maps):
        values |= _flatten_affine_map(affine_map, f"{prefix}.{index}")
    return values


def _load_components(arrays: NamedArrays, prefix: str) -> PrincipalComponents:
    return PrincipalComponents(
        Subspace(arrays[f"{prefix}.subspace.basis"], arrays[f"{prefix}.subspace.offset"]),
        arrays[f"{prefix}.variances"],
        float(arrays[f"{prefix}.residual_variance"]),
    )


def _flatten_components(components: PrincipalComponents, prefix: str) -> dict[str, Any]:
    return {
        f"{prefix}.subspace.basis": components.subspace.basis,
        f"{prefix}.subspace.offset": components.subspace.offset,
        f"{prefix}.variances": components.variances,
        f"{prefix}.residual_variance": components.residual_variance,
    }


def _load_stage(arrays: NamedArrays, prefix: str) -> CascadeStage:
    window = HogWindow(
        int(arrays[f"{prefix}.window.cells"]), float(arrays[f"{prefix}.window.box_cells"])
    )
    classifier = SubspaceClassifier(_load_affine_map(arrays, f"{prefix}.classifier"))
    return CascadeStage(window, _load_affine_maps(arrays, f"{prefix}.steps"), classifier)


def _flatten_stage(stage: CascadeStage, prefix: str) -> dict[str, Any]:
    values: dict[str, Any] = {
        f"{prefix}.window.cells": stage.window.side_cells,
        f"{prefix}.window.box_cells": stage.window.box_cells,
    }
    return (
        values
        | _flatten_affine_maps(stage.regressors, f"{prefix}.steps")
        | _flatten_affine_map(stage.classifier.projection, f"{prefix}.classifier")
    )
