"""A model's files, in a local folder or on the Hugging Face hub."""

import json
import mmap
import os
import posixpath
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError

from plait._errors import InputError, ModelError

_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")
# Published repositories keep a build at most this many folders down.
_DEEPEST = 3
# How an ONNX file names external data: the key "location", and then the length of its value.
_LOCATION = re.compile(rb"\n\x08location\x12([\x80-\xff]?[\x00-\x7f])")


class Folder:
    """The names of the files, relative to the root. A file of the hub is downloaded when it is first read."""

    def __init__(self, label: str, names: Iterable[str], fetch: Callable[[str], Path]) -> None:
        self.label = label
        self.names = frozenset(names)
        self._fetch = fetch

    def nearest(self, name: str, model: str) -> str | None:
        """The file of this name beside the model, or else in the closest folder above it."""
        candidates = (str(parent / name) for parent in Path(model).parents)
        return next((candidate for candidate in candidates if candidate in self.names), None)

    def read_text(self, name: str) -> str:
        try:
            return self._fetch(name).read_text(encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise ModelError(f"{self.label}: cannot read {name}: {error}") from None

    def read_json(self, name: str | None) -> dict[str, Any]:
        """Empty if there is no such file."""
        content: dict[str, Any] = {} if name is None else self._read_json_as(name, dict)
        return content

    def read_json_list(self, name: str) -> list[Any]:
        content: list[Any] = self._read_json_as(name, list)
        return content

    def _read_json_as(self, name: str, kind: type) -> Any:
        try:
            content = json.loads(self._fetch(name).read_bytes())
        except (OSError, ValueError) as error:
            raise ModelError(f"{self.label}: cannot read {name} as JSON: {error}") from None
        if not isinstance(content, kind):
            expected = "an object" if kind is dict else "a list"
            raise ModelError(f"{self.label}: {name} holds a {type(content).__name__}; expected {expected}")
        return content

    def model_path(self, model: str) -> Path:
        return self._fetch(model)

    def fetched_root(self, model: str, others: Iterable[str]) -> Path:
        """A folder on this machine that has the model, and the nearest files of these names."""
        for name in filter(None, (self.nearest(other, model) for other in others)):
            self._fetch(name)
        return self.model_path(model).parents[model.count("/")]


class _HubFolder(Folder):
    def __init__(self, repository: str, names: Iterable[str]) -> None:
        super().__init__(repository, names, self._download)

    def _download(self, name: str) -> Path:
        try:
            return Path(huggingface_hub.hf_hub_download(self.label, name))
        except OSError as error:
            raise ModelError(f"{self.label}: cannot download {name}: {error}") from error

    def model_path(self, model: str) -> Path:
        """Downloads the model's external data too."""
        path = self._download(model)
        beside = posixpath.dirname(model)
        wanted = {posixpath.normpath(posixpath.join(beside, name)) for name in _external_data(path)}
        for name in sorted(wanted & self.names):
            self._download(name)
        return path


def _external_data(model: Path) -> set[str]:
    if model.stat().st_size == 0:
        return set()
    names = set()
    with open(model, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for match in _LOCATION.finditer(content):
            length = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(match[1]))
            names.add(os.fsdecode(content[match.end() : match.end() + length]))
    return names


def _local(root: Path, label: str) -> Folder:
    names: list[str] = []
    for parent, folders, files in os.walk(root, followlinks=True):
        relative = Path(parent).relative_to(root)
        folders[:] = [name for name in folders if not name.startswith(".") and len(relative.parts) < _DEEPEST]
        names += (str(relative / name) for name in files if not name.startswith("."))
    return Folder(label, names, root.joinpath)


def _hub(repository: str) -> Folder:
    try:
        return _HubFolder(repository, huggingface_hub.list_repo_files(repository))
    except (RepositoryNotFoundError, HFValidationError):
        raise InputError(
            f"'{repository}' is neither a folder nor a model on the hub; a private one needs: hf auth login"
        ) from None
    except Exception as error:  # A lost connection has the types of the hub's HTTP client.
        try:
            cached = huggingface_hub.snapshot_download(repository, allow_patterns=[], local_files_only=True)
        except OSError:
            raise InputError(f"'{repository}' is no folder, and the hub does not give it: {error}") from error
        return _local(Path(cached), repository)


def open_folder(source: str | os.PathLike[str]) -> tuple[Folder, str | None]:
    """Also gives the model's name within the folder, if `source` is a file."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a model must be a folder or a hub id, not a {type(source).__name__}")
    label = os.fspath(source)
    path = Path(os.path.abspath(os.path.expanduser(label)))
    if label and os.path.exists(path):
        root = path if path.is_dir() else path.parent
        # transformers.js keeps the graphs in onnx/, and the tokenizer above that.
        if root.name == "onnx" and not (root / "tokenizer.json").exists():
            root = root.parent
        return _local(root, label), None if path.is_dir() else str(path.relative_to(root))
    if isinstance(source, str) and _HUB_ID.fullmatch(source):
        return _hub(source), None
    raise InputError(f"'{label}' does not exist; expected a model's folder, or a hub id such as owner/name")
