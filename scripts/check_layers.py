"""Checks that each folder of C++ includes only the layers beneath it.

Usage: python scripts/check_layers.py [ROOT]
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

PUBLIC = "include/plait"
# A layer may include those before it.
LAYERS = (
    PUBLIC,
    "src/base",
    "src/tensor",
    "src/function",
    "src/engine",
    "src/graph",
    "src/ops",
    "src/onnx",
    "src/passes",
    "src/kernels",
    "src/device",
    "src/backends/common",
    "src/backends",
    "src/plan",
    "src/generate",
    "src/api",
)
# Kernels work on pointers and strides, and know nothing of tensors or graphs.
# Generation reaches a model only through the public interface.
NARROWED = {"src/kernels": ("src/base", "src/engine"), "src/generate": (PUBLIC, "src/base", "src/ops")}
# These show that the public headers are enough.
CLIENTS = ("cli", "python", "plugins", "ort", "examples")
# Each subfolder of these stands alone.
INDEPENDENT = ("src/backends", "plugins")

SUFFIXES = (".cpp", ".hpp", ".c", ".h")
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def layer_of(path: Path) -> str | None:
    return next((layer for layer in LAYERS + CLIENTS if path.is_relative_to(layer)), None)


def broken_rule(source: Path, layer: str, header: Path) -> str | None:
    """The rule that `source` breaks by including `header`, if any."""
    if layer_of(header) == layer:
        own, other = source.relative_to(layer).parts, header.relative_to(layer).parts
        if layer in INDEPENDENT and len(other) > 1 and other[0] != own[0]:
            return f"the folders in {layer} may not include each other"
        return None

    allowed = (PUBLIC,) if layer in CLIENTS else NARROWED.get(layer, LAYERS[: LAYERS.index(layer)])
    if layer_of(header) in allowed:
        return None
    return f"{layer} may include only {', '.join((*allowed, layer))}"


def included_files(root: Path, source: Path) -> Iterator[tuple[int, Path]]:
    """The project's own files that `source` includes, with their line numbers."""
    for number, line in enumerate((root / source).read_text().splitlines(), start=1):
        if match := INCLUDE.match(line):
            folders = (source.parent, "src", "include", ".")
            candidates = ((root / folder / match[1]).resolve() for folder in folders)
            header = next((path for path in candidates if path.is_file()), None)
            if header and header.is_relative_to(root):
                yield number, header.relative_to(root)


def violations(root: Path) -> Iterator[str]:
    paths = (path for top in ("include", "src", *CLIENTS) for path in (root / top).rglob("*"))
    for source in sorted(path.relative_to(root) for path in paths if path.suffix in SUFFIXES):
        layer = layer_of(source)
        if layer is None:
            yield f"{source}: lies in no layer; add its folder to scripts/check_layers.py"
            continue
        for number, header in included_files(root, source):
            if rule := broken_rule(source, layer, header):
                yield f"{source}:{number}: includes {header}, but {rule}"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1]
    found = list(violations(root.resolve()))
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
