"""The commands for satellite images."""

from pathlib import Path
from typing import Any, Literal

from cyclopts import App

import isotherm as iso
from isotherm.cli._app import Jobs, Output, Overwrite, Quiet, app, show, split

segment = App(name="segment", help="Map glaciers, floods or other ground in satellite images.")
app.command(segment)


@segment.command
def train(
    *images: str,
    output: Output,
    labels: Path | None = None,
    scenes: Path | None = None,
    field: str | None = None,
    warp: bool = False,
    model: Literal["small", "b0", "forest"] = "small",
    fusion: Literal["early", "middle", "late"] = "early",
    steps: int = 1500,
    modality_dropout: float = 0.5,
    test_share: float = 0.25,
    block: int | None = None,
    compare: bool = False,
    device: str = "auto",
    random_state: int = 0,
    n_jobs: Jobs = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Learn to label pixels, and score the model on blocks of ground that it has not seen.

    Parameters
    ----------
    images
        Each modality's name and GeoTIFFs, such as optical=B2.tif+B3.tif radar=S1.tif.
    output
        A new folder for model.isotherm, scores.csv, picture.png and summary.txt.
    labels
        A GeoTIFF of classes, negative where unknown, or a file of outlines.
    scenes
        For several scenes: a table with a column of files for each modality, and one for labels.
    field
        The field of the outlines that holds their class.
    warp
        Resample files that are not on the first one's grid.
    model
        The size of the network, or a forest of single pixels, which needs no PyTorch.
    fusion
        Where in the network the modalities meet.
    steps
        The number of training steps.
    modality_dropout
        The share of crops that lose some modalities, so that the model can do without them.
    test_share
        The share of blocks that is held out. With 0 the model learns from all labels.
    block
        The side of a block in pixels. By default 128, or less for a small scene.
    compare
        Also train and score a model on each modality alone.
    device
        cpu, cuda or auto.
    random_state
        The seed of the blocks and the training.
    """
    iso.io.check_output(output, overwrite)
    earth = iso.applications.earth
    if (bool(images), labels is not None) != (scenes is None,) * 2:
        raise ValueError("Give either images and --labels, or a table of --scenes.")
    rows: Any = earth.read_scene_table(scenes) if scenes else [_sources(images)]
    label_files = [labels] if labels else [row.pop("labels")[0] for row in rows]
    read = [earth.read_scene(rows[0], warp=warp)]
    size = read[0].grid.pixel_area() ** 0.5
    read += [earth.read_scene(row, warp=warp, pixel_size=size) for row in rows[1:]]
    truth, names = earth.read_classes(
        label_files, [own.grid for own in read], field=field, warp=warp
    )
    shared: Any = {"modality_dropout": modality_dropout, "random_state": random_state}
    segmenter = (
        earth.PixelForest(**shared)
        if model == "forest"
        else iso.neural.FusionSegmenter(fusion, size=model, max_iter=steps, device=device, **shared)
    )
    with iso.core.working(n_jobs, False if quiet else None):
        training = iso.pipeline.SceneTraining.of(
            segmenter, read, truth, names, test_share=test_share, block=block, compare=compare
        )
        paths = training.write(output, overwrite)
    if not quiet:
        show(training.summary(), paths)


@segment.command
def predict(
    model: Path,
    *images: str,
    output: Output,
    warp: bool = False,
    any_values: bool = False,
    n_jobs: Jobs = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Label each pixel of a scene of any size, from any of the model's modalities.

    Parameters
    ----------
    model
        The file that `isotherm segment train` wrote, or its folder.
    images
        Each modality's name and GeoTIFFs, such as optical=B2.tif+B3.tif radar=S1.tif.
    output
        A new folder for classes.tif, probabilities.tif, areas.csv and picture.png.
    warp
        Resample files onto the first one's grid, and to the size of the model's pixels.
    any_values
        Go on although the values are far from those of training.
    """
    iso.io.check_output(output, overwrite)
    mapper = _load(model)
    known = list(mapper.segmenter.bands_)
    sources = _sources(images, known[0] if len(known) == 1 else None)
    scene = iso.applications.earth.read_scene(sources, warp=warp, pixel_size=mapper.pixel_size)
    with iso.core.working(n_jobs, False if quiet else None):
        areas, paths = iso.pipeline.write_segmented(
            mapper, scene, output, overwrite, check_units=not any_values
        )
    if not quiet:
        show(areas.to_string(index=False, float_format="{:.4g}".format), paths)


@app.command
def lakes(
    inventory: Path,
    *images: Path,
    output: Output,
    name: str | None = None,
    green: str | None = None,
    nir: str | None = None,
    model: Path | None = None,
    months: tuple[str, ...] = (),
    fdr: float = 0.05,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Outline the lakes of an old inventory in a series of images, and find those that grow.

    Parameters
    ----------
    inventory
        The lakes' old outlines: a GeoPackage, shapefile or GeoJSON file.
    images
        For each date a GeoTIFF, or several joined by +. The date stands in its name.
    output
        A new folder for areas.csv, trends.csv, outlines.gpkg, picture.png and summary.txt.
    name
        The field that names the lakes. By default they are numbered.
    green
        The green band's name or number, if the files do not show it.
    nir
        The same for the near-infrared band.
    model
        A model from `isotherm segment train`, in place of the water index.
    months
        The season for trends, such as 9,10,11. By default each lake's best-covered four months.
    fdr
        The false discovery rate.
    """
    iso.io.check_output(output, overwrite)
    iso.core.check_number("fdr", fdr, 0, 1, exclusive=True)
    if odd := [own for own in split(months) if not (own.isdecimal() and 1 <= int(own) <= 12)]:
        raise ValueError(f"--months takes numbers from 1 to 12, not {odd[0]!r}.")
    earth = iso.applications.earth
    with iso.core.working(verbose=False if quiet else None):
        found = earth.measure_lakes(
            earth.read_outlines(inventory),
            images,
            green=green,
            nir=nir,
            name=name,
            model=_load(model) if model else None,
        )
    trends = earth.area_trends(found.areas, list(map(int, split(months))) or None)
    study = iso.pipeline.LakeStudy(found, trends, fdr)
    paths = study.write(output, overwrite)
    if not quiet:
        show(study.summary(), paths)


def _sources(images: tuple[str, ...], unnamed: str | None = "image") -> dict[str, list[Path]]:
    """Read NAME=FILE+FILE. Files without a name are one modality, if `unnamed` says which."""
    sources: dict[str, list[Path]] = {}
    for text in images:
        name, sign, files = ("", "", text) if Path(text).exists() else text.partition("=")
        if not sign and unnamed is None:
            raise ValueError(f"Say which modality {text} is, as in optical={text}.")
        own = sources.setdefault(name.lower() if sign else str(unnamed), [])
        own += iso.applications.earth.split_files(files if sign else text)
    return sources


def _load(path: Path) -> Any:
    mapper = iso.load(path / "model.isotherm" if path.is_dir() else path)
    if not isinstance(mapper, iso.applications.earth.Mapper):
        raise ValueError(f"{path} is not a model from `isotherm segment train`.")
    if hasattr(mapper.segmenter, "device"):  # it may have been trained on another machine's GPU
        mapper.segmenter.set_params(device="auto")
    return mapper
