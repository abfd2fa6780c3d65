import numpy as np
import pytest
import scipy.io

from visionsub.datasets.rigid_tracks import make_tracks
from visionsub.errors import InputError
from visionsub.motion import (
    TrackTable,
    read_tracks,
    segment_sightings,
    write_tracks,
)
from visionsub.motion.files import formats, tracks_csv
from visionsub.motion.track_table import split_into_frames

pytestmark = pytest.mark.filterwarnings("error")

VALID_CSV = """\
track,frame,time,x,y,label
3,0,0.000000,1234.50,20.25,0
7,0,0.000000,5.00,6.00,1
3,1,0.040000,1235.50,21.25,0
"""
EXPECTED_XY = [[[1234.5, 20.25], [1235.5, 21.25]], [[5, 6], [np.nan, np.nan]]]
HEADER, *ROWS = VALID_CSV.splitlines()


def write_csv(directory, text, encoding="utf-8"):
    (directory / "tracks.csv").write_bytes(text.encode(encoding))
    return directory / "tracks.csv"


def test_written_tracks_round_trip(tmp_path):
    xy, _ = make_tracks(life=12)
    write_tracks(tmp_path / "a.csv", segment_sightings(TrackTable.from_array(xy)))
    np.testing.assert_allclose(read_tracks(tmp_path / "a.csv").to_array(), xy, atol=0.0051)


@pytest.mark.parametrize(
    "text",
    [
        VALID_CSV,
        "\ufeff" + VALID_CSV.replace("\n", "\r\n"),
        "sep=;\n" + VALID_CSV.replace(",", ";").replace(".", ","),
        VALID_CSV.replace(",", "\t"),
        VALID_CSV.replace("7,0,", "7.00,0.0e+00,"),
        "My tracks,,\n\n" + VALID_CSV.upper() + ",,,,,\n",
        "\n".join([HEADER, *reversed(ROWS)]),
        "\n".join(",".join(f'"{c}"' for c in line.split(",")[::-1]) for line in VALID_CSV.split()),
        VALID_CSV.replace("\n", ',"a note, é"\n'),
        "track,frame,x,y\n3,0,1234.5,20.25\n7,0,5,6\n3,1,1235.5,21.25\n7,1,nan,nan",
        *[VALID_CSV + f"7,1,{cell},{cell},{cell},\n" for cell in ("", '""', "NA", "#N/A")],
        ",track,frame,x,y\n0,3,0,1234.5,20.25\n1,7,0,5,6\n2,3,1,1235.5,21.25\n3,7,1,,\n",
    ],
)
def test_spreadsheet_dialects_are_read(tmp_path, text):
    rows = read_tracks(write_csv(tmp_path, text))
    np.testing.assert_array_equal(rows.to_array(), EXPECTED_XY)
    assert rows.time.tolist() == [0, 0, 0.04]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VALID_CSV.replace(".", ","), "line 2 has 9 cells, but the header has 6"),
        (VALID_CSV.replace("1235.50", '"1,235.50"'), "line 4 has '1,235.50' for x"),
        (
            VALID_CSV.replace(",", ";").replace(".", ",").replace("1235,50", "1.235"),
            "'1.235' for x",
        ),
        (VALID_CSV.replace("7,", "7.001,"), "line 3 has '7.001' for track; write an integer"),
        (VALID_CSV.replace("7,", "1.2e+17,"), "line 3 has '1.2e.17' for track"),
        (VALID_CSV.replace("0.040000", "04-Jan"), "'04-Jan' for time"),
        (VALID_CSV.replace("0.040000", "-1"), "time that is inconsistent"),
        (VALID_CSV + ROWS[0], "track 3 in frame 0 occurs twice"),
        (VALID_CSV.replace("5.00", "inf"), "coordinate beyond"),
        (VALID_CSV.replace("label", "x"), "two columns named x"),
        (VALID_CSV[:-12], "line 4 has 4 cells"),
        ("\n".join(ROWS), "no header"),
        (HEADER, "no tracks"),
        ("x" * 10_000, "too long"),
    ],
)
def test_malformed_csv_error_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_tracks(write_csv(tmp_path, text))


def test_spreadsheet_truncation_is_detected(tmp_path):
    rows = "".join(f"{track},0,0,1,1,0\n" for track in range(2**16 - 1))
    with pytest.raises(InputError, match="where spreadsheets truncate"):
        read_tracks(write_csv(tmp_path, tracks_csv.HEADER + rows))


def test_long_file_is_streamed_in_whole_frames(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "BATCH_ROWS", 4000)
    monkeypatch.setattr(tracks_csv, "CHUNK_LINES", 700)
    xy, _ = make_tracks(1500, 20, life=12)
    write_tracks(tmp_path / "a.csv", segment_sightings(TrackTable.from_array(xy)))
    first, *later = formats.read_batches(tmp_path / "a.csv")
    frames = list(segment_sightings(first, later=later))
    assert len(later) > 1
    assert [len(frame.ids) for frame in frames] == np.isfinite(xy[..., 0]).sum(axis=0).tolist()
    assert not any(frame.cut for frame in frames)

    header, *rows = (tmp_path / "a.csv").read_text().splitlines()
    for shuffled in (rows[::-1], rows[1:] + rows[:1]):
        with pytest.raises(InputError, match="sort them by frame"):
            read_tracks(write_csv(tmp_path, "\n".join([header, *shuffled])))


def test_frame_without_continuing_tracks_is_a_cut(tmp_path):
    rows = read_tracks(write_csv(tmp_path, VALID_CSV + "8,2,0.08,1,1,0\n"))
    assert [frame.cut for frame in split_into_frames([rows])] == [False, False, True]


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.uint16])
def test_hopkins_files_are_read(tmp_path, compressed, dtype):
    y = np.arange(60).reshape(3, 5, 4).astype(dtype)
    y[2] = 1
    variables = {"note": "text", "x": y / 2, "y": y, "s": np.uint8(1), "cell": {"a": 1j}}
    scipy.io.savemat(tmp_path / "a.MAT", variables, appendmat=False, do_compression=compressed)
    assert np.array_equal(read_tracks(tmp_path / "a.MAT").to_array(), y[:2].transpose(1, 2, 0))


def test_mat_file_without_tracks_is_rejected(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"y": np.eye(3)})
    with pytest.raises(InputError, match="no array y or x"):
        read_tracks(tmp_path / "a.mat")


@pytest.mark.parametrize("name", ["tracks.csv", "plain.mat", "compressed.mat"])
def test_corrupted_files_give_finite_tracks_or_input_error(tmp_path, name):
    path, rng = tmp_path / name, np.random.default_rng(0)
    if path.suffix == ".mat":
        scipy.io.savemat(path, {"y": np.ones((3, 2, 2))}, do_compression=name == "compressed.mat")
    original = path.read_bytes() if path.exists() else VALID_CSV.encode()
    tokens = [b"", b'"', b",", b"\n", b"e99", b"nan", b"-", b"9" * 20, b"\0", b"\xff", b"\x0e"]
    trial_count, accepted_count = 400, 0
    for _ in range(trial_count):
        corrupted = bytearray(original)
        for index in rng.integers(len(original), size=2):
            corrupted[index : index + 1] = tokens[rng.integers(len(tokens))]
        path.write_bytes(corrupted)
        try:
            table = read_tracks(path)
        except InputError:
            continue
        accepted_count += 1
        assert np.isfinite(table.xy).all()
    # Some corruptions affect only ignored bytes, such as the label column or the MAT header's text.
    assert 0.02 * trial_count < accepted_count < 0.9 * trial_count
