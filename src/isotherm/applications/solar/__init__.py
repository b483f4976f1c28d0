"""Sunspots and active regions, by the geometry of their patches. Files need the `solar` extra."""

from isotherm.applications.solar._dictionaries import (
    Dictionary,
    dictionary,
    grassmann_distances,
    hellinger_distances,
)
from isotherm.applications.solar._evidence import cluster_regions, co_association
from isotherm.applications.solar._files import RegionFile, read_regions
from isotherm.applications.solar._geometry import (
    ChannelLinks,
    channel_links,
    class_dimensions,
    dimension_map,
)
from isotherm.applications.solar._patches import Patches, patches, standardize
from isotherm.applications.solar._regions import Region

__all__ = [
    "ChannelLinks",
    "Dictionary",
    "Patches",
    "Region",
    "RegionFile",
    "channel_links",
    "class_dimensions",
    "cluster_regions",
    "co_association",
    "dictionary",
    "dimension_map",
    "grassmann_distances",
    "hellinger_distances",
    "patches",
    "read_regions",
    "standardize",
]
