"""Classifies photographs with a pretrained ResNet-18 in plait and in PyTorch, and compares them.

Downloads timm/resnet18.a1_in1k from Hugging Face (47 MB) and exports it to ONNX. With no argument it
takes the two photographs that scikit-learn ships. `make example-resnet` runs this script.
"""

import argparse
import json
import shlex
import subprocess
import sys
import warnings
from importlib import resources
from pathlib import Path

import timm
import torch
from PIL import Image, ImageOps
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, ImageNetInfo
from torchvision import transforms

TOP = 5
# What `--preprocess imagenet` does. It resizes in floating point; resizing a Pillow image instead rounds to
# 8 bits, which is enough to reorder unlikely classes.
PREPROCESS = transforms.Compose(
    [
        transforms.ToTensor(),
        transforms.Resize(256, antialias=True),
        transforms.CenterCrop(224),
        transforms.Normalize(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD),
    ]
)


def export(model: torch.nn.Module, path: Path) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            model,
            (torch.zeros(1, 3, 224, 224),),
            str(path),
            dynamo=False,
            opset_version=17,
            input_names=["image"],
            output_names=["probabilities"],
            dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        )


def classes_from_plait(command: list[str]) -> list[int]:
    print(f"\n$ {shlex.join(command)}", flush=True)
    subprocess.run(command, check=True)
    report = json.loads(subprocess.run([*command, "--json"], capture_output=True, check=True).stdout)
    return [entry["index"] for entry in report["top"]]


def classes_from_pytorch(model: torch.nn.Module, photograph: Path, labels: list[str]) -> list[int]:
    with torch.no_grad():
        image = PREPROCESS(Image.open(photograph))
        scores, indices = model(image.unsqueeze(0))[0].topk(TOP)
    print("PyTorch:")
    for score, index in zip(scores, indices, strict=True):
        print(f"  {score:.4f}  {labels[index]}")
    return [int(index) for index in indices]


def main() -> None:
    shipped = resources.files("sklearn.datasets.images")
    samples = [Path(str(shipped / name)) for name in ("china.jpg", "flower.jpg")]
    parser = argparse.ArgumentParser(description="Compare plait and PyTorch on ResNet-18.")
    parser.add_argument("photographs", nargs="*", type=Path, default=samples)
    parser.add_argument("--plait", default="build/plait", help="the program")
    parser.add_argument("--folder", type=Path, default=Path("build/resnet"), help="for the export")
    options = parser.parse_args()

    network = timm.create_model("resnet18.a1_in1k", pretrained=True)
    model = torch.nn.Sequential(network, torch.nn.Softmax(dim=1)).eval()
    imagenet = ImageNetInfo()
    labels = [imagenet.index_to_description(index) for index in range(imagenet.num_classes())]

    model_path, labels_path = options.folder / "resnet18.onnx", options.folder / "labels.txt"
    options.folder.mkdir(parents=True, exist_ok=True)
    export(model, model_path)
    labels_path.write_text("\n".join(labels) + "\n")

    for original in options.photographs:
        # plait reads JPEG too, but two decoders differ by a level here and there, and that can swap
        # classes that nearly tie. A lossless copy gives both the same pixels.
        photograph = options.folder / f"{original.stem}.png"
        ImageOps.exif_transpose(Image.open(original)).convert("RGB").save(photograph)
        command = [options.plait, "run", str(model_path), "--input", str(photograph)]
        command += ["--preprocess", "imagenet", "--top", str(TOP), "--labels", str(labels_path)]
        found = classes_from_plait(command)
        expected = classes_from_pytorch(model, photograph, labels)
        if found != expected:
            sys.exit(f"plait gives the classes {found}, but PyTorch gives {expected}")
    print(f"\nplait and PyTorch give the same {TOP} classes in the same order.")


if __name__ == "__main__":
    main()
