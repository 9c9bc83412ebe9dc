"""Switches a whole Python environment to plait.ort, and back, through a .pth file in its site-packages."""

import os
import shutil
import site
import sysconfig
from pathlib import Path

from plait.ort._install import REDIRECT
from plait.ort._process import VERSION

_NAME = "plait-ort-redirect"


def _own_site() -> Path:
    return Path(sysconfig.get_path("purelib"))


def _sites() -> list[Path]:
    """Where the switch may lie, in the order in which pip would install."""
    return [_own_site(), *([Path(site.getusersitepackages())] if site.ENABLE_USER_SITE else [])]


def enable() -> Path:
    """Returns the file that does it. Nothing of a real onnxruntime's is touched."""
    packages = _own_site() if os.access(_own_site(), os.W_OK) else _sites()[-1]
    folder = packages / _NAME
    module, listing = folder / "module", folder / "listing"
    shutil.rmtree(folder, ignore_errors=True)
    module.mkdir(parents=True)
    (module / "onnxruntime").symlink_to(Path(REDIRECT, "onnxruntime"))

    details = listing / f"onnxruntime-{VERSION}.dist-info"
    details.mkdir(parents=True)
    shutil.copyfile(Path(REDIRECT, "onnxruntime.egg-info", "PKG-INFO"), details / "METADATA")
    (details / "RECORD").write_text(f"{details.name}/METADATA,,\n{details.name}/RECORD,,\n")

    # The module comes first on the path. Its listing comes last, so that pip still sees, upgrades and
    # removes a real onnxruntime. Once plait is uninstalled, the file does nothing.
    switch = packages / f"{_NAME}.pth"
    switch.write_text(
        f"import os, sys; os.path.isdir({REDIRECT!a}) and {str(module)!a} not in sys.path and "
        f"(sys.path.insert(0, {str(module)!a}), sys.path.append({str(listing)!a}))\n"
    )
    return switch


def disable() -> list[Path]:
    """Returns the files that it has removed."""
    removed = []
    for packages in _sites():
        if (switch := packages / f"{_NAME}.pth").exists():
            switch.unlink()
            removed.append(switch)
        shutil.rmtree(packages / _NAME, ignore_errors=True)
    return removed
