"""An object detector with the layers and sizes of YOLOv8n, for 640x640 images and 80 classes. Needs torch."""

import torch
from torch import nn

CLASSES = 80
BINS = 16  # Each side of a box is a distribution over this many distances.
STRIDES = (8, 16, 32)


def conv(channels: int, filters: int, size: int = 1, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(channels, filters, size, stride, size // 2, bias=False), nn.BatchNorm2d(filters), nn.SiLU()
    )


class SplitStage(nn.Module):
    """Half of the channels pass through some pairs of convolutions, and every result is kept."""

    def __init__(self, channels: int, filters: int, pairs: int = 1, *, residual: bool = False) -> None:
        super().__init__()
        self.width, self.residual = filters // 2, residual
        self.first = conv(channels, filters)
        self.pairs = nn.ModuleList(
            nn.Sequential(conv(self.width, self.width, 3), conv(self.width, self.width, 3))
            for _ in range(pairs)
        )
        self.last = conv((2 + pairs) * self.width, filters)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = list(self.first(x).split([self.width, self.width], 1))
        for pair in self.pairs:
            parts.append(pair(parts[-1]) + parts[-1] if self.residual else pair(parts[-1]))
        return self.last(torch.cat(parts, 1))


class PoolPyramid(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.last = conv(channels, channels // 2), conv(2 * channels, channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = [self.first(x)]
        for _ in range(3):
            parts.append(nn.functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.last(torch.cat(parts, 1))


def stage(channels: int, pairs: int) -> list[nn.Module]:
    return [conv(channels, 2 * channels, 3, 2), SplitStage(2 * channels, 2 * channels, pairs, residual=True)]


def head(channels: int, results: int) -> nn.Module:
    return nn.Sequential(
        conv(channels, results, 3), conv(results, results, 3), nn.Conv2d(results, results, 1)
    )


def joined_with_doubled(fine: torch.Tensor, coarse: torch.Tensor) -> torch.Tensor:
    return torch.cat([nn.functional.interpolate(coarse, scale_factor=2.0), fine], 1)


class Yolo(nn.Module):
    """Gives four distances, from 0 to 1, and the classes' scores for each of 8,400 positions."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(conv(3, 16, 3, 2), *stage(16, 1), *stage(32, 2))
        self.middle = nn.Sequential(*stage(64, 2))
        self.coarse = nn.Sequential(*stage(128, 1), PoolPyramid(256))
        self.up = nn.ModuleList([SplitStage(384, 128), SplitStage(192, 64)])
        self.shrink = nn.ModuleList([conv(64, 64, 3, 2), conv(128, 128, 3, 2)])
        self.down = nn.ModuleList([SplitStage(192, 128), SplitStage(384, 256)])
        self.boxes = nn.ModuleList(head(8 * stride, 4 * BINS) for stride in STRIDES)
        self.classes = nn.ModuleList(head(8 * stride, CLASSES) for stride in STRIDES)
        self.register_buffer("distances", torch.linspace(0, 1, BINS).view(1, BINS, 1, 1))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        fine = self.fine(image)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = self.up[0](joined_with_doubled(middle, coarse))
        maps = [self.up[1](joined_with_doubled(fine, middle))]
        for shrink, down, skipped in zip(self.shrink, self.down, (middle, coarse), strict=True):
            maps.append(down(torch.cat([shrink(maps[-1]), skipped], 1)))

        levels = zip(maps, self.boxes, self.classes, strict=True)
        found = torch.cat([torch.cat([box(x), scores(x)], 1).flatten(2) for x, box, scores in levels], 2)
        bins, scores = found.split([4 * BINS, CLASSES], 1)
        chances = bins.reshape(bins.shape[0], 4, BINS, -1).transpose(1, 2).softmax(1)
        return torch.cat([nn.functional.conv2d(chances, self.distances).flatten(1, 2), scores.sigmoid()], 1)
