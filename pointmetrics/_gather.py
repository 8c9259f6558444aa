"""The rows that a search's indices name."""

import torch
from torch import Tensor

from pointmetrics import _modes, _validate


def gather(values: Tensor, indices: Tensor) -> Tensor:
    """The rows of `values` that `indices` names, with zeros where an index is -1.

    (B, M, C) values and (B, N, k) indices give (B, N, k, C); (B, N) indices give (B, N, C).
    Unbatched, (M, C) or (M,) values take (N, k) or (N,) indices.
    """
    _validate.tensor(values, "values")
    _validate.tensor(indices, "indices")
    _validate.integers(indices, "indices")
    if values.ndim in (1, 2) and indices.ndim in (1, 2):
        batch = values[None] if values.ndim == 2 else values[None, :, None]
        return gather(batch, indices[None]).view(*indices.shape, *values.shape[1:])
    if values.ndim < 2 or indices.ndim < 2 or values.shape[0] != indices.shape[0]:
        raise ValueError(
            f"values has shape {tuple(values.shape)} and indices {tuple(indices.shape)}: they must "
            "be (B, M, C) and (B, N, k), or (M, C) and (N, k)"
        )
    if values.device != indices.device:
        raise ValueError(f"values is on {values.device} and indices on {indices.device}")
    features = values.shape[2:]
    if values.shape[1] == 0:
        return values.new_zeros((*indices.shape, *features))
    rows = indices.flatten(1).long()
    if _modes.readable(rows) and rows.numel():
        least, most = rows.aminmax()
        # Copying whole rows is several times faster, but cannot tell one cloud's from the next's.
        if least >= -1 and most < values.shape[1]:
            return _whole_rows(values, rows, bool(least < 0)).view(*indices.shape, *features)
    rows = rows.view(*rows.shape, *[1] * len(features))
    missing = rows == -1
    picked = values.gather(1, rows.masked_fill(missing, 0).expand(-1, -1, *features))
    return torch.masked_fill(picked, missing, 0).reshape(*indices.shape, *features)


def _whole_rows(values: Tensor, rows: Tensor, some_missing: bool) -> Tensor:
    table = values.flatten(0, 1)
    places = rows + torch.arange(0, len(table), values.shape[1], device=rows.device)[:, None]
    if some_missing:
        places = places.masked_fill_(rows < 0, len(table))
        table = torch.cat([table, table.new_zeros(1, *table.shape[1:])])
    return table.contiguous().index_select(0, places.flatten())
