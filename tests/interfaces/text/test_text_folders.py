"""Which files plait.text takes from a folder or the hub, and what it reads in them."""

import shutil
import subprocess
import sys

import huggingface_hub
import onnx
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError, OfflineModeIsEnabled

import plait.text
from language import CONTEXT, END, MODELS, copy, edit, user

CONCAT = MODELS / "llama" / "onnx" / "model.onnx"


def answer(model, **sampling):
    return list(model.generate_ids([9, 10, 11], stop_ids=[], max_tokens=16, **sampling))


def with_graphs(folder, *names):
    copy(folder, graphs=None)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CONCAT, folder / name)
    return folder


@pytest.mark.parametrize(
    "names",
    [
        ["onnx/model_q4.onnx", "onnx/model.onnx", "onnx/model_q4f16.onnx", "onnx/model_bnb4.onnx"],
        ["onnx/model.onnx", "onnx/model_fp16.onnx", "onnx/model_quantized.onnx"],
        ["decoder_model_merged.onnx", "decoder_model.onnx", "decoder_with_past_model.onnx"],
        ["my export é.onnx"],
    ],
)
def test_the_file_that_suits_a_cpu_is_chosen(tmp_path, names):
    assert plait.text.load(with_graphs(tmp_path, *names)).file == names[0]


def test_of_several_builds_the_4_bit_one_for_the_cpu_is_chosen(tmp_path):
    for graphs, into in (("int4", "a/cuda-int4"), ("fp32", "b/cpu-fp32"), ("int4", "b/cpu-int4")):
        copy(tmp_path, graphs=graphs, into=into)
    assert plait.text.load(tmp_path).file == "b/cpu-int4/model.onnx"


def test_a_file_can_be_named_in_each_natural_way(tmp_path):
    with_graphs(tmp_path, "onnx/model_q4.onnx", "onnx/model.onnx")
    for arguments in (
        (tmp_path, "onnx/model.onnx"),
        (str(tmp_path), "model.onnx"),
        (tmp_path, tmp_path / "onnx" / "model.onnx"),
        (tmp_path / "onnx", "model.onnx"),
        (tmp_path / "onnx" / "model.onnx",),
    ):
        assert plait.text.load(*arguments).file == "onnx/model.onnx"
    with pytest.raises(plait.InputError, match=r"'q8\.onnx'.*onnx/model\.onnx, onnx/model_q4\.onnx"):
        plait.text.load(tmp_path, "q8.onnx")


@pytest.mark.parametrize(
    ("names", "error", "message"),
    [
        (
            ["model.safetensors"],
            plait.UnsupportedError,
            r"(?s)safetensors.*onnxruntime_genai\.models\.builder",
        ),
        (["tiny-Q4_0.gguf"], plait.UnsupportedError, r"(?s)GGUF.*onnxruntime_genai\.models\.builder"),
        (
            ["encoder_model.onnx", "decoder_model.onnx"],
            plait.UnsupportedError,
            r"encoder-decoder.*plait\.load",
        ),
        (["a.onnx", "b.onnx"], plait.InputError, r"choose one.*a\.onnx, b\.onnx"),
        ([], plait.ModelError, r"no \.onnx file"),
    ],
)
def test_a_folder_with_no_decoder_to_run_says_what_to_do(tmp_path, names, error, message):
    with pytest.raises(error, match=message):
        plait.text.load(with_graphs(tmp_path, *names))


def test_a_gguf_file_and_a_wrong_path_say_what_to_do(tmp_path):
    with pytest.raises(plait.UnsupportedError, match="GGUF"):
        plait.text.load(with_graphs(tmp_path, "model.onnx", "tiny.gguf") / "tiny.gguf")
    with pytest.raises(plait.InputError, match=r"does not exist.*hub id"):
        plait.text.load(str(tmp_path / "missing"))


@pytest.mark.parametrize(
    "name", ["genai_config.json", "config.json", "tokenizer.json", "tokenizer_config.json"]
)
def test_a_damaged_file_is_named(tmp_path, name):
    (copy(tmp_path) / name).write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(plait.ModelError, match=f"cannot read {name}"):
        plait.text.load(tmp_path)


def test_a_value_that_is_no_number_is_named(tmp_path):
    edit(copy(tmp_path) / "tokenizer_config.json", model_max_length="n/a")
    with pytest.raises(plait.ModelError, match="model_max_length is 'n/a'"):
        plait.text.load(tmp_path)


def test_files_saved_on_windows_give_the_same_prompt(tmp_path):
    for path in [*copy(tmp_path).glob("*.json"), tmp_path / "chat_template.jinja"]:
        path.write_text(path.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    expected = plait.text.load(MODELS / "llama").encode_chat(user("Hi"))
    assert plait.text.load(tmp_path).encode_chat(user("Hi")) == expected


def test_the_folder_may_vanish_after_loading(tmp_path):
    model = plait.text.load(copy(tmp_path / "model"))
    shutil.rmtree(tmp_path / "model")
    assert "".join(model.chat(user("<|end|>"), max_tokens=16))


def test_end_ids_and_the_context_come_from_the_configuration(tmp_path):
    edit(with_graphs(tmp_path, "model.onnx") / "generation_config.json", eos_token_id=[4, 5])
    model = plait.text.load(tmp_path)
    assert (model.stop_ids, model.context) == ((2, 4, 5, END), CONTEXT)
    with pytest.raises(plait.InputError, match=f"at most {CONTEXT}"):
        plait.text.load(tmp_path, context=CONTEXT + 1)


def test_sampling_is_the_folders_unless_the_call_says_otherwise(tmp_path):
    greedy = plait.text.load(with_graphs(tmp_path, "model.onnx"))
    edit(tmp_path / "generation_config.json", do_sample=True, temperature=0.7, top_k=5)
    sampling = plait.text.load(tmp_path)
    assert answer(sampling, seed=1, top_k=None) == answer(greedy, seed=1, temperature=0.7, top_k=5)
    assert answer(sampling, temperature=0) == answer(greedy, seed=1) != answer(sampling, seed=1)
    assert answer(greedy, seed=1, top_k=5) == answer(greedy, seed=1, top_k=5, temperature=1)


class Hub:
    """Stands in for the hub's client. As in its cache, each download is a link to a file of another name."""

    def __init__(self, source, cache):
        self.source, self.blobs, self.snapshot = source, cache / "blobs", cache / "snapshots" / "main"
        self.downloaded, self.is_online = set(), True
        self.blobs.mkdir(parents=True)

    def list_repo_files(self, repository):
        if not self.is_online:
            raise OfflineModeIsEnabled("offline")
        return [str(path.relative_to(self.source)) for path in self.source.rglob("*") if path.is_file()]

    def hf_hub_download(self, repository, name):
        link = self.snapshot / name
        if name not in self.downloaded:
            self.downloaded.add(name)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(shutil.copy(self.source / name, self.blobs / str(len(self.downloaded))))
        return str(link)

    def snapshot_download(self, repository, **options):
        if not self.downloaded:
            raise LocalEntryNotFoundError("not cached")
        return str(self.snapshot)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(with_graphs(tmp_path / "source", "onnx/model.onnx", "model.safetensors"), tmp_path / "cache")
    for name in ("list_repo_files", "hf_hub_download", "snapshot_download"):
        monkeypatch.setattr(huggingface_hub, name, getattr(hub, name))
    for name, data in (("model_q4.onnx", "w" * 130), ("model_q4f16.onnx", "model_q4f16.onnx_data")):
        onnx.save(onnx.load(CONCAT), hub.source / "onnx" / name, save_as_external_data=True, location=data)
    return hub


def test_only_the_chosen_graph_and_its_data_are_downloaded(hub):
    assert answer(plait.text.load("owner/tiny")) == answer(
        plait.text.load(MODELS / "llama", "onnx/model.onnx")
    )
    large = {name for name in hub.downloaded if not name.endswith((".json", ".jinja"))}
    assert large == {"onnx/model_q4.onnx", f"onnx/{'w' * 130}"}


def test_what_was_downloaded_loads_without_the_network(hub):
    hub.is_online = False
    with pytest.raises(plait.InputError, match="'owner/tiny' is no folder, and the hub does not give it"):
        plait.text.load("owner/tiny")
    hub.is_online = True
    expected = answer(plait.text.load("owner/tiny"))
    hub.is_online = False
    assert answer(plait.text.load("owner/tiny")) == expected


@pytest.mark.parametrize("library", ["huggingface_hub", "jinja2", "tokenizers"])
def test_a_missing_library_says_what_to_install(library):
    program = f"import sys, plait.__main__ as command; sys.modules['{library}'] = None; command.main()"
    result = subprocess.run(
        [sys.executable, "-c", program, "chat"], capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 1
    assert result.stderr == f"plait: plait.text needs a current {library}: pip install 'plait[text]'\n"
