"""The figure: a scatter plot of each embedding with thumbnails, above the residual variances."""

import io
import warnings
from typing import Any

import numpy as np
from matplotlib import colormaps, style
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.offsetbox import AnnotationBbox, OffsetImage

from visionsub.arrays import FloatArray, ImageArray, IntArray
from visionsub.drawing.primitives import PALETTE
from visionsub_apps.tasks.explore.embeddings import EmbeddingComparison, ScoredEmbedding
from visionsub_apps.tasks.explore.numerals import parse_number
from visionsub_apps.tasks.explore.samples import Labels, Samples

FIGURE_SIZE_INCHES, FIGURE_DPI = (16, 9), 110
THUMBNAIL_SIDE_PT = 27
MIN_THUMBNAIL_SPACING = 0.125  # as a fraction of the data range; prevents overlap
MAX_MARKER_COUNT = 10_000
MAX_LEGEND_ENTRIES, MAX_LEGEND_CHARACTERS = 20, 18
CLASS_COLORS = colormaps["tab20"](np.r_[0:20:2, 1:20:2])  # the ten dark colors first
OTHER_CLASS_COLOR = (0.0, 0.0, 0.0, 0.3)
LINE_COLORS = np.divide([PALETTE[0], PALETTE[2], PALETTE[6]], 255)


# A user's matplotlibrc could crop the figure or require LaTeX, and a label may contain "$".
@style.context(["default", {"text.parse_math": False}])
def draw_figure(samples: Samples, comparison: EmbeddingComparison) -> ImageArray:
    """Render the figure as an RGB image. A sample has the same color in all scatter plots."""
    figure = Figure(FIGURE_SIZE_INCHES, FIGURE_DPI)
    grid = figure.add_gridspec(2, 3, height_ratios=(2.2, 1), wspace=0.04, hspace=0.16)
    grid.update(left=0.045, right=0.87 if samples.labels else 0.985, bottom=0.065, top=0.955)
    indices = np.random.default_rng(0).permutation(len(samples.ids))[:MAX_MARKER_COUNT]
    color_values = comparison.embeddings["isomap"].coordinates[indices, 0]
    if samples.labels:
        color_values = _add_color_key(figure, samples.labels)[indices]
    marker_area = np.clip(12_000 / len(indices), 3, 30)
    for column, embedding in enumerate(comparison.embeddings.values()):
        axes = figure.add_subplot(grid[0, column], xticks=[], yticks=[], title=embedding.title)
        xy = embedding.coordinates[indices, :2]
        axes.scatter(xy[:, 0], xy[:, 1], c=color_values, s=marker_area, linewidths=0)
        axes.margins(0.07)
        if samples.has_images:
            selected = _select_separated_points(xy)
            _add_thumbnails(axes, xy[selected], samples.values[indices[selected]].astype(float))
    _plot_residual_variances(figure.add_subplot(grid[1, :]), list(comparison.embeddings.values()))
    return _render_figure(figure)


def _add_color_key(figure: Figure, labels: Labels) -> FloatArray:
    """Draw a legend, or a color bar for many numeric labels; return each sample's RGBA color."""
    names, inverse, counts = np.unique(labels.values, return_inverse=True, return_counts=True)
    numbers = [parse_number(name.replace(",", "."), ".") for name in names]
    title = labels.name[:MAX_LEGEND_CHARACTERS]
    if len(names) > MAX_LEGEND_ENTRIES and None not in numbers:
        scale = ScalarMappable()
        colors = scale.to_rgba(np.ma.masked_invalid(np.array(numbers, float)))
        figure.colorbar(scale, figure.add_axes((0.89, 0.4, 0.015, 0.555)), label=title)
        return np.asarray(colors)[inverse]
    shown = np.sort(np.argsort(-counts, kind="stable")[:MAX_LEGEND_ENTRIES])
    if None not in numbers:
        shown = shown[np.argsort(np.array(numbers, float)[shown])]
    colors = np.tile(OTHER_CLASS_COLOR, (len(names), 1))
    colors[shown] = CLASS_COLORS[: len(shown)]
    entries: list[tuple[str, Any]] = [(names[index] or "(empty)", colors[index]) for index in shown]
    if len(names) > len(shown):
        entries.append((f"{len(names) - len(shown):,} others", OTHER_CLASS_COLOR))
    markers = [Line2D([], [], color=color, marker="o", linestyle="") for _, color in entries]
    texts = [text[:MAX_LEGEND_CHARACTERS] for text, _ in entries]
    figure.legend(markers, texts, title=title, loc="upper left", bbox_to_anchor=(0.872, 0.963))
    return np.asarray(colors[inverse])


def _select_separated_points(xy: FloatArray) -> IntArray:
    """Greedily select points that are at least `MIN_THUMBNAIL_SPACING` apart."""
    spacing = MIN_THUMBNAIL_SPACING * np.ptp(xy, axis=0)
    is_available = np.ones(len(xy), bool)
    selected = []
    while is_available.any():
        selected.append(int(is_available.argmax()))
        is_available &= (np.abs(xy - xy[selected[-1]]) > spacing).any(axis=1)
    return np.array(selected)


def _add_thumbnails(axes: Axes, xy: FloatArray, images: FloatArray) -> None:
    images = images[..., :3] if images.ndim == 4 else images
    images = (images - images.min()) / (np.ptp(images) or 1)
    zoom = THUMBNAIL_SIDE_PT / max(images.shape[1:3])
    for (x, y), image in zip(xy, images, strict=True):
        thumbnail = OffsetImage(image, zoom=zoom, cmap="gray", clim=(0, 1))
        axes.add_artist(AnnotationBbox(thumbnail, (x, y), frameon=False))


def _plot_residual_variances(axes: Axes, embeddings: list[ScoredEmbedding]) -> None:
    dimensions = np.arange(len(embeddings[0].residual_variances)) + 1
    for embedding, color, marker in zip(embeddings, LINE_COLORS, "s^o", strict=True):
        label = f"{embedding.title} ({embedding.distance_type} distances)"
        axes.plot(dimensions, embedding.residual_variances, color=color, marker=marker, label=label)
    axes.set(xlabel="Dimensions", ylabel="Residual variance", xticks=dimensions, ylim=(0, None))
    axes.set_title("The data is nonlinear if Isomap's curve flattens before PCA's")
    axes.grid(alpha=0.3)
    axes.legend()


def _render_figure(figure: Figure) -> ImageArray:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box
        figure.savefig(buffer, format="rgba", dpi=FIGURE_DPI)
    width, height = figure.canvas.get_width_height()
    return np.frombuffer(buffer.getvalue(), np.uint8).reshape(height, width, 4)[..., :3]
