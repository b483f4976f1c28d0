"""What people call things in their tables. Each pattern is matched whole, in any letter case."""

import re

_GAP = "[_. ]?"


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


KEY = _words(
    rf"(cell|barcode|gene|feature|symbol|sample|library|file|path|input|name|id|index)s?"
    rf"({_GAP}(id|name|symbol|barcode|index))?|id_ref|x|\.\.\.1|unnamed: 0|"
)
"""A column that names the rows."""
CORNER = _words(rf"({KEY.pattern})|\w+[_. ]({KEY.pattern})")
"""The same for the first column, where `Hugo_Symbol` or `OTU ID` cannot be a gene."""
CELL_CORNER = _words(r".*(cell|barcode).*")
GENE_CORNER = _words(r".*(gene|symbol|feature|entrez).*")

ONLY_OF_CELLS = _words(
    rf"cell{_GAP}(type|line)|seurat_clusters|orig\.ident|n(count|feature)_\w+"
    rf"|(n|num|number_of){_GAP}genes(_\w+)?"
)
"""A label that no gene has."""
OF_CELLS = _words(
    rf"{ONLY_OF_CELLS.pattern}|((sub)?cluster|leiden|louvain|batch|sample|condition|treatment|donor"
    rf"|patient|subject|mouse|animal|replicate|age|time({_GAP}point)?)s?({_GAP}(id|label))?"
    rf"|(n|num|number_of|total|pct|percent){_GAP}(cell|count|feature|umi|mt|mito)s?([_.]\w+)?"
)
ONLY_OF_GENES = _words(rf"chr|chrom|chromosome|strand|(gene{_GAP})?(biotype|symbol)|gene{_GAP}name")
OF_GENES = _words(
    rf"{ONLY_OF_GENES.pattern}|start|end|(gene{_GAP})?length|entrez({_GAP}(gene)?{_GAP}id)?"
)
NUMBERED_CELL = _words(r"(cell|sample|well|c|s)[-_. ]?\d+")

SAMPLE = _words(rf"sample({_GAP}(id|name))?|orig\.ident")
TOTAL = _words(r"(grand )?(totals?|sum):?")
CONTROL = _words(
    r"controls?|ctrl|ctl|wt|wild[-_ ]?type|vehicle|veh|untreated|unstim(ulated)?|dmso|pbs|saline"
    r"|mock|sham|healthy|normal|naive|baseline|none|ntc|scrambled?"
)
BARCODE = r"(?<![ACGT])[ACGT]{8,40}(?![ACGT])"
GENE_ID = r"^(?:ENS[A-Z]*[GT]\d{6}|FBgn\d{5}|WBGene\d{5}|AT[1-5CM]G\d{5}|[NX][MR]_\d{5})"
