"""Files as other programs write them, made from the project's own simulated cells."""

import gzip
import io

import h5py
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import mmwrite


def barcodes(n, seed=0):
    letters = np.random.default_rng(seed).choice(list("ACGT"), (n, 16))
    return ["".join(row) + "-1" for row in letters]


def counts(n_cells=30, n_genes=8, seed=0):
    """A small table of cells by genes."""
    values = np.random.default_rng(seed).poisson(1.5, (n_cells, n_genes))
    return pd.DataFrame(values, barcodes(n_cells, seed), [f"Gene{j}" for j in range(n_genes)])


def tenx_folder(folder, table, version=3, prefix=""):
    folder.mkdir(parents=True, exist_ok=True)
    matrix = io.BytesIO()
    mmwrite(matrix, sparse.coo_matrix(table.to_numpy(int).T), symmetry="general")
    kind = "\tGene Expression" if version == 3 else ""
    contents = {
        "matrix.mtx": matrix.getvalue(),
        "barcodes.tsv": "".join(f"{name}\n" for name in table.index).encode(),
        "features.tsv" if version == 3 else "genes.tsv": "".join(
            f"id-{name}\t{name}{kind}\n" for name in table.columns
        ).encode(),
    }
    for name, content in contents.items():
        if version == 3:
            name, content = f"{name}.gz", gzip.compress(content, 1)
        (folder / f"{prefix}{name}").write_bytes(content)
    return folder


def tenx_h5(path, **tables):
    """Version 3 for the one table `matrix`, and else version 2, with a table a genome."""
    with h5py.File(path, "w") as file:
        for name, table in tables.items():
            matrix, genes = sparse.csr_matrix(table.to_numpy(np.int32)), table.columns.tolist()
            ids = [f"id-{gene}" for gene in genes]
            text = {"barcodes": table.index.tolist(), "genes": ids, "gene_names": genes}
            if name == "matrix":
                kinds = ["Antibody Capture" if "CD" in g else "Gene Expression" for g in genes]
                features = {
                    "id": ids,
                    "name": genes,
                    "feature_type": kinds,
                    "genome": ["hg"] * len(genes),
                }
                text = {"barcodes": text["barcodes"]} | {
                    f"features/{k}": v for k, v in features.items()
                }
            for key, values in text.items():
                file[f"{name}/{key}"] = np.array(values, "S")
            for key in ("data", "indices", "indptr"):
                file.create_dataset(f"{name}/{key}", data=getattr(matrix, key), compression="gzip")
            file[f"{name}/shape"] = table.shape[::-1]
    return path


def fcs(path, table, bits=None, order=">", keywords=None, end_slip=0, version="3.0"):
    """Floats, or integers of the given widths. Columns are channels, or "channel|stain"."""
    if bits is None:
        data = table.to_numpy(f"{order}f4").tobytes()
    else:
        byteorder = "big" if order == ">" else "little"
        rows = table.to_numpy().tolist()
        data = b"".join(
            x.to_bytes(b // 8, byteorder) for r in rows for x, b in zip(r, bits, strict=True)
        )
    text = {
        "$BYTEORD": "4,3,2,1" if order == ">" else "1,2,3,4",
        "$DATATYPE": "F" if bits is None else "I",
        "$MODE": "L",
        "$PAR": table.shape[1],
        "$TOT": len(table),
    }
    for j, name in enumerate(table.columns, 1):
        channel, _, stain = name.partition("|")
        width = 32 if bits is None else bits[j - 1]
        text |= {
            f"$P{j}N": channel,
            f"$P{j}B": width,
            f"$P{j}E": "0,0",
            f"$P{j}R": 2 ** min(18, width),
        }
        text |= {f"$P{j}S": stain} if stain else {}
    body = ("\f" + "".join(f"{k}\f{v}\f" for k, v in (text | (keywords or {})).items())).encode()
    start = 58 + len(body)
    offsets = 58, start - 1, start, start + len(data) - 1 + end_slip, 0, 0
    path.write_bytes(
        f"FCS{version}    ".encode() + b"".join(b"%8d" % x for x in offsets) + body + data
    )
    return path
