"""What a model was loaded from, kept so that it can be pickled: it holds its weights only in packed form."""

import contextlib
import os
import stat
import weakref
from collections.abc import Iterable, Iterator

from plait._errors import ModelError

Path = str | os.PathLike[str]

# Files up to this total are kept in memory, so that a small model needs no descriptor.
_MOST_COPIED = 1 << 20
# Some exporters write a file for each tensor, which would use up the process's descriptors.
_MOST_OPEN = 16
_open_descriptors: set[int] = set()


def _may_open_another() -> bool:
    """All models together take at most a quarter of the descriptors that the process may have."""
    return len(_open_descriptors) < os.sysconf("SC_OPEN_MAX") // 4


def _close(descriptor: int) -> None:
    _open_descriptors.discard(descriptor)
    os.close(descriptor)


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class _File:
    """A file as it is now. One that is held open costs no memory, and outlives its name."""

    def __init__(self, path: Path, hold: bool) -> None:
        self._path = os.path.realpath(path)
        self._identity: tuple[int, ...] | None = None
        self.descriptor: int | None = None
        # The model has loaded; only pickling it should fail for want of the file.
        with contextlib.suppress(OSError):
            status = os.stat(path)
            if stat.S_ISREG(status.st_mode):
                self._identity = _identity(status)
                if hold and _may_open_another():
                    self.descriptor = os.open(path, os.O_RDONLY)
                    _open_descriptors.add(self.descriptor)
                    weakref.finalize(self, _close, self.descriptor).atexit = False

    def read(self) -> bytes:
        refusal = f"the model cannot be pickled, since '{self._path}'"
        if self._identity is None:
            raise ModelError(f"{refusal} cannot be read a second time")
        try:
            if self.descriptor is None:
                with open(self._path, "rb") as file:
                    content, status = file.read(), os.fstat(file.fileno())
            else:
                content, status = _read_all(self.descriptor), os.fstat(self.descriptor)
        except OSError as error:
            raise ModelError(f"{refusal} cannot be read: {error.strerror}") from None
        if _identity(status) != self._identity:
            raise ModelError(f"{refusal} has changed since it was loaded")
        return content


def _read_all(descriptor: int) -> bytes:
    """Leaves the position alone, since threads and forked children share it."""
    parts, offset, size = [], 0, os.fstat(descriptor).st_size
    while offset < size and (part := os.pread(descriptor, size - offset, offset)):
        parts.append(part)
        offset += len(part)
    return b"".join(parts)


def _read(kept: bytes | _File) -> bytes:
    return kept if isinstance(kept, bytes) else kept.read()


def _keep(paths: list[Path]) -> list[bytes | _File]:
    with contextlib.suppress(OSError, ModelError):
        if sum(map(os.path.getsize, paths)) <= _MOST_COPIED:
            return [_File(path, hold=False).read() for path in paths]
    return [_File(path, hold=count < _MOST_OPEN) for count, path in enumerate(paths)]


class Source:
    """A model's file or bytes, and the files of its external data."""

    def __init__(
        self, model: Path | bytes | bytearray | memoryview, data_dir: Path | None, data_files: Iterable[Path]
    ) -> None:
        paths = list(data_files)
        if isinstance(model, str | os.PathLike):
            self._model, *data = _keep([model, *paths])
            data_dir = os.path.dirname(model) if data_dir is None else data_dir
        else:
            self._model, data = bytes(model), _keep(paths)
        self._data = {
            os.path.relpath(path, data_dir or "."): kept for path, kept in zip(paths, data, strict=True)
        }

    def read(self) -> tuple[bytes, dict[str, bytes]]:
        """The model, and its external data by location."""
        return _read(self._model), {location: _read(kept) for location, kept in self._data.items()}

    def adopt(self, data: dict[str, bytes]) -> None:
        """Keeps in memory those files that have been deleted, and are not held open."""
        for location, kept in self._data.items():
            if isinstance(kept, _File) and kept.descriptor is None:
                self._data[location] = data[location]


@contextlib.contextmanager
def unpacked(data: dict[str, bytes]) -> Iterator[str]:
    """A temporary folder with these files."""
    import tempfile  # slow to import, and seldom needed

    with tempfile.TemporaryDirectory(prefix="plait-", ignore_cleanup_errors=True) as folder:
        for location, content in data.items():
            path = os.path.join(folder, location)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                file.write(content)
        yield folder
