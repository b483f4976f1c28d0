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
    genotype. The samples are the replicates, if each has one condition and there are enough.
    """
    samples = column(adata, "sample")
    if settings.condition is None:
        found = {
            name.lower(): name
            for name in adata.obs
            if name.lower() in _CONDITIONS
            and column(adata, name).nunique() > 1
            and column(adata, name).groupby(samples, observed=True).nunique().max() == 1
        }
        only = next(iter(found.values())) if len(found) == 1 else None
        settings = replace(settings, condition=found.get("condition", only))
    if settings.condition is None or settings.sample is not None:
        return settings
    condition = column(adata, settings.condition)
    if condition.isna().any() or condition.groupby(samples, observed=True).nunique().max() > 1:
        return settings
    is_trend = contrasts(condition, settings.control) == [None]
    fewest = samples.groupby(condition, observed=True).nunique().min()
    wants_test = settings.pair or settings.covariates or settings.fdr != Settings.fdr
    return replace(settings, sample="sample") if is_trend or fewest > 1 or wants_test else settings
