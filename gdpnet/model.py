"""PointNet with mean pooling, read both as a classifier and as an energy."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

import pointmetrics as pm
from gdpnet.layers import Affine, Batch, Layer, Statistics
from gdpnet.network import Network, energy_of
from gdpnet.paths import DirectPath, GridPath, pool, splat
from gdpnet.settings import Settings
from gdpnet.starts import Starts

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "celu": nn.functional.elu,  # the same function at alpha = 1
    "relu": nn.functional.relu,
    "silu": nn.functional.silu,
}
# Bounds memory outside training.
POINTS_PER_CHUNK = {"direct": 2**15, "grid": 2**18}


class RealPass(NamedTuple):
    network: Network  # under the real batch's statistics
    logits: Tensor
    measured: dict[Statistics, Tensor]


class GDPNet(nn.Module):
    """`model(clouds)` gives the logits of (B, N, 3) clouds with centroid 0 and radius 1.

    Calls use the running statistics and never change them, in `train()` and `eval()` mode alike.
    The initial weights depend on `settings.seed` alone. A state dict fits any path, grid size and
    precision.
    """

    frequencies: Tensor
    nodes: Tensor

    def __init__(self, settings: Settings, class_count: int) -> None:
        super().__init__()
        if class_count < 1:
            raise ValueError(f"class_count must be positive, not {class_count}")
        self.settings, self.class_count = settings, class_count
        self.starts = Starts(settings, class_count)
        nodes = pm.grid_nodes(settings.grid_size, ball=True)
        self.register_buffer("nodes", nodes, persistent=False)
        point_widths = (2 * settings.frequencies or 3, *settings.point_widths)
        head_widths = (point_widths[-1], *settings.head_widths)
        normalize, standardize = settings.batch_norm, settings.standardize_pooled
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            frequencies = settings.frequency_deviation * torch.randn(3, settings.frequencies)
            self.register_buffer("frequencies", frequencies)
            self.point_layers = nn.ModuleList(
                Layer(*widths, normalize=normalize) for widths in pairwise(point_widths)
            )
            self.head_layers = nn.ModuleList(
                Layer(*widths, normalize=normalize, standardize=standardize and depth == 0)
                for depth, widths in enumerate(pairwise(head_widths))
            )
            self.head_layers.append(Layer(head_widths[-1], class_count))

    def forward(self, clouds: Tensor) -> Tensor:
        clouds = self.checked(clouds)
        network = self.network()
        chunks = clouds.split(self.clouds_per_chunk(clouds.shape[1]))
        return torch.cat([network.logits(chunk) for chunk in chunks])

    def energy(self, clouds: Tensor, labels: Tensor | None = None) -> Tensor:
        return energy_of(self(clouds), None if labels is None else self.checked_labels(labels))

    def network(self) -> Network:
        """The network under the running statistics."""
        return self._fold(None).network

    def real_pass(self, clouds: Tensor) -> RealPass:
        """Takes the batch statistics of real clouds, differentiably, and stores nothing."""
        return self._fold(clouds)

    def checked(self, clouds: Tensor) -> Tensor:
        if clouds.ndim != 3 or clouds.shape[1] == 0 or clouds.shape[2] != 3:
            raise ValueError(f"clouds must be (B, N, 3) with N > 0, not {tuple(clouds.shape)}")
        return clouds.to(self.frequencies)

    def checked_labels(self, labels: Tensor) -> Tensor:
        if labels.ndim != 1 or (labels.is_floating_point() and len(labels)):
            raise ValueError(f"labels must be (B,) integers, not {labels.dtype} {(*labels.shape,)}")
        if ((labels < 0) | (labels >= self.class_count)).any():
            raise ValueError(f"labels must be from 0 to {self.class_count - 1}")
        return labels.to(self.frequencies.device, torch.int64)

    def clouds_per_chunk(self, points: int) -> int:
        return max(1, POINTS_PER_CHUNK[self.settings.path] // max(points, 1024))

    def product_dtype(self) -> torch.dtype:
        """The type of the large matrix products. Weights, statistics and logits keep their own."""
        precision, own = self.settings.precision, self.frequencies.dtype
        if precision == "auto" and own == torch.float32:
            return torch.bfloat16 if _has_bfloat16(self.frequencies.device) else own
        return torch.bfloat16 if precision == "bfloat16" else own

    def _embed(self, points: Tensor) -> Tensor:
        if not self.settings.frequencies:
            return points
        phases = points @ self.frequencies
        return torch.cat([phases.sin(), phases.cos()], -1)

    def _fold(self, real: Tensor | None) -> RealPass:
        """Runs the layers in turn, folding each one's statistics into it on the way."""
        activation, dtype = ACTIVATIONS[self.settings.activation], self.product_dtype()
        size, on_grid = self.settings.grid_size, self.settings.path == "grid"
        measured: dict[Statistics, Tensor] = {}
        clouds = self.frequencies.new_empty(0, 1, 3) if real is None else real

        def fold(layer: nn.Module, rows: Tensor, shares: Tensor | None = None) -> Affine:
            assert isinstance(layer, Layer)
            return layer.fold(None if real is None else Batch(rows, shares, measured))

        if on_grid:
            counts = splat(clouds, size)
            rows, shares = self.nodes, counts.mean(0) / clouds.shape[1]
        else:
            rows, shares = clouds.flatten(0, 1), None
        rows, point_layers = self._embed(rows), []
        for layer in self.point_layers:
            affine = fold(layer, rows, shares)
            # Eight bits are too few for coordinates.
            point_layers.append(affine if rows.shape[1] == 3 else affine.to(dtype))
            rows = activation(point_layers[-1](rows))

        first, *others = self.head_layers
        path: DirectPath | GridPath
        if on_grid:
            pooled = pool(counts, rows, clouds.shape[1])
            projection = fold(first, pooled)
            path = GridPath(size, rows, *projection)
        else:
            pooled = rows.unflatten(0, clouds.shape[:2]).mean(1)
            projection = fold(first, pooled)
            path = DirectPath(self._embed, point_layers, activation, projection)

        rows, head = projection(pooled), []
        for layer in others:
            rows = activation(rows)
            affine = fold(layer, rows)
            head.append(affine if layer is others[-1] else affine.to(dtype))
            rows = head[-1](rows)
        return RealPass(Network(path, head, activation), rows, measured)


def _has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    supported = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and supported()
