"""Compiles a kernel's `source` with its `options` into `code`, all in the current folder, for the host.

Usage: python compile.py KERNEL. Each source stays in STAND_IN_KERNELS with its options and its code, so that
it is compiled only once, and tests can hand it to the real NVRTC. STAND_IN_EDIT is "old|new".
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

kernel, source, options = sys.argv[1], Path("source").read_text(), Path("options").read_text().split()
if edit := os.environ.get("STAND_IN_EDIT"):
    source = source.replace(*edit.split("|"))
has_tensor_cores = int(options[0].rpartition("_")[2]) >= 80
flags = [option for option in options if option.startswith("-D")]
flags += ["-DHAS_TENSOR_CORES"] * (has_tensor_cores and "-DPIECES=0" not in flags and kernel == "product")
kept = Path(os.environ["STAND_IN_KERNELS"], kernel + hashlib.sha256(f"{flags}{source}".encode()).hexdigest())
if not kept.exists():
    flags += "-std=c++20 -O1 -g1 -w -shared -fPIC -fno-strict-aliasing -fno-gnu-unique -Wl,-Bsymbolic".split()
    flags += ["-fsanitize=address,alignment,bounds", "-fno-sanitize-recover"]
    subprocess.run(
        ["g++", *flags, "-include", Path(__file__).with_name("device.hpp"), "-xc++", "-", "-o", "code"],
        input=f"{source}\nSTAND_IN_EXPORT({kernel})\n".encode(),
        check=True,
    )
    shutil.copytree(".", kept)
shutil.copy(kept / "code", "code")
