"""The commands on a machine with little memory, or without a writable cache directory."""

import struct
import sys
import zlib

import numpy as np
import pytest

MEMORY_LIMIT_BYTES = 2 * 2**30


def write_oversized_image(path):
    def encode_chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 20_000, 20_000, 16, 2, 0, 0, 0)
    chunks = header, b"IDAT" + zlib.compress(bytes(10**6)), b"IEND"
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(encode_chunk, chunks)))


def write_oversized_video(path):
    path.write_bytes(b"YUV4MPEG2 W16000 H16000 F25:1 Ip C420\nFRAME\n" + bytes(1000))


def write_oversized_array(path):
    np.lib.format.open_memmap(path, "w+", np.float64, (300_000, 1000))  # sparse on disk


def limit_memory():
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_AS")
@pytest.mark.parametrize(
    ("command", "write_input"),
    [
        ("faces detect a.png", write_oversized_image),
        ("vanishing upright a.png", write_oversized_image),
        ("motion segment a.y4m", write_oversized_video),
        ("explore a.npy", write_oversized_array),
    ],
)
def test_oversized_input_is_rejected_under_a_memory_limit(cli, tmp_path, command, write_input):
    write_input(tmp_path / command.split()[-1])
    run = cli(*command.split(), preexec_fn=limit_memory, env={"OPENBLAS_NUM_THREADS": "1"})
    assert (run.code, run.err.count("\n")) == (1, 1)
    assert "over the limit" in run.err


def test_isomap_runs_without_a_numba_cache_directory(cli, tmp_path):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).random((60, 3)))
    no_cache_environment = {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    assert cli("explore", "a.npy", env=no_cache_environment).code == 0
