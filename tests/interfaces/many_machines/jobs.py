"""Runs jobs on a real Ray instance, and pickles what they gave: python jobs.py FOLDER

Ray looks for outside addresses when it starts, so this refuses to run unless its network is only loopback.
"""

import fcntl
import os
import pickle
import signal
import socket
import struct
import sys
from pathlib import Path

import numpy as np


def raise_loopback():
    names = [name for _, name in socket.if_nameindex()]
    if names != ["lo"]:
        sys.exit(f"Ray must run in a network namespace with only loopback, but this one has {names}")
    set_flags, up = 0x8914, 1  # SIOCSIFFLAGS and IFF_UP
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def main(folder):
    import embed_parquet
    import ray

    import plait
    import plait.ray

    class Witness(plait.ray.Predictor):
        """Notes its process and threads, and kills the first actor that gets the row `fatal`."""

        def __init__(self, model, fatal):
            super().__init__(model)
            self.fatal = fatal
            with open(folder / "loads", "a") as loads:
                print(os.getpid(), file=loads)

        def postprocess(self, batch, outputs):
            if self.fatal in batch["id"] and not (folder / "killed").exists():
                (folder / "killed").write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            seen = {"process": os.getpid(), "device": plait.devices()[0].description}
            columns = super().postprocess(batch, outputs)
            return columns | {name: np.array([x] * len(batch["id"])) for name, x in seen.items()}

    def job(actors, cpus, fatal=-1):
        images = np.load(folder / "images.npy")
        rows = [{"id": number, "image": image} for number, image in enumerate(images)]
        mapped = ray.data.from_items(rows, override_num_blocks=8).map_batches(
            Witness,
            fn_constructor_args=[plait.load(folder / "net.onnx"), fatal],
            batch_size=4,
            compute=ray.data.ActorPoolStrategy(size=actors),
            num_cpus=cpus,
        )
        rows = sorted(mapped.take_all(), key=lambda row: row["id"])
        loads = list(map(int, (folder / "loads").read_text().split()))
        (folder / "loads").unlink()
        return rows, loads

    ray.init(
        address="local",
        num_cpus=4,
        num_gpus=0,
        include_dashboard=False,
        object_store_memory=2**29,
        _node_ip_address="127.0.0.1",
    )
    results = {"whole": job(actors=1, cpus=3), "killed": job(actors=2, cpus=1, fatal=37)}
    arguments = [
        folder / "sentences.parquet",
        folder / "embedded",
        "--files",
        folder / "minilm",
        "--actors",
        1,
    ]
    embed_parquet.main(list(map(str, arguments)))
    ray.shutdown()
    (folder / "results.pickle").write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    raise_loopback()
    main(Path(sys.argv[1]))
