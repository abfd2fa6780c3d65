"""Multi-start search for the camera. Each stage runs only if the one before is not conclusive."""

from collections.abc import Sequence

import numpy as np

from visionsub.vanishing.candidates import MAX_SEARCH_LINES, RANSAC_SEED
from visionsub.vanishing.hypotheses import Hypotheses
from visionsub.vanishing.joint_fit import Fits, JointFitter
from visionsub.vanishing.lines import Lines
from visionsub.vanishing.priors import FIXED_STD, CameraPrior
from visionsub.vanishing.starts import StartGenerator

MAX_JOINT_FIT_LINES = 600  # the longest; more add time and no accuracy
BARREL_START_DISTORTIONS = (-0.4, -0.8, -1.2)  # a fit converges from within about 0.2
CENTERED_START_COUNT, SHIFTED_START_COUNT, BARREL_START_COUNT = 20, 6, 6
FINALIST_COUNT = 16

# The annealing schedules: the noise factor of each EM step.
COARSE_SCHEDULE, FINE_SCHEDULE = (4, 4, 2.5, 2.5), (1.4, 1.4, 1, 1, 1)
KNOWN_FOCAL_SCHEDULE, FREE_FOCAL_SCHEDULE = (3, 1.5, 1), (3, 2, 1, 1)  # of a Manhattan scene
KNOWN_FOCAL_AXIS_COUNT, FREE_FOCAL_AXIS_COUNT = 1, 3  # the strongest points, tried as its axes

# A fit is conclusive if it explains most of many lines, without much distortion.
MIN_CONCLUSIVE_INLIER_FRACTION = 0.75
MIN_CONCLUSIVE_MANHATTAN_FRACTION = 0.65  # with a known focal length and no oblique direction
MIN_CONCLUSIVE_AXIS_FRACTION = 0.1  # a weaker axis leaves a free focal length in doubt
MIN_CONCLUSIVE_LOG_EVIDENCE = 50.0
MIN_CONCLUSIVE_DISTORTION = -0.15

# Removing a real distortion keeps the inliers of the vertical; a curved facade loses a third.
MIN_BARREL_VERTICAL_RATIO = 0.75


def search_cameras(lines: Lines, prior: CameraPrior, allow_shift: bool) -> Fits | None:
    """Fit cameras to lines sorted by decreasing length; None if no two lines converge."""
    rng = np.random.default_rng(RANSAC_SEED)
    longest = lines.take_first(MAX_SEARCH_LINES)
    generator = StartGenerator(longest, prior, rng)
    if not len(generator.find_axes(1)):
        return None
    fitter = JointFitter(lines.take_first(MAX_JOINT_FIT_LINES))
    if (fits := _fit_manhattan_scene(generator, fitter)) is not None:
        return fits
    starts = [generator.propose_centered(CENTERED_START_COUNT)]
    if allow_shift:
        starts.append(generator.propose_shifted(SHIFTED_START_COUNT))
    fits = _fit_starts(starts, longest, fitter)
    if _is_conclusive(fits, MIN_CONCLUSIVE_INLIER_FRACTION):
        return fits
    starts = [
        StartGenerator(longest, prior.with_barrel_lens(), rng, k).propose_centered(
            BARREL_START_COUNT
        )
        for k in BARREL_START_DISTORTIONS
    ]
    barrel_fits = _fit_starts(starts, longest, fitter)
    return fits if _bends_verticals(barrel_fits, fits) else fits.concatenate(barrel_fits)


def _fit_manhattan_scene(generator: StartGenerator, fitter: JointFitter) -> Fits | None:
    """Fit only the best Manhattan frame; None unless it is conclusive."""
    if generator.prior.is_focal_known:
        start = generator.propose_manhattan(1, KNOWN_FOCAL_AXIS_COUNT)
        fits = fitter.evaluate(fitter.refine(start, KNOWN_FOCAL_SCHEDULE))
        return fits if _is_conclusive(fits, MIN_CONCLUSIVE_MANHATTAN_FRACTION) else None
    start = generator.propose_manhattan(1, FREE_FOCAL_AXIS_COUNT)
    fits = fitter.evaluate(fitter.refine(start, FREE_FOCAL_SCHEDULE))
    has_three_axes = fits.hypotheses.proportions[0, :3].min() > MIN_CONCLUSIVE_AXIS_FRACTION
    return fits if has_three_axes and _is_conclusive(fits, MIN_CONCLUSIVE_INLIER_FRACTION) else None


def _fit_starts(starts: Sequence[Hypotheses], longest: Lines, fitter: JointFitter) -> Fits:
    """Fit all starts coarsely to the longest lines, and the best of them to convergence."""
    coarse_fitter = JointFitter(longest)
    hypotheses = coarse_fitter.refine(Hypotheses.concatenate(starts), COARSE_SCHEDULE)
    hypotheses, scores = coarse_fitter.prune_oblique_directions(hypotheses)
    finalists = hypotheses.select_diverse(scores, FINALIST_COUNT)
    finalists = fitter.refine(finalists, FINE_SCHEDULE)
    # Only parallel verticals distinguish a shifted principal point from a pitch.
    is_identifiable = finalists.has_walls | (finalists.prior_stds[:, 1] <= FIXED_STD)
    return fitter.evaluate(finalists.take(is_identifiable))


def _bends_verticals(barrel_fits: Fits, ordinary_fits: Fits) -> bool:
    """Return whether the barrel lens straightens curved walls at the cost of straight verticals."""
    barrel, ordinary = (
        fits.hypotheses.proportions[fits.best_index, 0] for fits in (barrel_fits, ordinary_fits)
    )
    return bool(barrel < MIN_BARREL_VERTICAL_RATIO * ordinary)


def _is_conclusive(fits: Fits, min_inlier_fraction: float) -> bool:
    best = fits.best_index
    return bool(
        fits.log_evidences[best] > MIN_CONCLUSIVE_LOG_EVIDENCE
        and fits.hypotheses.proportions[best].sum() > min_inlier_fraction
        and fits.hypotheses.intrinsics[best, 2] > MIN_CONCLUSIVE_DISTORTION
    )
