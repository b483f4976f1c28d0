"""Very many points, drawn straight into pixels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from mpl_toolkits.mplot3d import proj3d
from scipy import ndimage


class Pixels(Artist):
    """Discs of one size, of which later ones hide earlier ones; in 3-D, nearer ones hide the rest.

    The image is made anew at each drawing, so it is sharp at any zoom and resolution. Only the
    points that stay visible are coloured, by `colors(positions)`, which gives RGBA.
    """

    zorder = 1

    def __init__(
        self, points: np.ndarray, colors: Callable[[np.ndarray], np.ndarray], area: float
    ) -> None:
        super().__init__()
        self._points, self._colors, self._area = points, colors, area
        self.set_in_layout(False)

    def draw(self, renderer: RendererBase) -> None:
        """Find the uppermost point of each pixel, and hand the renderer that image."""
        if not self.get_visible():
            return
        axes: Any = self.axes
        zoom, box = renderer.get_image_magnification(), axes.bbox
        points, order = self._points, None
        if points.shape[1] == 3:
            *plane, depth = proj3d.proj_transform(*points.T, axes.M)
            order = np.argsort(-depth)
            points = np.column_stack(plane)[order]
        # One pixel of margin takes all that lies outside.
        size = np.ceil(box.size * zoom).astype(int) + 2
        x, y = (
            np.fmax(np.fmin((along - start) * zoom + 1, length - 1), 0).astype(np.int32)
            for along, start, length in zip(
                axes.transData.transform(points).T, box.min, size, strict=True
            )
        )
        top = np.full(size[::-1], -1, np.int32)
        top.ravel()[y * np.int32(size[0]) + x] = np.arange(len(x), dtype=np.int32)
        top = top[1:-1, 1:-1]
        radius = np.sqrt(self._area) / 2 * axes.figure.dpi / 72 * zoom
        if radius >= 1:
            steps = np.arange(-int(radius), int(radius) + 1)
            disc = np.hypot(steps, steps[:, None]) <= radius
            top = ndimage.maximum_filter(top, footprint=disc, mode="constant", cval=-1)
        shown = top[top >= 0] if order is None else order[top[top >= 0]]
        image, alpha = np.zeros((*top.shape, 4), np.uint8), self.get_alpha()
        scale = np.array([255, 255, 255, 255 * (1 if alpha is None else alpha)])
        image[top >= 0] = np.rint(self._colors(shown) * scale)
        context = renderer.new_gc()
        context.set_clip_rectangle(box)
        renderer.draw_image(context, round(box.x0), round(box.y0), image)
        context.restore()
