"""The design that a sample sheet implies."""

from dataclasses import replace

from anndata import AnnData

from isotherm._annotated import column
from isotherm._settings import Settings
from isotherm.inference import contrasts

_CONDITIONS = ("condition", "treatment", "group", "genotype")


def design_from_sheet(adata: AnnData, settings: Settings) -> Settings:
    """Fill in the condition and the sample, for cells that `read` joined to a sample sheet.

    The condition is the column of that name, or else the only one called treatment, group or
    genotype. The replicates are the samples, or the inputs if a sample spans conditions.
    """
    if settings.condition is None:
        found = {
            name.lower(): name
            for name in map(str, adata.obs)
            if name.lower() in _CONDITIONS
            and column(adata, name).nunique() > 1
            and _replicates(adata, name)
        }
        only = next(iter(found.values())) if len(found) == 1 else None
        settings = replace(settings, condition=found.get("condition", only))
    if settings.condition is None or settings.sample is not None:
        return settings
    condition, sample = column(adata, settings.condition), _replicates(adata, settings.condition)
    if sample is None or condition.isna().any():
        return settings
    is_trend = contrasts(condition, settings.control) == [None]
    fewest = column(adata, sample).groupby(condition, observed=True).nunique().min()
    wants_test = settings.pair or settings.covariates or settings.fdr != Settings.fdr
    return replace(settings, sample=sample) if is_trend or fewest > 1 or wants_test else settings


def _replicates(adata: AnnData, condition: str) -> str | None:
    """The column whose levels have one condition each."""
    for name in ("sample", "input"):
        if name in adata.obs:
            levels = column(adata, condition).groupby(column(adata, name), observed=True).nunique()
            if levels.max() == 1:
                return name
    return None
