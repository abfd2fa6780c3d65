import cv2
import numpy as np
import pytest
from PIL import Image

from visionsub.datasets.motion_video import (
    AnnotatedClip,
    compute_mask_iou,
    compute_object_f_measure,
)
from visionsub.datasets.road_scene import RoadScene
from visionsub.errors import CutOffError, InputError
from visionsub.media.video import Video
from visionsub.media.video_writer import VideoWriter
from visionsub.motion import segment_frames, segment_tracks, segment_video
from visionsub.motion.frame_source import open_frame_source
from visionsub.motion.tracking.klt import track_features

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def write_video(path, images):
    with VideoWriter(path) as writer:
        for image in images:
            writer.write(np.ascontiguousarray(image))
    return path


def write_frame_directory(path, images):
    for index, image in enumerate(images):
        Image.fromarray(image).save(path / f"{index}.bmp")
    return path


@pytest.fixture(scope="module")
def images():
    return [image for image, _ in RoadScene("pan", objects=1, frames=24, size=(480, 360))]


@pytest.fixture(scope="module")
def road(tmp_path_factory):
    """A clip larger than the working size, with parallax and three objects."""
    path = tmp_path_factory.mktemp("road") / "road.mp4"
    truth = RoadScene(objects=3, frames=40, size=(800, 600)).write(path)
    return segment_video(path, masks=True), truth


def test_objects_are_found_under_parallax_at_full_size(road):
    result, truth = road
    assert [motion.id for motion in result.motions] == [0, 1, 2, 3]
    assert result.size == (800, 600)
    assert compute_object_f_measure(result.frames, dict(enumerate(truth))) > 0.8
    assert (
        np.mean([compute_mask_iou(frame.mask, truth[frame.index]) for frame in result.frames]) > 0.8
    )


def test_motion_reports_time_range_boxes_tracks_and_fit(road):
    result, _ = road
    for motion in result.motions[1:]:
        frame = result.frames[motion.frames[5]]
        mask_box = cv2.boundingRect((frame.mask == motion.id).view(np.uint8))
        assert motion.boxes[5] == pytest.approx(mask_box, abs=2)
        assert (motion.start, motion.end) == (0, result.frames[-1].time)
        ids = np.concatenate([f.ids[f.labels == motion.id] for f in result.frames])
        assert motion.tracks == len(np.unique(ids))
        assert motion.dimension == 2
        assert motion.residual < 0.5


def test_each_track_has_one_label(road):
    pairs = np.hstack([[frame.ids, frame.labels] for frame in road[0].frames])
    assert len(np.unique(pairs[0])) == np.unique(pairs, axis=1).shape[1]


@pytest.mark.parametrize("camera", ["still", "pan", "zoom", "slide", "drive"])
def test_static_scene_is_only_background(camera, tmp_path):
    RoadScene(camera, objects=0, frames=20, size=(480, 360), occluder=True).write(
        tmp_path / "a.mp4"
    )
    result = segment_video(tmp_path / "a.mp4")
    assert (len(result.motions), result.cuts) == (1, ())


def test_cut_ends_every_track(images, tmp_path):
    shots = [*images[:12], *(image[::-1] for image in images[12:])]
    result = segment_video(write_video(tmp_path / "cut.mp4", shots))
    assert result.cuts == (12 / 25,)
    assert not set(result.frames[11].ids) & set(result.frames[12].ids)


def test_duplicate_frames_keep_tracks_and_add_no_object(images, tmp_path):
    clip = write_video(tmp_path / "doubled.mp4", np.repeat(images, 2, axis=0))
    result = segment_video(iter(Video(clip)))
    assert [frame.index for frame in result.frames] == list(range(2 * len(images)))
    assert len(result.motions) == 2
    for first, duplicate in zip(result.frames[4::2], result.frames[5::2], strict=True):
        assert np.array_equal(first.xy, duplicate.xy)


def test_tracks_and_labels_continue_across_a_black_frame(images, tmp_path):
    flicker = [image * np.uint8(index != 10) for index, image in enumerate(images)]
    result = segment_video(write_frame_directory(tmp_path, flicker), masks=True)
    assert (len(result.motions), result.cuts, len(result.frames[10].ids)) == (2, (), 0)
    assert np.isin(result.frames[9].ids, result.frames[11].ids).mean() > 0.7


@pytest.mark.parametrize("shape", [(1, 1), (5, 9), (3, 700), (120, 160)])
@pytest.mark.parametrize("noise", [1, 8, 256])
def test_degenerate_images_give_only_background(shape, noise, tmp_path):
    noise_images = np.random.default_rng(0).integers(noise, size=(5, *shape), dtype=np.uint8)
    result = segment_video(write_frame_directory(tmp_path, noise_images), masks=True)
    assert [motion.id for motion in result.motions] == [0]
    assert [frame.mask.shape for frame in result.frames] == 5 * [shape]


def test_object_on_textureless_background_is_found(images, tmp_path):
    frames = np.full((12, 240, 320, 3), 30, np.uint8)
    for index, frame in enumerate(frames):
        frame[90:150, 20 + 3 * index : 100 + 3 * index] = images[0][240:300, 40:120]
    result = segment_video(write_frame_directory(tmp_path, frames), masks=True)
    assert [motion.id for motion in result.motions] == [0, 1]
    assert compute_mask_iou(result.frames[5].mask, (frames[5] != 30).any(axis=2)) > 0.8


def test_start_and_end_select_frames(images, tmp_path):
    clip = write_video(tmp_path / "a.mp4", images)
    result = segment_video(clip, start=0.2, end=0.6)
    assert [frame.index for frame in result.frames] == list(range(5, 15))
    with pytest.raises(InputError, match="no frame between start and end"):
        segment_video(clip, start=60)


@pytest.mark.parametrize(("count", "message"), [(1, "a single frame"), (2, "only 2 frames")])
def test_too_short_video_raises_input_error(count, message, images, tmp_path):
    with pytest.raises(InputError, match=f"{message}, too short"):
        segment_video(write_video(tmp_path / "a.mp4", images[:count]))


def test_damaged_video_gives_its_readable_frames(images, tmp_path):
    (write_frame_directory(tmp_path, images[:9]) / "8.bmp").write_bytes(b"BM")
    result = segment_video(tmp_path)
    assert len(result.frames) == 8
    assert "8.bmp" in result.cut_off
    with pytest.raises(CutOffError):
        list(segment_frames(Video(tmp_path)))


def test_small_cars_are_found_in_dense_track_array(data):
    frames = list(track_features(open_frame_source(data / "motion/bms/cars5.mp4").frames))[:20]
    xy = np.full((max(frame.ids.max() for frame in frames) + 1, len(frames), 2), np.nan)
    for frame in frames:
        xy[frame.ids, frame.index] = frame.xy
    labels = segment_tracks(xy).labels
    velocities = [
        np.nanmedian(np.diff(xy[labels == label, :, 0])) for label in range(1, labels.max() + 1)
    ]
    assert len(velocities) <= 3  # one car may be split in two
    assert min(velocities) < -1.5 and max(velocities) > 1.5  # the cars drive in opposite directions
    assert min(np.abs(velocities)) > 1.5  # no object is a part of the background


@pytest.mark.parametrize("name", ["davis/car-shadow", "davis/goat", "bms/cars3", "bms/people1"])
def test_accuracy_on_real_clips(name, data):
    clip = AnnotatedClip(data / "motion" / f"{name}.mp4")
    result, truth = segment_video(clip.path, masks=True), clip.read_masks()
    assert compute_object_f_measure(result.frames, truth) > 0.8
    assert (
        np.mean([compute_mask_iou(result.frames[index].mask, truth[index]) for index in truth])
        > 0.55
    )
    assert len(result.motions) <= 3


def test_real_cuts_are_detected_and_whip_pan_is_not(data):
    assert segment_video(data / "motion/wild/bikes_cuts.mp4", end=3.2).cuts == (1.2, 3.04)
    assert segment_video(data / "motion/davis/motocross-jump.mp4").cuts == ()
