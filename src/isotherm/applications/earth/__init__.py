"""Glaciers, floods and lakes in satellite images. Files need the `earth` extra."""

from isotherm.applications.earth._dates import date_of
from isotherm.applications.earth._forest import PixelForest
from isotherm.applications.earth._grid import Grid
from isotherm.applications.earth._lakes import Lakes, measure_lakes
from isotherm.applications.earth._mapper import Mapper, match, preview_step
from isotherm.applications.earth._outlines import Outlines, read_outlines
from isotherm.applications.earth._rasters import Raster, create_raster
from isotherm.applications.earth._scenes import (
    Scene,
    read_classes,
    read_scene,
    read_scene_table,
    split_files,
)
from isotherm.applications.earth._scores import held_out_blocks, modality_table, scores, without
from isotherm.applications.earth._trends import area_trends, yearly_areas
from isotherm.applications.earth._water import Shore, outline_lake

__all__ = [
    "Grid",
    "Lakes",
    "Mapper",
    "Outlines",
    "PixelForest",
    "Raster",
    "Scene",
    "Shore",
    "area_trends",
    "create_raster",
    "date_of",
    "held_out_blocks",
    "match",
    "measure_lakes",
    "modality_table",
    "outline_lake",
    "preview_step",
    "read_classes",
    "read_outlines",
    "read_scene",
    "read_scene_table",
    "scores",
    "split_files",
    "without",
    "yearly_areas",
]
