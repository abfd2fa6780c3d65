"""The names that the manual of release 0.1.0 shows keep their import paths and parameters."""

import inspect
from pkgutil import resolve_name

import pytest

PARAMETERS = {
    "visionsub:PCA": "n_components whiten svd_solver random_state",
    "visionsub:ClassicalMDS": "n_components metric metric_params",
    "visionsub:Isomap": (
        "n_neighbors radius n_components n_landmarks metric p metric_params eigen_solver n_jobs "
    ),
    "visionsub:LocallyLinearEmbedding": (
        "n_neighbors radius n_components reg weighted method eigen_solver n_jobs random_state "
    ),
    "visionsub:SubspaceClustering": "n_clusters method affine random_state",
    "visionsub:Subspace": "basis offset",
    "visionsub:Hyperplane": "normal offset",
    "visionsub:principal_angles": "a b",
    "visionsub:principal_vectors": "a b",
    "visionsub:are_independent": "subspaces tolerance",
    "visionsub:are_disjoint": "subspaces tolerance",
    "visionsub:are_affinely_independent": "points tolerance",
    "visionsub:clustering_accuracy": "truth labels",
    "visionsub:make_union": "dimensions sizes ambient noise outliers affine seed",
    "visionsub:PCA.distance": "X",
    "visionsub:Isomap.residual_variances": "",
    "visionsub:Subspace.fit": "points dimension affine",
    "visionsub:Subspace.spanned_by": "vectors offset",
    "visionsub:Subspace.contains": "points tolerance",
    "visionsub:Subspace.distance": "points",
    "visionsub:Subspace.project": "points",
    "visionsub:Subspace.coordinates": "points",
    "visionsub:Subspace.point_at": "coordinates",
    "visionsub:Subspace.lift": "",
    "visionsub:Hyperplane.signed_distance": "points",
    "visionsub:Hyperplane.foot": "points",
    "visionsub.faces:detect": "source min_size",
    "visionsub.faces:group": "pictures people cropped min_size",
    "visionsub.faces:face_crops": "source",
    "visionsub.faces:Gallery": "path",
    "visionsub.faces:Gallery.enroll": "name photos cropped",
    "visionsub.faces:Gallery.roster": "stranger_rate",
    "visionsub.faces:FaceTracker": "roster min_size",
    "visionsub.faces:FaceTracker.update": "picture time",
    "visionsub.faces:Eigenfaces": "n_components",
    "visionsub.faces:Eigenfaces.fit": "pictures names",
    "visionsub.faces:Eigenfaces.transform": "pictures space",
    "visionsub.faces:Eigenfaces.inverse_transform": "coordinates",
    "visionsub.faces:Eigenfaces.reconstruct": "pictures rank",
    "visionsub.faces:Eigenfaces.distance": "pictures",
    "visionsub.faces:Eigenfaces.predict": "pictures space",
    "visionsub.faces:Eigenfaces.save": "path",
    "visionsub.faces:Eigenfaces.load": "path",
    "visionsub.motion:segment_tracks": "xy n_motions seed",
    "visionsub.motion:segment_video": "path n_motions start end masks",
    "visionsub.motion:segment_frames": "video n_motions masks",
    "visionsub.motion:segment_sightings": "sightings n_motions later",
    "visionsub.motion:read_tracks": "path",
    "visionsub.motion:write_tracks": "path frames",
    "visionsub.motion:Summary": "",
    "visionsub.motion:Summary.add": "frame",
    "visionsub.motion:Summary.motions": "",
    "visionsub.vanishing:detect": "source focal principal_point",
    "visionsub.vanishing:from_segments": "segments size focal principal_point",
    "visionsub.vanishing:upright": "source mode crop perspective",
    "visionsub.vanishing:fspy_project": "source perspective",
    "visionsub.faces.alignment:aligned_crop": "grey face",
    "visionsub.faces.description:describe": "crops",
    "visionsub.faces.detection:detect": "source min_size",
    "visionsub.faces.detection:refind": "grey faces",
    "visionsub.faces.strangers:threshold": "n_people stranger_rate",
    "visionsub.faces.strangers:thresholds": "templates photos stranger_rate cropped",
    "visionsub.media.photo:read_photo": "source grey max_side",
    "visionsub.media.video:Video": "path grey max_side start end",
    "visionsub.media.camera:Camera": "source while_waiting",
    "visionsub.datasets.rigid_tracks:make_tracks": (
        "n_tracks n_frames n_motions noise life outliers forward seed "
    ),
    "visionsub.engine.subspace:fit_normals": "points count",
    "visionsub.engine.consensus:find_consensus": "family weights proposals rng steps",
}


@pytest.mark.parametrize("name", PARAMETERS)
def test_released_parameters_keep_their_names_and_order(name):
    expected = PARAMETERS[name].split()
    actual = inspect.signature(resolve_name(name)).parameters
    assert [parameter for parameter in actual if parameter in expected] == expected


@pytest.mark.parametrize("name", ["InputError", "ParameterError", "CutOffError"])
def test_released_errors_derive_from_visionsub_error(name):
    base = resolve_name("visionsub:VisionsubError")
    assert issubclass(resolve_name(f"visionsub.errors:{name}"), base)
