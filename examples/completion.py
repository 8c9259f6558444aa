"""Trains a small PCN-style network to complete partial views of shapes, once with each loss."""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

import gdpnet
import pointmetrics as pm
import training
from completion_pictures import draw_completions, draw_gumbel_fit
from training import DEVICE, Recipe, Splits, mixed_precision

SEEN, PATCHES, PER_PATCH = 256, 128, 8
POINTS = PATCHES * PER_PATCH
BATCH, RATE = 16, 0.002
SCALES = {"gps": 0.16, "gps-mixture": 0.16}
PICTURED = 8
THRESHOLD = 0.04  # of the F-score; shapes have radius 1
PIXELS, THICKNESS = 16, 0.15
# With beta = 1, a component's length is scale / alpha.
MIXTURE = torch.tensor([[4, 1, 1 / 4]], device=DEVICE)

LOSSES: dict[str, Callable[[Tensor, Tensor, float | None], Tensor]] = {
    "cd-l1": lambda x, y, scale: pm.chamfer(x, y, distance="euclidean") / 2,
    "cd-l2": lambda x, y, scale: pm.chamfer(x, y),
    "emd": lambda x, y, scale: pm.emd(x, y, rtol=0.05),
    "gps": lambda x, y, scale: pm.gps_loss(x, y, scale=scale),
    "gps-mixture": lambda x, y, scale: pm.gps_loss(x, y, alpha=MIXTURE, scale=scale),
}


class Network(nn.Module):
    """A PointNet's code gives the centres of patches, and a shared MLP unfolds each into points."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Linear(3, 32), nn.ReLU(True), nn.Linear(32, 64), nn.ReLU(True), nn.Linear(64, 128)
        )
        self.trunk = nn.Sequential(
            nn.BatchNorm1d(128), nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()
        )
        self.centres = nn.Linear(256, PATCHES * 3)
        self.from_code, self.from_centre = nn.Linear(256, 64), nn.Linear(3, 64)
        self.per_patch = nn.Parameter(torch.randn(PATCHES, 64) / 2)
        self.unfold = nn.Sequential(
            nn.ReLU(True), nn.Linear(64, 64), nn.ReLU(True), nn.Linear(64, PER_PATCH * 3)
        )

    def forward(self, partial: Tensor) -> Tensor:
        with mixed_precision():
            features = self.encoder(partial)
        code = self.trunk(features.max(1).values.float())
        centres = self.centres(code).view(-1, PATCHES, 3)
        with mixed_precision():
            hidden = self.from_code(code)[:, None] + self.from_centre(centres) + self.per_patch
            offsets = self.unfold(hidden).view(-1, PATCHES, PER_PATCH, 3)
        return (centres[:, :, None] + 0.2 * offsets).flatten(1, 2)


def partial_views(shapes: Tensor, random: torch.Generator) -> Tensor:
    """For each shape, points that a depth camera sees from a random direction."""
    frames = torch.linalg.qr(torch.randn(len(shapes), 3, 3, generator=random)).Q
    frames[:, :, 0] *= torch.randn(len(shapes), 1, generator=random).sign()  # QR favours one sign
    depth, across, up = (frames.mT @ shapes.mT).unbind(1)
    row, column = (((axis + 1) * PIXELS / 2).long().clamp(0, PIXELS - 1) for axis in (up, across))
    pixel = row * PIXELS + column
    front = depth.new_ones(len(shapes), PIXELS**2).scatter_reduce(1, pixel, depth, "amin")
    visible = depth < front.gather(1, pixel) + THICKNESS
    return pm.gather(shapes, torch.multinomial(visible.float(), SEEN, True, generator=random))


def with_outliers(targets: Tensor, share: float) -> Tensor:
    count, random = round(share * targets.shape[1]), torch.Generator().manual_seed(0)
    strays = 2 * torch.rand(len(targets), count, 3, generator=random) - 1
    return torch.cat([strays, targets[:, count:]], 1)


def load(source: str | None) -> Splits:
    data = gdpnet.load_data(source)
    if data.train.points.shape[1] < POINTS or not len(data.test):
        raise ValueError(f"{source}: needs a test split, and clouds of at least {POINTS:,} points")
    train, validation = data.train.split(0.1, seed=0)
    return {"train": train.points, "validation": validation.points, "test": data.test.points}


def train(shapes: Tensor, recipe: Recipe) -> tuple[Network, float]:
    torch.manual_seed(recipe.seed)
    network, random = Network().to(DEVICE), torch.Generator().manual_seed(recipe.seed)
    targets = with_outliers(shapes[:, :POINTS], recipe.outliers)

    def next_loss() -> Tensor:
        batch = torch.randint(len(shapes), (BATCH,), generator=random)
        completed = network(partial_views(shapes[batch], random).to(DEVICE))
        return LOSSES[recipe.loss](completed, targets[batch].to(DEVICE), recipe.scale)

    return network, training.fit(network, next_loss, recipe)


@torch.no_grad()
def complete(network: nn.Module, shapes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Partial views, the same for every network; their completions; and the clean targets."""
    views = partial_views(shapes, torch.Generator().manual_seed(0)).to(DEVICE)
    completed = torch.cat([network(batch) for batch in views.split(BATCH)])
    return views, completed, shapes[:, :POINTS].to(DEVICE)


def score(network: nn.Module, shapes: Tensor, recipe: Recipe) -> dict[str, float]:
    _, completed, targets = complete(network, shapes)
    return {
        "CD-L1 x1000": 500 * pm.chamfer(completed, targets, distance="euclidean").item(),
        "F-score %": 100 * pm.fscore(completed, targets, THRESHOLD).fscore.item(),
        "EMD x1000": 1000 * pm.emd(completed, targets).item(),
    }


def draw(networks: dict[str, nn.Module], shapes: Tensor, folder: Path) -> None:
    """Evenly spaced shapes, completed by each network, and the first one's neighbour distances."""
    shown = shapes[:: max(1, len(shapes) // PICTURED)][:PICTURED]
    completions = {}
    for loss, network in networks.items():
        views, completions[loss], targets = complete(network, shown)
    folder.mkdir(parents=True, exist_ok=True)
    draw_completions(views, completions, targets, folder / "completion.png")
    first = next(iter(networks))
    draw_gumbel_fit(completions[first], targets, first, folder / "gumbel.png")
    print(f"Wrote completion.png and gumbel.png in {folder}", file=sys.stderr)


def main() -> None:
    parser = training.common_options(__doc__, LOSSES, 600, RATE)
    parser.add_argument("--data", help="ModelNet, as a zip or folder; default: built-in furniture")
    parser.add_argument("--outliers", type=float, default=0.0, help="a share of each target")
    parser.add_argument("--out", type=Path, default=Path("results/completion"))
    args = parser.parse_args()
    if not 0 <= args.outliers < 1:
        parser.error(f"--outliers is a share from 0 to below 1, not {args.outliers}")

    data = training.load_or_exit(load, args.data)
    networks: dict[str, nn.Module] = {}
    for loss in args.losses:
        scale = args.scale or SCALES.get(loss)
        recipe = Recipe(loss, args.rate, scale, args.seed, args.steps, args.outliers)
        networks[loss], milliseconds = train(data["train"], recipe)
        scores = score(networks[loss], data["test"], recipe)
        training.print_scores(loss, scores | {training.TIME: milliseconds})
    draw(networks, data["test"], args.out)


if __name__ == "__main__":
    main()
