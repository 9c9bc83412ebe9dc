"""Runs clang-tidy in parallel on the given files, or on every source file, each one once.

Usage: python scripts/tidy.py [FILE...], after `cmake --preset release`. Files in a folder `acl` are checked
only when named, after `cmake --preset arm64`.

A named file is checked alone, which also shows an include that it lacks. Without names, files are checked in
the batches in which they are compiled, which takes a third of the time.
"""

import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DATABASE = "compile_commands.json"
SETTINGS = ".clang-tidy"
# Debian's default, 14, searches the system headers too, which takes most of its time.
CLANG_TIDY = os.environ.get("CLANG_TIDY", "clang-tidy-22")
# Clang knows neither g++'s scheduling flags nor its precompiled headers.
GCC_ONLY = re.compile(r" (-fsched\S+|-Winvalid-pch|-include \S+/cmake_pch\.hxx)")


def every_source() -> list[Path]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*.cpp", "*.c"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    return [ROOT / name for name in names if (ROOT / name).exists() and not is_for_arm(Path(name))]


def is_for_arm(source: Path) -> bool:
    return source.parent.name == "acl"


def files_compiled_by(unit: Path) -> list[str]:
    """CMake's unity files each include a batch of sources."""
    return re.findall(r'#include "(.+)"', unit.read_text()) if unit.parent.name == "Unity" else [str(unit)]


def in_batches(sources: list[Path], database: Path) -> list[Path]:
    """The unity files that include these sources, and the sources that none includes."""
    units = (Path(entry["file"]) for entry in json.loads(database.read_text()))
    unit_of = {Path(file): unit for unit in units for file in files_compiled_by(unit)}
    return list(dict.fromkeys(unit_of.get(source, source) for source in sources))


def write_database(original: Path, folder: Path) -> None:
    """Keeps one command per file: clang-tidy would check a kernel again for each SIMD target."""
    commands = json.loads(original.read_text())
    by_file = {
        file: entry
        | {"file": file, "command": GCC_ONLY.sub("", entry["command"]).replace(entry["file"], file)}
        for entry in commands
        for file in [entry["file"], *files_compiled_by(Path(entry["file"]))]
    }
    (folder / DATABASE).write_text(json.dumps(list(by_file.values())))


def passes(database: str, source: Path) -> bool:
    # The flags are g++'s, and so is the last word on warnings.
    command = [CLANG_TIDY, "--quiet", "-p", database, "--extra-arg=-w", str(source)]
    # A benchmark that make compiles by itself is not in the database.
    command.append(f"--extra-arg=-I{ROOT / 'include'}")
    # Nor are the programs that tests compile against onnxruntime's headers.
    command.append(f"--extra-arg=-isystem{ROOT / 'build-onnxruntime/include/onnxruntime/core/session'}")
    # Nor is the stand-in for CUDA, whose headers pip installs.
    for package in ("cuda_nvrtc", "cuda_runtime"):
        command.append(f"--extra-arg=-isystem{sysconfig.get_path('purelib')}/nvidia/{package}/include")
    # A unity file lies in the build folder, where clang-tidy would not find its sources' settings.
    folders = Path(files_compiled_by(source)[0]).resolve().parents
    settings = next(folder / SETTINGS for folder in folders if (folder / SETTINGS).exists())
    command.append(f"--config-file={settings}")
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        print(result.stdout + result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    sources = [Path(name) for name in sys.argv[1:]] or every_source()
    build, target = ("build-arm64", "build-arm") if any(map(is_for_arm, sources)) else ("build", "configure")
    if not (ROOT / build / DATABASE).exists():
        sys.exit(f"{build}/{DATABASE} is missing; run `make {target}` first")
    if not sys.argv[1:]:
        sources = in_batches(sources, ROOT / build / DATABASE)
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(cores) as pool:
        write_database(ROOT / build / DATABASE, Path(database))
        passed = sum(pool.map(partial(passes, database), sources))
    print(f"clang-tidy: {passed} of {len(sources)} files or batches pass")
    return 0 if passed == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main())
