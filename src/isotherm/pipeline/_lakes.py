"""Lakes' areas and trends, and their files."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from isotherm import pl
from isotherm.applications import earth
from isotherm.core import examples
from isotherm.io import write_csv
from isotherm.pipeline._files import write_figure, write_files, write_summary


@dataclass(frozen=True, eq=False)
class LakeStudy:
    """Measured `lakes`, their `trends`, and the false discovery rate at which those are called."""

    lakes: earth.Lakes
    trends: pd.DataFrame
    fdr: float

    def summary(self) -> str:
        """The result in words."""
        areas, trends = self.lakes.areas, self.trends
        counts = ", ".join(f"{n:,} {own}" for own, n in areas["status"].value_counts().items())
        lines = [f"Lakes: {len(trends):,}. Dates: {areas['date'].nunique():,}. Views: {counts}."]
        if self.lakes.n_unseen:
            lines.append(f"Another {self.lakes.n_unseen:,} lie on none of the images.")
        called = trends.loc[trends["qvalue"] <= self.fdr, "growth"]
        lines.append(
            f"Of {trends['pvalue'].count():,} with three years or more in one season, "
            f"{(called > 0).sum():,} grow and {(called < 0).sum():,} shrink, at a false discovery "
            f"rate of {self.fdr:g}."
        )
        last = areas[areas["status"].isin(["clear", "no water"])].groupby("lake")["status"].last()
        if len(dry := last.index[last == "no water"]):
            lines.append(f"No water was found at the last view of {examples(dry)}.")
        return "\n".join(lines)

    def figure(self) -> Figure:
        """One lake's outlines, the areas of those that change most, and all the trends."""
        figure = Figure((17, 4.6), layout="constrained")
        left, middle, right = figure.subplots(1, 3)
        change = self.trends.assign(change=self.trends["growth"].abs() * self.trends["last_km2"])
        ranked = (
            change[change["years"] > 0].sort_values(["change", "last_km2"], ascending=False).index
        )
        pl.lake_areas(self.lakes.areas, ranked[:8], ax=middle).set_title("The largest lakes")
        if self.trends["growth"].count():
            middle.set_title("Lakes that change most")
            pl.lake_trends(self.trends, fdr=self.fdr, ax=right).set_title("All lakes")
        else:
            right.remove()
        if len(ranked):
            pl.lake_outlines(self.lakes.outlines, ranked[0], ax=left)
        else:
            left.remove()
        return figure

    def write(self, folder: Path, overwrite: bool) -> list[Path]:
        """Write the tables, the outlines, the picture and the summary."""
        areas = self.lakes.areas.assign(date=self.lakes.areas["date"].dt.date)
        writers: dict[str, Any] = {
            "areas.csv": partial(write_csv, areas),
            "trends.csv": partial(write_csv, self.trends.reset_index()),
            "outlines.gpkg": self.lakes.outlines.write,
            "picture.png": partial(write_figure, self.figure),
            "summary.txt": partial(write_summary, self.summary()),
        }
        return write_files(writers, folder, overwrite)
