import numpy as np

from visionsub.motion.frames import SegmentedFrame
from visionsub.motion.outlines.masks import MaskEstimator
from visionsub.motion.outlines.track_relabeling import TrackRelabeler


def test_only_outliers_inside_a_mask_join_its_object():
    image = np.zeros((120, 160, 3), np.uint8)
    image[40:80, 60:100] = 200
    xy = np.mgrid[2:160:8, 2:120:8].reshape(2, -1).T
    labels = (image[xy[:, 1], xy[:, 0], 0] > 0).astype(int)
    xy, labels = np.vstack([xy, (80, 60), (110, 60)]), np.append(labels, [-1, -1])
    frame = SegmentedFrame(0, 0.0, np.arange(len(xy)), xy.astype(float), False, labels)
    relabeled = TrackRelabeler().relabel_frame(
        frame, MaskEstimator((160, 120)).estimate_masks(frame, image)
    )
    assert relabeled.labels[-2:].tolist() == [1, -1]
