"""Which stages run between a descriptor and an answer."""

from dataclasses import dataclass
from typing import Literal

Standardization = Literal["none", "database", "set", "online", "condition"]
Sequencing = Literal["none", "filter", "seqslam"]
Search = Literal["exact", "approximate"]


@dataclass(frozen=True)
class Stages:
    standardize: Standardization = "online"
    """Whose mean a query loses: that of the database, its set, the queries so far, or its condition."""
    pca: int = 0
    """How many components to keep; 0 for no PCA."""
    search: Search = "exact"
    rerank: bool = True
    """Where the descriptor has local features."""
    sequence: Sequencing = "none"
    reach: int = 1
    """How many frames to either side show the same place. Only the sequence filter uses it."""
