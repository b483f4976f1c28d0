"""The analysis of active regions, and its files."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import silhouette_score

from isotherm import pl
from isotherm.applications import solar
from isotherm.core import check_choice, check_integer, examples, progress
from isotherm.io import write_csv
from isotherm.pipeline._files import write_figure, write_files, write_summary

_FEWEST_PATCHES, _FEWEST_CLUSTERED, _NEAR_THE_LINE = 90, 4, 10
_TABLES = ("classes", "regions", "distances", "dictionaries")


@dataclass(frozen=True, eq=False)
class SunspotStudy:
    """Each region's `maps`, and the `tables` of classes, regions, distances and dictionaries."""

    files: Mapping[str, solar.RegionFile]
    maps: dict[str, dict[str, np.ndarray]]
    tables: dict[str, pd.DataFrame]

    @classmethod
    def of(
        cls,
        files: Mapping[str, solar.RegionFile],
        *,
        size: int = 3,
        n_components: int = 3,
        method: str = "svd",
        distance: str = "grassmann",
        n_clusters: int | None = None,
        neutral_line: bool = False,
        maps: bool = True,
        random_state: int = 0,
    ) -> SunspotStudy:
        """Describe each region, and compare and cluster them by their active pixels' patches."""
        check_choice("distance", distance, ["grassmann", "hellinger"])
        check_integer("n_clusters", n_clusters, also=[None])
        regions = {name: own.region for name, own in files.items()}
        is_svd = method == "svd"
        images = [own.image("signed" if is_svd else "split") for own in regions.values()]
        active = {}
        for (name, own), image in zip(
            regions.items(), solar.standardize(images, center=is_svd), strict=True
        ):
            where = (
                own.neutral_line(_NEAR_THE_LINE) & (own.classes >= 0)
                if neutral_line
                else own.classes > 0
            )
            active[name] = solar.patches(image, size, where).values
        table = pd.DataFrame({"patches": {name: len(own) for name, own in active.items()}})
        active = {name: own for name, own in active.items() if len(own) >= _FEWEST_PATCHES}
        found = {name: solar.dictionary(own, n_components, method) for name, own in active.items()}
        table["gap"] = pd.Series({name: own.gap for name, own in found.items()}, dtype=float)
        tables = {"dictionaries": _atoms(found, size)} if found else {}
        if len(active) > 1:
            tables["distances"] = (
                solar.grassmann_distances({name: own.atoms for name, own in found.items()})
                if distance == "grassmann"
                else solar.hellinger_distances(
                    active, n_components, method, random_state=random_state
                )
            ).rename_axis("region")
        if n_clusters or len(active) >= _FEWEST_CLUSTERED:
            distances = tables.get("distances", pd.DataFrame(index=list(active)))
            clusters = solar.cluster_regions(distances, n_clusters, random_state=random_state)
            table["cluster"] = clusters.astype("Int64")
        tables["regions"] = table.rename_axis("region")
        drawn, rows = {}, {}
        if maps:
            for name, own in progress(regions.items(), "Regions"):
                drawn[name], rows[name] = _describe(own, size, random_state)
            tables["classes"] = pd.concat(rows, names=["region"])
        return cls(files, drawn, tables)

    def summary(self) -> str:
        """The result in words."""
        regions, lines = self.tables["regions"], [f"Regions: {len(self.files):,}."]
        if "classes" in self.tables:
            shown = self.tables["classes"][
                ["patches", "local", "neighbour", "linear", "correlation_1"]
            ]
            lines.append("Dimensions, and the continuum's correlation with the field, as medians:")
            table = shown.groupby("class", sort=False).median().astype({"patches": int})
            lines.append(table.to_string(float_format="{:.2f}".format))
        if len(small := regions.index[regions["patches"] < _FEWEST_PATCHES]):
            lines.append(
                f"Too small to compare, with under {_FEWEST_PATCHES} patches: {examples(small)}."
            )
        if "cluster" in regions and (clusters := regions["cluster"].dropna()).nunique() > 1:
            sizes = ", ".join(map(str, clusters.value_counts()))
            score = silhouette_score(
                self.tables["distances"], clusters.astype(int), metric="precomputed"
            )
            lines.append(f"Clusters of {sizes} regions, with a silhouette of {score:.2f}.")
            lines += ["Under 0.25, they are cuts through a continuum."] * bool(score < 0.25)
        return "\n".join(lines)

    def region_figure(self, name: str) -> Figure:
        """One region's two images, its dimensions, and the first canonical variate."""
        region, maps = self.files[name].region, self.maps[name]
        shape = float(np.clip(np.divide(*region.classes.shape), 0.3, 1.2))
        figure = Figure((13, 1 + 11 * shape), layout="constrained")
        axes, reach = (
            figure.subplots(2, 2).ravel(),
            np.nanquantile(np.abs(region.magnetogram), 0.998),
        )
        pl.solar_map(region.continuum, cmap="gray", ax=axes[0]).set_title(
            "Continuum, over the quiet Sun's"
        )
        field: Any = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach, "label": "gauss"}
        pl.solar_map(region.magnetogram, ax=axes[1], **field).set_title("Magnetogram")
        pl.solar_map(maps["dimension"], region, ax=axes[2]).set_title(
            "Local dimension, with spots outlined"
        )
        title = "The field's first canonical variate, in active pixels"
        pl.solar_map(maps["field_variate"], cmap="magma", ax=axes[3]).set_title(title)
        figure.suptitle(name, parse_math=False)
        return figure

    def figure(self) -> Figure:
        """The regions by their distances."""
        figure, distances = Figure((7, 5.5), layout="constrained"), self.tables["distances"]
        clusters = self.tables["regions"].loc[distances.index].get("cluster")
        pl.region_clusters(distances, clusters, ax=figure.add_subplot())
        return figure

    def write(self, folder: Path, overwrite: bool) -> list[Path]:
        """Write the tables, each region's maps and picture, and the summary."""
        writers: dict[str, Any] = {
            f"{name}.csv": partial(write_csv, own.reset_index(allow_duplicates=True))
            for name, own in self.tables.items()
        }
        for name, maps in self.maps.items():
            writers[f"{name}.maps.fits"] = partial(self.files[name].write, maps)
            writers[f"{name}.maps.png"] = partial(write_figure, partial(self.region_figure, name))
        if "distances" in self.tables:
            writers["clusters.png"] = partial(write_figure, self.figure)
        writers["summary.txt"] = partial(write_summary, self.summary())
        earlier = [own.name for kind in ("fits", "png") for own in folder.glob(f"*.maps.{kind}")]
        owned = ["clusters.png", *(f"{name}.csv" for name in _TABLES), *earlier]
        return write_files(writers, folder, overwrite, owned=owned)


def _describe(
    region: solar.Region, size: int, seed: int
) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    image = region.image()
    dimensions = solar.dimension_map(image, size, random_state=seed)
    table = solar.class_dimensions(image, region.classes, size, random_state=seed)
    by_class = pd.Series(dimensions.ravel()).groupby(region.classes.ravel())
    table["local"], table["local_sd"] = by_class.mean(), by_class.std()
    # Spots are dark by the field's strength, so opposite signs would cancel.
    strength, enough = region.image("strength"), table.index[table["linear"].notna()]
    links = {code: solar.channel_links(strength, size, region.classes == code) for code in enough}
    titles = [f"correlation_{k + 1}" for k in range(size**2)]
    rows = pd.DataFrame([own.correlations for own in links.values()], enough, titles, float)
    variates = np.full((2, *dimensions.shape), np.nan, np.float32)
    if (enough > 0).any():
        variates = solar.channel_links(strength, size, region.classes > 0).variates
    maps = {"dimension": dimensions, "classes": region.classes}
    maps |= {"continuum_variate": variates[0], "field_variate": variates[1]}
    return maps, table.join(rows).rename(index=region.class_names)


def _atoms(found: dict[str, solar.Dictionary], size: int) -> pd.DataFrame:
    table = pd.concat({name: pd.DataFrame(own.atoms.T) for name, own in found.items()})
    channels = (
        ["continuum", "field"]
        if table.shape[1] == 2 * size**2
        else ["continuum", "positive", "negative"]
    )
    table.columns = [f"{own}_{i}_{j}" for own in channels for i, j in np.ndindex(size, size)]
    return table.rename_axis(["region", "atom"])
