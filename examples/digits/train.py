"""Trains the demo's digit classifier, and writes it with its labels and a held-out sample.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and
C. Kaynak, 1998, UCI Machine Learning Repository): 1,797 images of 8x8 pixels. A fifth is held out,
and used only to report the accuracy. `make demo-model` runs this script.
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

FOLDER = Path(__file__).parent
LABELS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
CREDIT = "Optical Recognition of Handwritten Digits, E. Alpaydin and C. Kaynak, UCI, 1998"
EPOCHS = 30
BATCH = 64


def as_input(pixels: NDArray[np.uint8]) -> torch.Tensor:
    """Scales grey images to 0..1 in NCHW order, as `plait run` does."""
    return torch.from_numpy(pixels).float().unsqueeze(1) / 255


def convolution(channels_in: int, channels_out: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(channels_in, channels_out, 3, padding=1, bias=False),
        nn.BatchNorm2d(channels_out),
        nn.ReLU(),
    )


def train(images: torch.Tensor, digits: torch.Tensor) -> nn.Module:
    model = nn.Sequential(
        convolution(1, 16),
        convolution(16, 32),
        nn.MaxPool2d(2),
        convolution(32, 32),
        nn.Flatten(),
        nn.Dropout(0.3),
        nn.Linear(32 * 4 * 4, len(LABELS)),
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), digits[batch]).backward()
            optimizer.step()
        schedule.step()
    return nn.Sequential(model, nn.Softmax(dim=1)).eval()


def save(model: nn.Module, example: torch.Tensor, accuracy: str) -> None:
    path = str(FOLDER / "digits.onnx")
    torch.onnx.export(
        model,
        (example,),
        path,
        dynamo=False,
        opset_version=17,
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
    )
    exported = onnx.load(path)
    onnx.helper.set_model_props(exported, {"data": CREDIT, "held_out_accuracy": accuracy})
    onnx.save(exported, path)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)  # The order of sums, and so the weights, depend on the count.
    data = load_digits()
    pixels = np.round(data.images * 255 / 16).astype(np.uint8)  # The data counts from 0 to 16.
    training, held_out, training_digits, held_out_digits = train_test_split(
        pixels, data.target, test_size=0.2, stratify=data.target, random_state=0
    )

    model = train(as_input(training), torch.from_numpy(training_digits))
    correct = int((model(as_input(held_out)).argmax(dim=1).numpy() == held_out_digits).sum())
    accuracy = f"{correct / len(held_out):.1%} ({correct} of {len(held_out)})"
    print(f"held-out accuracy: {accuracy}; sample.png is a {LABELS[held_out_digits[0]]}")

    save(model, as_input(held_out[:1]), accuracy)
    Image.fromarray(held_out[0]).save(FOLDER / "sample.png")
    (FOLDER / "labels.txt").write_text("\n".join(LABELS) + "\n")


if __name__ == "__main__":
    main()
