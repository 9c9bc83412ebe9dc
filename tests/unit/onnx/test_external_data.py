"""Tensors whose data lies in another file."""

import os

import numpy as np
import pytest
from onnx import TensorProto
from onnx_files import load, model_of

import plait

WEIGHTS = np.arange(2000, dtype=np.float32)
DATA = WEIGHTS.tobytes()


def external_model(location="data.bin", **entries):
    tensor = TensorProto(
        name="w", data_type=TensorProto.FLOAT, dims=WEIGHTS.shape, data_location=TensorProto.EXTERNAL
    )
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return model_of(tensor)


def save(folder, data=DATA, **entries):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "data.bin").write_bytes(data)
    (folder / "model.onnx").write_bytes(external_model(**entries).SerializeToString())
    return folder / "model.onnx"


def has_the_weights(model):
    return np.array_equal(model.run({})["y"], WEIGHTS)


def test_data_at_an_odd_offset(tmp_path):
    assert has_the_weights(plait.load(save(tmp_path, b"abc" + DATA + b"more", offset=3, length=len(DATA))))


def test_data_beyond_4_gb(tmp_path):
    path = save(tmp_path, offset=5 << 30)
    with (tmp_path / "data.bin").open("wb") as file:
        file.seek(5 << 30)
        file.write(DATA)
    assert has_the_weights(plait.load(path))


def test_a_model_named_without_a_folder(tmp_path, monkeypatch):
    save(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert has_the_weights(plait.load("model.onnx"))


def test_data_in_a_subfolder(tmp_path):
    save(tmp_path / "weights")
    assert has_the_weights(plait.load(save(tmp_path, b"", location="./weights/data.bin")))


def test_the_links_of_a_model_cache_are_followed(tmp_path):
    save(tmp_path / "blobs", location="model.onnx_data")
    snapshot = tmp_path / "snapshots" / "x"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/model.onnx")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/data.bin")
    assert has_the_weights(plait.load(snapshot / "model.onnx"))


def test_links_into_neighbouring_folders_are_followed_only_in_the_hubs_shared_store(tmp_path):
    for folder in ("aa", "bb"):
        save(tmp_path / "blobs" / folder, location="model.onnx_data")
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to("../blobs/aa/model.onnx")
    (snapshot / "model.onnx_data").symlink_to("../blobs/bb/data.bin")
    with pytest.raises(plait.ModelError, match="a link leads out"):
        plait.load(snapshot / "model.onnx")
    (tmp_path / "blobs" / ".huggingface-shared-blobs").touch()
    assert has_the_weights(plait.load(snapshot / "model.onnx"))


@pytest.fixture(
    params=["a file's link", "a folder's link", "a chain of links", "a folder with a longer name"]
)
def leaky_model(request, tmp_path):
    """An unpacked archive, whose data is a link to a private file."""
    private = tmp_path / ("archive-private" if "longer" in request.param else "private")
    save(private)
    path = save(tmp_path / "archive", location="weights/data.bin")
    weights = path.parent / "weights"
    if request.param == "a folder's link":
        weights.symlink_to(private)
        return path
    weights.mkdir()
    (weights / "next").symlink_to(private / "data.bin")
    (weights / "data.bin").symlink_to("next" if "chain" in request.param else private / "data.bin")
    return path


def test_no_link_leads_out_of_the_folder(leaky_model, monkeypatch):
    folder = leaky_model.parent
    monkeypatch.chdir(folder)
    for model, data_dir in [(leaky_model, None), ("model.onnx", None), (leaky_model.read_bytes(), folder)]:
        with pytest.raises(plait.ModelError, match=r"weights/data\.bin.*leads out of the model's folder"):
            plait.load(model, data_dir=data_dir)


def test_links_within_the_folder_and_to_the_folder_are_followed(tmp_path):
    path = save(tmp_path / "real", location="alias.bin")
    (path.parent / "alias.bin").symlink_to("data.bin")
    (tmp_path / "current").symlink_to("real")
    assert has_the_weights(plait.load(tmp_path / "current" / "model.onnx"))
    assert has_the_weights(plait.load(path.read_bytes(), data_dir=tmp_path / "current"))


def test_bytes_need_a_data_dir(tmp_path):
    save(tmp_path)
    assert has_the_weights(load(external_model(), data_dir=tmp_path))
    with pytest.raises(plait.ModelError, match=r"'data\.bin'.*data_dir"):
        load(external_model())


@pytest.mark.parametrize("optimize", [False, True])
def test_the_files_may_change_after_loading(tmp_path, optimize):
    path = save(tmp_path)
    model = plait.load(path, optimize=optimize)
    os.truncate(path, 0)
    os.truncate(tmp_path / "data.bin", 0)
    assert has_the_weights(model)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "other.bin"}, r"other\.bin': no such file"),
        ({"location": "."}, "is a folder"),
        ({"location": ""}, "no location"),
        ({"location": "data.bin\0x"}, "external data"),
        ({"data": DATA[:-1]}, "too short: it has 7999 bytes"),
        ({"data": b""}, "too short: it has 0 bytes"),
        ({"data": b"version https://git-lfs.github.com/spec/v1\n"}, "Git LFS pointer"),
        ({"offset": 1}, "too short"),
        ({"offset": 2**64 - 1}, "too short"),
        ({"offset": -1}, "offset '-1' is not a number"),
        ({"length": 12}, "length is 12 bytes.* needs 8000"),
    ],
)
def test_wrong_data_is_named(tmp_path, entries, message):
    with pytest.raises(plait.ModelError, match=f"initializer 'w': .*{message}"):
        plait.load(save(tmp_path, **entries))


@pytest.mark.parametrize("location", ["../data.bin", "a/../../data.bin"])
def test_a_location_cannot_climb_out_of_the_folder(tmp_path, location):
    save(tmp_path)
    with pytest.raises(plait.ModelError, match="climbs out"):
        plait.load(save(tmp_path / "inner", location=location))


def test_a_location_cannot_be_absolute(tmp_path):
    with pytest.raises(plait.ModelError, match="is absolute"):
        plait.load(save(tmp_path, location=tmp_path / "data.bin"))


def test_a_pipe_is_refused_rather_than_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(plait.ModelError, match="is a pipe"):
        plait.load(save(tmp_path, location="pipe"))
