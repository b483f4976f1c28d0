"""The brain, its ventricles and the level of its white matter, with or without tissue maps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from isotherm.applications.brain._scan import Scan
from isotherm.core import check_memory, imap

NEAR = 3.0  # mm: the rim of the ventricles, and of the region that is searched
_CORTEX = 5.0  # mm from fluid, past which there is little cortex
_FLUID = 0.6  # of white matter's level, below which a voxel is mostly fluid
_DUST = 0.05  # of the brain's brightness, which the ringing of a spline stays under
_LARGEST_BRAIN = 2500  # mL
_MARGIN = 2  # voxels around the brain, so that every patch fits


@dataclass(frozen=True, eq=False, repr=False)
class Anatomy:
    """What `find_anatomy` makes of a scan. Its volumes are cropped to the brain.

    `image` is the FLAIR, with fluid at 0 and white matter's `level` at 1.
    Lesions are sought in `region`, among the
    `candidates` that are bright enough. The distances are in mm, and `volume` is in mL.
    """

    scan: Scan
    box: tuple[slice, ...]
    image: np.ndarray
    level: float
    volume: float
    fluid: np.ndarray
    white: np.ndarray
    region: np.ndarray
    candidates: np.ndarray
    depth: np.ndarray
    to_ventricles: np.ndarray
    to_sulci: np.ndarray
    to_edge: np.ndarray

    def near_ventricles(self, zone: float) -> np.ndarray:
        """What may lie within that many mm, given that a thick slice reaches to its neighbours."""
        widths = np.where(np.array(self.scan.spacing) > zone, 3, 1)
        return ndimage.maximum_filter(self.to_ventricles <= zone, widths)

    def crop(self, volume: Any) -> np.ndarray:
        """A volume of the scan's, cut to this box."""
        return _crop(volume, self.box)

    def restore(self, cropped: np.ndarray) -> np.ndarray:
        """Invert `crop`, with zeros outside the box."""
        whole = np.zeros(self.scan.flair.shape, cropped.dtype)
        whole[self.box] = cropped[(slice(_MARGIN, -_MARGIN),) * 3]
        return whole


def find_anatomy(scan: Scan) -> Anatomy:
    """Find what lesions are measured against, from the FLAIR and any maps that come with it."""
    box, brain = _find_brain(scan)
    check_memory(80.0 * brain.size, f"Reading the anatomy of {scan.name}", "Resample it to 1 mm.")
    spacing, image = np.array(scan.spacing, float), _crop(scan.flair, box) * brain
    # The hull bridges sulci that the extraction cut away.
    widths = 2 * np.rint(5 / spacing).astype(int) + 1
    hull = _filled(brain | (ndimage.uniform_filter(brain, widths, np.float32, "constant") > 0.5))
    smooth, typical = blur(image, 0.7, spacing), np.median(image[brain])
    if np.mean(image[brain] < 0) > 0.2 or typical <= 0:
        raise ValueError(
            f"Much of {scan.name} is negative, as after standardising. Give the FLAIR with its "
            "own zero."
        )
    depth = distance_to(~hull, spacing)
    _check_extracted(scan, smooth, depth, typical)
    # Fluid is the zero, since scanners and preprocessing add offsets that would dilute contrast.
    floor = np.quantile(image[depth > depth.max() / 3], 0.002).clip(0)
    if floor > _FLUID * typical:
        raise ValueError(
            f"No ventricles were found in {scan.name}, since nothing in it is dark. Check that it "
            "is a FLAIR."
        )
    image = (image - floor) * brain
    smooth, typical = blur(image, 0.7, spacing), typical - floor
    if scan.tissues is None:
        white = distance_to(smooth < _FLUID * typical, spacing) > _CORTEX
    else:
        white = brain & (_crop(scan.tissues[1], box) > 0.5)
    level = _bulk(image[white])[0] if white.any() else 0.0
    if level < _FLUID * typical:
        raise ValueError(
            f"No white matter was found in {scan.name}. Check that its voxel sizes are in mm, and "
            "that any tissue maps come as grey matter, white matter and fluid."
        )
    fluid = hull & (smooth < _FLUID * level)
    if scan.tissues is not None:
        _check_tissues(scan, box, image)
        # On T1, a lesion can pass for fluid. On FLAIR it cannot.
        fluid = hull & (_crop(scan.tissues[2], box) > 0.5) & (smooth < level)
    if scan.ventricles is None:
        ventricles = _find_ventricles(fluid, depth, spacing)
    else:
        ventricles = _crop(scan.ventricles, box) > 0.5
    if not ventricles.any():
        raise ValueError(
            f"No ventricles were found in {scan.name}. Check that it is a FLAIR, on which fluid "
            "is dark, or give a mask of them."
        )
    to_ventricles = distance_to(ventricles, spacing)
    to_sulci = distance_to(~hull | (fluid & (to_ventricles > NEAR)), spacing)
    region, to_edge, volume = brain, to_sulci, float(np.count_nonzero(brain | ventricles))
    if scan.tissues is not None:
        # Lesions pass for grey matter, and leave holes in the white. Large ones reach the cortex,
        # and so are no holes: hence all that is too deep for cortex.
        region = brain & _filled(white | (to_ventricles <= NEAR) | (to_sulci > _CORTEX))
        to_edge = distance_to(~region, spacing)
        volume = sum(float(np.nansum(own, dtype=float)) for own in scan.tissues)
    smooth = blur(image, 1, spacing)
    center, spread = _bulk(smooth[white])
    return Anatomy(
        scan=scan,
        box=box,
        image=image / np.float32(level),
        level=level + float(floor),
        volume=float(volume * spacing.prod() / 1000),
        fluid=fluid | ~hull,
        white=white,
        region=region,
        candidates=region & (smooth > center + 1.5 * spread),
        depth=depth,
        to_ventricles=to_ventricles,
        to_sulci=to_sulci,
        to_edge=to_edge,
    )


def blur(volume: np.ndarray, sigma: float, spacing: Any) -> np.ndarray:
    """A Gaussian filter of that many mm."""
    return ndimage.gaussian_filter(volume, sigma / np.array(spacing), output=np.float32, truncate=3)


def distance_to(mask: np.ndarray, spacing: Any) -> np.ndarray:
    """Each voxel's distance to the mask in mm, without SciPy's float64 temporaries."""
    if not mask.any():
        return np.full(mask.shape, np.inf, np.float32)
    nearest = ndimage.distance_transform_edt(~mask, spacing, False, True)
    squares = np.zeros(mask.shape, np.float32)
    places: Any = np.indices(mask.shape, sparse=True)
    for there, here, side in zip(nearest, places, spacing, strict=True):
        there -= here
        squares += np.square(np.multiply(there, side, dtype=np.float32))
    return np.sqrt(squares, out=squares)


def _crop(volume: Any, box: tuple[slice, ...]) -> np.ndarray:
    inside = np.ascontiguousarray(np.asarray(volume)[box], np.float32)
    return np.nan_to_num(np.pad(inside, _MARGIN), copy=False, posinf=0, neginf=0)


def _filled(mask: np.ndarray) -> np.ndarray:
    """A cropped mask with its holes filled. One labelling is quicker than repeated dilation."""
    gaps = ndimage.label(~mask)[0]
    return gaps != gaps[0, 0, 0]


def _find_brain(scan: Scan) -> tuple[tuple[slice, ...], np.ndarray]:
    if scan.brain is not None:
        brain = np.asarray(scan.brain) > 0.5
    elif scan.tissues is not None:
        brain = np.nansum(scan.tissues, axis=0) > 0.5
    else:  # resampling leaves dust around a brain
        sizes = np.abs(np.nan_to_num(scan.flair, posinf=0, neginf=0), dtype=np.float32)
        brain = sizes > _DUST * np.median(sizes[sizes >= sizes.mean()])
    if not brain.any():
        raise ValueError(f"{scan.name} is empty, or its mask or tissue maps are.")
    size = np.count_nonzero(brain) * np.prod(scan.spacing) / 1000
    if size > _LARGEST_BRAIN or brain.mean() > 0.95:
        raise ValueError(
            f"The brain would fill {brain.mean():.0%} of {scan.name}, or {size:,.0f} mL. Set all "
            "outside the brain to zero, or give a mask of it."
        )
    box = ndimage.find_objects(brain.view(np.uint8))[0]
    return box, _filled(np.pad(brain[box], _MARGIN))


def _check_extracted(scan: Scan, smooth: np.ndarray, depth: np.ndarray, typical: float) -> None:
    """Beneath a bright scalp lies a dark shell of skull, and a brain has no such layer."""
    layers = (depth / 2).astype(np.uint8).ravel()
    dark = np.bincount(layers, smooth.ravel() < _FLUID * typical) / np.bincount(layers).clip(1)
    if (dark[3 : len(dark) // 2] > 0.6).any():
        raise ValueError(
            f"{scan.name} seems to have its scalp and skull. Set all outside the brain to zero, or "
            "give a mask of it."
        )


def _bulk(values: np.ndarray) -> tuple[float, float]:
    """The median and robust s.d., clipped again and again so that lesions move neither."""
    kept = values
    for _ in range(5):
        center = np.median(kept)
        spread = 1.4826 * np.median(np.abs(kept - center))
        kept = values[np.abs(values - center) <= 2.5 * spread]
    return float(center), float(spread)


def _check_tissues(scan: Scan, box: tuple[slice, ...], image: np.ndarray) -> None:
    """Programs differ in the order of their maps, and a wrong one would go unnoticed."""
    assert scan.tissues is not None
    masks = [_crop(own, box) > 0.5 for own in scan.tissues]
    if all(own.any() for own in masks):
        grey, white, fluid = (np.median(image[own]) for own in masks)
        to_outside = distance_to(~_filled(np.any(masks, axis=0)), scan.spacing)
        if fluid < min(grey, white) and to_outside[masks[0]].mean() < to_outside[masks[1]].mean():
            return
    raise ValueError(
        f"The tissue maps do not fit {scan.name}. They must be grey matter, white matter and "
        "fluid, in that order, and fluid must be dark, as on FLAIR."
    )


def _find_ventricles(fluid: np.ndarray, depth: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The large, deep bodies of fluid that erosion cuts off from the surface."""
    depth, thickness = depth / depth.max(), distance_to(~fluid, spacing)

    def sealed(radius: float) -> np.ndarray:
        bodies = ndimage.label(cores := thickness > radius)[0]
        own, depths = bodies[cores], depth[cores]
        is_deep = np.bincount(own, depths - 0.5, 1) > 0
        is_deep[own[depths < 0.15]] = False
        return _grown(is_deep[bodies], fluid, radius, spacing)

    found = np.any(list(imap(sealed, (0, 1, 1.5, 2, 3, 4))), axis=0)
    bodies = ndimage.label(found)[0]
    sizes = np.bincount(bodies[found], minlength=1)
    return (sizes > 0.2 * sizes.max())[bodies]


def _grown(cores: np.ndarray, room: np.ndarray, radius: float, spacing: np.ndarray) -> np.ndarray:
    """Undo an erosion."""
    widths = 2 * np.rint(radius / spacing).astype(int) + 1
    return room & ndimage.maximum_filter(cores, widths)
