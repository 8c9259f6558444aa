"""Few-shot classification of characters, matching images as sets of local features."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import pointmetrics as pm
import training
from characters import load
from training import DEVICE, Recipe, mixed_precision

WAYS, QUERIES = 20, 2
RATE, SCALES = 0.004, {"gps": 1.0}
EPISODES = 500


def by_sets(queries: Tensor, support: Tensor, metric: str, **options: Any) -> Tensor:
    """The mean distance from each query's set of features to those of a class's shots."""
    distances = pm.pairwise(queries, support.flatten(0, 1), metric, **options)
    return distances.view(len(queries), len(support), -1).mean(2)


def by_prototype(queries: Tensor, support: Tensor) -> Tensor:
    return -F.normalize(queries.mean(1)) @ F.normalize(support.mean((1, 2))).T


# From (queries, 25, C) and (ways, shots, 25, C) features to (queries, ways) distances.
LOSSES: dict[str, Callable[[Tensor, Tensor, float | None], Tensor]] = {
    "gps": lambda q, s, scale: by_sets(q, s, "gps_loss", alpha=5, beta=2, delta=0, scale=scale),
    "chamfer": lambda q, s, scale: by_sets(q, s, "chamfer"),
    "prototype": lambda q, s, scale: by_prototype(q, s),
}


def block(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(True))


class Network(nn.Module):
    """From (..., 28, 28) images to (..., 25, 64) local features of length 1."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            block(1, 32, 5, 2),
            block(32, 64, 3, 2),
            block(64, 64, 3, 1),
            nn.Conv2d(64, 64, 3, bias=False),
            nn.BatchNorm2d(64),
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.log_sharpness = nn.Parameter(torch.ones(()))

    def forward(self, images: Tensor) -> Tensor:
        with mixed_precision():
            maps = self.layers(images.flatten(0, -3)[:, None].to(DEVICE) / 255)
        features = maps.permute(0, 2, 3, 1).flatten(1, 2).float()
        return F.normalize(features, dim=2).unflatten(0, images.shape[:-2])


def episode(characters: Tensor, drawings: int, random: torch.Generator) -> Tensor:
    """(WAYS, drawings, ...): different drawings of each of some different characters."""
    if len(characters) < WAYS:
        raise ValueError(f"an episode needs {WAYS} characters, but a split has {len(characters)}")
    ways = torch.randperm(len(characters), generator=random)[:WAYS]
    order = torch.rand(WAYS, characters.shape[1], generator=random).argsort()
    return characters[ways[:, None], order[:, :drawings]]


def train(characters: Tensor, recipe: Recipe) -> tuple[Network, float]:
    torch.manual_seed(recipe.seed)
    network, random = Network().to(DEVICE), torch.Generator().manual_seed(recipe.seed)
    classes = torch.cat([characters.rot90(turns, (2, 3)) for turns in range(4)])
    labels = torch.arange(WAYS, device=DEVICE).repeat_interleave(QUERIES)

    def next_loss() -> Tensor:
        features = network(episode(classes, 1 + QUERIES, random))
        support, queries = features[:, :1], features[:, 1:].flatten(0, 1)
        distances = LOSSES[recipe.loss](queries, support, recipe.scale)
        # The three distances have different ranges, so no one temperature would suit them all.
        return F.cross_entropy(-distances / distances.std() * network.log_sharpness.exp(), labels)

    return network, training.fit(network, next_loss, recipe)


@torch.no_grad()
def score(network: nn.Module, characters: Tensor, recipe: Recipe) -> dict[str, float]:
    """Accuracy over episodes that are the same for every network."""
    features = torch.cat([network(batch) for batch in characters.split(4)])
    labels, scores = torch.arange(WAYS, device=DEVICE), {}
    for shots in (1, 5):
        random, hits = torch.Generator().manual_seed(0), []
        for _ in range(EPISODES):
            drawn = episode(features, 1 + shots, random)
            distances = LOSSES[recipe.loss](drawn[:, 0], drawn[:, 1:], recipe.scale)
            hits.append(distances.argmin(1) == labels)
        scores[f"{shots}-shot %"] = 100 * torch.cat(hits).float().mean().item()
    return scores


def main() -> None:
    parser = training.common_options(__doc__, LOSSES, 400, RATE)
    parser.add_argument("--data", help="a folder with Omniglot; default: made-up alphabets")
    args = parser.parse_args()

    data = training.load_or_exit(load, args.data)
    print(f"{WAYS}-way accuracy on {len(data['test'])} characters of held-out alphabets")
    for loss in args.losses:
        recipe = Recipe(loss, args.rate, args.scale or SCALES.get(loss), args.seed, args.steps)
        network, milliseconds = train(data["train"], recipe)
        scores = score(network, data["test"], recipe)
        training.print_scores(loss, scores | {training.TIME: milliseconds})


if __name__ == "__main__":
    main()
