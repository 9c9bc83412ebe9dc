"""Servers on loopback, and the folder of an embedding model. The tests use these too."""

import contextlib
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download

_START_SECONDS = 120


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    port: int
    log: Path

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"


@contextlib.contextmanager
def started(command: Sequence[object], environment: Mapping[str, str] | None = None) -> Iterator[Server]:
    """The command takes a free port, and says which when it is ready."""
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen([*map(str, command)], stdout=log, stderr=log, env=environment)
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not (
                found := re.search(rb"listening on http://[\d.]+:([1-9]\d*)", Path(log.name).read_bytes())
            ):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start: {Path(log.name).read_text()}")
                time.sleep(0.02)
            yield Server(process, int(found[1]), Path(log.name))
        finally:
            process.kill()
            process.wait()


def plait_serve(
    *arguments: object, environment: Mapping[str, str] | None = None
) -> contextlib.AbstractContextManager[Server]:
    return started([sys.executable, "-m", "plait", "serve", "--port", 0, *arguments], environment)


def minilm_folder(parent: Path) -> Path:
    """sentence-transformers/all-MiniLM-L6-v2, with Xenova's export of its weights."""
    folder = parent / "minilm"
    settings = (
        "1_Pooling/config.json modules.json sentence_bert_config.json config.json tokenizer.json".split()
    )
    files = dict.fromkeys(settings, "sentence-transformers") | {"onnx/model.onnx": "Xenova"}
    for name, owner in files.items():
        if not (folder / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).unlink(missing_ok=True)
            (folder / name).symlink_to(hf_hub_download(f"{owner}/all-MiniLM-L6-v2", name))
    return folder
