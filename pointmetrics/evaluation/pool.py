"""Which pairs of clouds MMD, COV and 1-NNA look at, and the scores from those pairs' distances."""

import torch
from torch import Tensor

MAX_PAIRS = 2**28


class Pool:
    """Both sets in one numbering, references first, and the pairs among them that matter.

    `pairs` is a (P, 2) table of cloud numbers. The other tables hold row numbers of `pairs`:
    `across` is (references, samples), and `around` lists, for each cloud in 1-NNA, its pairs with
    all the others, of which `in_own_set` marks those that stay within a set.

    Across the sets, the reference comes first in a pair. Within a set, if `ordered`, each cloud
    has pairs of its own, in which it comes second.
    """

    def __init__(
        self, samples: int, references: int, kept: int, seed: int, *, ordered: bool = False
    ) -> None:
        """1-NNA takes at most `kept` clouds from each set, at random."""
        counts = min(kept, references), min(kept, samples)
        total = samples * references + sum(n * (n - 1) // (1 if ordered else 2) for n in counts)
        if total > MAX_PAIRS:
            raise ValueError(
                f"{samples} samples and {references} references make {total:,} pairs, and the "
                f"limit is {MAX_PAIRS:,}; evaluate subsets"
            )
        generator = torch.Generator().manual_seed(seed)
        real, generated = (
            torch.randperm(count, generator=generator)[:kept].sort().values
            for count in (references, samples)
        )
        self.references = references
        self.pairs = torch.cartesian_prod(
            torch.arange(references), references + torch.arange(samples)
        )
        self.across = torch.arange(len(self.pairs)).view(references, samples)

        between = self.across[real[:, None], generated]
        rows_of_real = torch.cat([self._add_pairs_within(real, ordered), between], dim=1)
        within_generated = self._add_pairs_within(references + generated, ordered)
        table = torch.cat([rows_of_real, torch.cat([between.T, within_generated], dim=1)])
        others = ~torch.eye(len(table), dtype=torch.bool)
        self.around = table[others].view(len(table), max(len(table) - 1, 0))
        self.in_own_set = self.around >= self.across.numel()

    def _add_pairs_within(self, clouds: Tensor, ordered: bool) -> Tensor:
        """Appends the pairs, and gives the square table of their numbers."""
        count = len(clouds)
        wanted = ~torch.eye(count, dtype=torch.bool)
        seeker, other = (wanted if ordered else wanted.tril()).nonzero().T
        table = torch.zeros(count, count, dtype=torch.int64)
        table[seeker, other] = len(self.pairs) + torch.arange(len(seeker))
        self.pairs = torch.cat([self.pairs, torch.stack([clouds[other], clouds[seeker]], dim=1)])
        return table if ordered else table + table.T

    def describe(self, pair: int) -> str:
        return " and ".join(
            f"reference {i}" if i < self.references else f"sample {i - self.references}"
            for i in self.pairs[pair].tolist()
        )

    def scores(self, distances: Tensor) -> dict[str, float]:
        """From one distance for each pair. Among equals, the lowest cloud number is nearest."""
        across = distances[self.across]
        result = {
            "mmd": across.amin(dim=1).double().mean().item(),
            "cov": len(across.argmin(dim=0).unique()) / self.references,
        }
        if len(self.around):
            result["nna"] = int(self.nearest_in_own_set(distances).sum()) / len(self.around)
        return result

    def nearest_in_own_set(self, distances: Tensor) -> Tensor:
        """For each cloud in 1-NNA, references first, whether its nearest is of its own set."""
        nearest = distances[self.around].argmin(dim=1, keepdim=True)
        return self.in_own_set.gather(1, nearest)[:, 0]
