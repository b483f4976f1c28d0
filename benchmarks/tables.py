"""Running a benchmark's cases, each of which prints rows of one Markdown table."""

import warnings
from pathlib import Path

import numpy as np


def row(case, ours, peer="", theirs=""):
    print(f"| {case} | {ours} | {peer} | {theirs} |", flush=True)


def listed(values, digits=2):
    return "; ".join(f"{value:.{digits}f}" for value in np.atleast_1d(values))


def run_cases(parser, simulated, published):
    """Call each chosen case with the options. The published ones need --data."""
    parser.add_argument("only", nargs="*", help="the cases to run, by default all")
    parser.add_argument("--data", type=Path, help="a folder with the published data sets")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Case | isotherm | Peer | Its figure |\n| --- | --- | --- | --- |")
    for case in [*simulated, *(published if options.data else [])]:
        if case.__name__ in (options.only or [case.__name__]):
            case(options)
