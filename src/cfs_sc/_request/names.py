"""The features' names, and how to find a gene by any of them."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._messages import listing, nearest
from .._wording import arg
from .spelling import without_version


@dataclass(frozen=True)
class GeneNames:
    """Every name of every gene."""

    index: pd.Index
    symbols: pd.Index
    ensembl_ids: pd.Index  # empty where not known
    is_gene: np.ndarray  # not a spike-in, antibody, guide or control probe

    def spellings(self) -> list[pd.Index]:
        """Return each way of naming the genes, the most exact first."""
        # An antibody often has the symbol and the ID of its gene.
        symbols = self.symbols.where(self.is_gene, "")
        return [self.index, symbols, self.symbols, self.ensembl_ids, self.ensembl_ids.map(without_version)]

    def find(self, names: list[str]) -> dict[str, set[int]]:
        """Return the positions of the genes that go by each name."""
        wanted = [name if name in self.index else name.strip() for name in names]
        if not wanted:
            return {}
        spellings = self.spellings()
        positions: dict[str, set[int]] = {name: set() for name in wanted}
        for spelling in spellings:
            # A name in the index is exact, so later spellings only settle names that are still unknown.
            unknown = [name for name, found in positions.items() if name and not found]
            keys = {name: without_version(name) if spelling is spellings[-1] else name for name in unknown}
            matches = defaultdict(set)
            for position in np.flatnonzero(spelling.isin(list(keys.values()))):
                matches[spelling[position]].add(int(position))
            positions |= {name: matches[key] for name, key in keys.items()}
        return positions

    def locate(self, names: list[str], argument: str) -> np.ndarray:
        """Return the positions of genes that must each be found once, in the order given and without repeats."""
        positions = self.find(names)
        if problems := [(name, found) for name, found in positions.items() if len(found) != 1]:
            more = f" The same goes for {listing(name for name, _ in problems[5:])}." if problems[5:] else ""
            raise ValueError(
                f"{arg(argument)}: " + " ".join(self._explain(*problem) for problem in problems[:5]) + more
            )
        return np.array(list(dict.fromkeys(min(found) for found in positions.values())), np.int64)

    def _explain(self, name: str, found: set[int]) -> str:
        if not found:
            return f"{name!r} is not among the genes.{nearest(name, self.symbols.union(self.index).tolist())}"
        others = [self.ensembl_ids[i] or self.index[i] for i in sorted(found)]
        fix = f"name one of {listing(others)}" if len(set(others)) > 1 else "call adata.var_names_make_unique() first"
        return f"{name!r} is ambiguous, as {len(found)} genes have that name: {fix}."
