import subprocess
import sys
from importlib.metadata import version

import pytest

import visionsub


@pytest.mark.parametrize("package", [visionsub, visionsub.media])
def test_every_exported_name_resolves(package):
    assert all(getattr(package, name) is not None for name in package.__all__)


def test_version_and_errors_are_exported():
    assert visionsub.__version__ == version("visionsub")
    assert issubclass(visionsub.InputError, visionsub.VisionsubError)


def test_imports_are_lazy_and_load_opencv_before_pyav():
    program = """
import sys, visionsub
assert not {"numpy", "cv2"} & set(sys.modules)
visionsub.media.read_photo
assert "cv2" in sys.modules and not {"av", "scipy", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
