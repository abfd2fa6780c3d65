"""Downloading OpenCV's YuNet and SFace from the Hugging Face hub into the user's cache."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import platformdirs

from visionsub.errors import UnavailableError

OFFLINE_REMEDY = "or put the two networks in a directory and pass --model DIRECTORY"


@dataclass(frozen=True)
class HubFile:
    """A file in a repository of the hub, with its expected SHA-256."""

    repository: str
    name: str
    sha256: str


DETECTOR_FILE = HubFile(
    "opencv/face_detection_yunet",
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
)
RECOGNIZER_FILE = HubFile(
    "opencv/face_recognition_sface",
    "face_recognition_sface_2021dec.onnx",
    "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
)


def fetch_file(file: HubFile) -> Path:
    """Return the cached copy of `file`, after downloading it if it is missing or corrupt."""
    path = platformdirs.user_cache_path("visionsub") / "models" / file.name
    if path.is_file() and compute_file_digest(path) == file.sha256:
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent, prefix=".") as directory:
            downloaded = _download_file(file, directory)
            if (digest := compute_file_digest(downloaded)) != file.sha256:
                raise UnavailableError(
                    f"the download of {file.name} is corrupt: its SHA-256 is {digest}, not "
                    f"{file.sha256}; try again, {OFFLINE_REMEDY}"
                )
            return downloaded.replace(path)
    except OSError as error:
        raise UnavailableError(
            f"cannot store {path} ({error.strerror}); check its permissions and the free space"
        ) from error


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _download_file(file: HubFile, directory: str) -> Path:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise UnavailableError(
            "downloading the neural model needs an extra; run `pip install 'visionsub[neural]'`, "
            + OFFLINE_REMEDY
        ) from error
    try:
        # The repositories are public, so the user's access token is not sent.
        return Path(hf_hub_download(file.repository, file.name, local_dir=directory, token=False))
    except Exception as error:  # the hub's, its HTTP client's and Xet's errors share no base class
        reason = str(error.__cause__ or error).strip().partition("\n")[0] or type(error).__name__
        raise UnavailableError(
            f"cannot download {file.name} from the Hugging Face repository {file.repository} "
            f"({reason}); check the connection, {OFFLINE_REMEDY}"
        ) from error
