"""plait.ray on a real local Ray instance, which runs in namespaces of its own: see jobs.py."""

import itertools
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import plait
import plait.ray
from examples.ray_embeddings import embed_parquet
from graphs import ROOT, convolutional, normal

IMAGES = normal(64, 3, 8, 8)
SENTENCES = [
    " ".join(words)
    for words in itertools.product(
        ["The cat", "A ferry", "My neighbour's old dog", "Nobody"],
        ["sleeps", "waits in the rain", "left early"],
        ["today.", "again, as it did on every other Tuesday.", "here."],
    )
]
# With a namespace of processes too, nothing of Ray's outlives the test.
ISOLATED = "unshare --map-root-user --net --pid --mount-proc --kill-child".split()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray")
    model = onnx.load_from_string(convolutional())
    onnx.save(model, folder / "net.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    np.save(folder / "images.npy", IMAGES)
    pq.write_table(
        pa.table({"id": range(len(SENTENCES)), "sentence": SENTENCES}), folder / "sentences.parquet"
    )
    (folder / "minilm").symlink_to(embed_parquet.download())  # while there is a network
    # Ray's sockets lie in its folder, so the path of that must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        paths = [ROOT / "examples" / "ray_embeddings", Path(plait.__file__).absolute().parents[1]]
        environment = {
            **{name: x for name, x in os.environ.items() if not name.startswith("RAY_")},
            "PYTHONPATH": os.pathsep.join(map(str, paths)),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_TMPDIR": temporary,
            "HOME": temporary,  # Ray writes there too
        }
        command = [*ISOLATED, sys.executable, Path(__file__).with_name("jobs.py"), folder]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr[-5000:]
    return folder


def checked_job(folder, name):
    """Its rows and the processes that loaded the model, once the rows have proved equal to this process's."""
    rows, loads = pickle.loads((folder / "results.pickle").read_bytes())[name]
    model = plait.load(convolutional())
    expected = np.concatenate([model.run({"image": batch})["scores"] for batch in np.split(IMAGES, 16)])
    assert [row["id"] for row in rows] == list(range(len(IMAGES)))
    np.testing.assert_array_equal([row["scores"] for row in rows], expected)
    return rows, loads


def test_an_actor_loads_once_uses_its_cpus_and_gives_the_bits_of_a_single_process(folder):
    rows, loads = checked_job(folder, "whole")
    assert [*{row["process"] for row in rows}] == loads
    assert all("3 threads" in row["device"] for row in rows)


def test_killing_an_actor_in_mid_job_loses_no_row(folder):
    rows, loads = checked_job(folder, "killed")
    killed = int((folder / "killed").read_text())
    assert killed in loads
    assert rows[37]["process"] != killed
    assert len(loads) == len(set(loads)) <= 3
    assert all("1 thread" in row["device"] for row in rows)


def test_the_example_embeds_a_parquet_file_as_a_single_process_does(folder):
    table = pq.read_table(folder / "embedded").to_pydict()
    order = np.argsort(table["id"])
    assert [table["sentence"][i] for i in order] == SENTENCES
    expected = embed_parquet.Embedder(*embed_parquet.read(folder / "minilm"))({"sentence": SENTENCES})[
        "embedding"
    ]
    # Ray cuts the batches, and their sizes may change the last places.
    np.testing.assert_allclose(np.array(table["embedding"])[order], expected, atol=1e-5)


def test_outside_ray_a_predictor_swaps_input_columns_for_outputs_and_names_a_missing_one():
    predictor = plait.ray.Predictor(convolutional(), outputs=["flat"])
    assert list(predictor({"id": np.arange(2), "image": IMAGES[:2]})) == ["id", "flat"]
    with pytest.raises(plait.InputError, match=r"takes \['image'\], but the batch has the columns \['id'\]"):
        predictor({"id": np.arange(2)})
