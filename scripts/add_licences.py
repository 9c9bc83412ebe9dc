"""Adds to a repaired wheel the licences of the libraries that are compiled into it or bundled with it.

The texts come from the installed packages, and go to the wheel's .dist-info/licenses/third-party/.
Usage: python scripts/add_licences.py WHEEL BUILD_FOLDER
"""

import argparse
import importlib.metadata
import re
import subprocess
from pathlib import Path

from auditwheel.wheeltools import InWheel

COMMON = Path("/usr/share/common-licenses")


def package_of(bundled: Path) -> str:
    """auditwheel has put a hash into the library's name."""
    name = re.sub(r"-[0-9a-f]{8}\.", ".", bundled.name, count=1)
    owners = subprocess.check_output(["dpkg-query", "--search", f"*/{name}"], text=True)
    return owners.partition(":")[0]


def debian_texts(packages: set[str]) -> dict[str, str]:
    """Each package's copyright file, and the well-known licences that those only refer to."""
    texts = {name: Path("/usr/share/doc", name, "copyright").read_text("utf-8") for name in packages}
    for name in set(re.findall(rf"{COMMON}/([\w.-]*\w)", "\n".join(texts.values()))):
        texts[f"{COMMON.name}/{name}"] = (COMMON / name).read_text("utf-8")
    return texts


def nanobind_texts() -> dict[str, str]:
    """nanobind brings a hash map, whose licence is only at the top of its headers."""
    files = {file.name: file for file in importlib.metadata.files("nanobind") or []}
    header = files["robin_map.h"].read_text()
    return {"nanobind": files["LICENSE"].read_text(), "robin-map": header[: header.index("*/")] + "*/\n"}


def main() -> None:
    parser = argparse.ArgumentParser(description="Add third-party licences to a wheel, in place.")
    parser.add_argument("wheel", type=Path)
    parser.add_argument("build", type=Path, help="where CMake built it")
    options = parser.parse_args()
    if not COMMON.is_dir():
        parser.error(f"the texts come from Debian's packages; here, add them to {options.wheel} by hand")

    packages = set((options.build / "library_packages.txt").read_text().split())
    wheel = options.wheel.resolve()
    with InWheel(wheel, wheel) as root:
        packages.update(map(package_of, root.glob("*.libs/*")))
        (folder,) = root.glob("*.dist-info")
        for name, text in (debian_texts(packages) | nanobind_texts()).items():
            path = folder / "licenses" / "third-party" / f"{name}.txt"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
