"""Models that are Hugging Face folders or hub ids."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tokenizers import Tokenizer

import plait.text as library
from bench.serve.processes import minilm_folder
from graphs import encode, identity, normal
from language import MODELS, copy, user

ANY_RGB = "float[1, 3, height, width]"
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
NORMALIZED = {"image_mean": MEAN, "image_std": STD}
BILINEAR, BICUBIC = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC


def folder_with(model, file="model.onnx", **configurations):
    (Path("folder") / file).parent.mkdir(parents=True, exist_ok=True)
    (Path("folder") / file).write_bytes(model)
    for name, content in configurations.items():
        Path(f"folder/{name}.json").write_text(json.dumps(content))
    return "folder"


@pytest.fixture
def photo(plait):
    """101 wide and 70 high, and smooth as photographs are."""
    coarse = np.random.default_rng(0).integers(0, 256, (14, 20, 3), dtype=np.uint8)
    image = Image.fromarray(coarse).resize((101, 70), BILINEAR)
    image.save("photo.png")
    return image


# Each has the size, the filter and the box that transformers' processor of that name arrives at.
@pytest.mark.parametrize(
    ("config", "size", "resample", "box"),
    [
        ({"size": 32}, (32, 32), BILINEAR, None),
        (
            {
                "feature_extractor_type": "ConvNextFeatureExtractor",
                "size": 28,
                "crop_pct": 0.875,
                "resample": 3,
            },
            (46, 32),
            BICUBIC,
            (9, 2, 37, 30),
        ),
        (
            {
                "image_processor_type": "CLIPImageProcessorFast",
                "size": {"shortest_edge": 30},
                "crop_size": 28,
            },
            (43, 30),
            BICUBIC,
            (7, 1, 35, 29),
        ),
        (
            {"image_processor_type": "ViTImageProcessor", "size": {"height": 90, "width": 20}, "resample": 3},
            (20, 90),
            BICUBIC,
            None,
        ),
    ],
)
def test_a_folders_own_preprocessing_is_used(plait, photo, config, size, resample, box):
    folder = folder_with(
        identity(ANY_RGB),
        "onnx/model.onnx",
        preprocessor_config=config | NORMALIZED,
        config={"model_type": "vit"},
    )
    plait("run", folder, "photo.png", "--output", "o.npy")
    found = np.load("o.npy")[0].transpose(1, 2, 0) * STD + MEAN
    np.testing.assert_allclose(found * 255, photo.resize(size, resample).crop(box), atol=1.3)


def test_flags_override_the_folder_and_its_scale_is_kept(plait, photo):
    config = {
        "image_processor_type": "ViTImageProcessor",
        "size": 32,
        "do_rescale": False,
        "do_normalize": False,
    }
    plait(
        "run",
        folder_with(identity(ANY_RGB), preprocessor_config=config),
        "photo.png",
        "--resize",
        "70x101",
        "--output",
        "o.npy",
    )
    np.testing.assert_allclose(np.load("o.npy")[0].transpose(1, 2, 0), photo, atol=1e-3)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (None, "has no preprocessor_config.json"),
        ({"image_processor_type": "LevitImageProcessor"}, "the steps of LevitImageProcessor are not known"),
        ({"image_processor_type": "ViTImageProcessor", "size": 8, "resample": 1}, "resample is 1"),
        ({"image_processor_type": "ViTImageProcessor"}, "'size' not found"),
    ],
)
def test_steps_that_are_not_known_are_not_guessed(plait, photo, config, message):
    folder = folder_with(identity(ANY_RGB), **({"preprocessor_config": config} if config else {}))
    assert message in plait("run", folder, "photo.png", status=1).stderr
    assert "y: float32 1x3x224x224" in plait("run", folder, "photo.png", "--preprocess", "imagenet").stdout


@pytest.mark.parametrize(
    ("problem", "chances"), [(None, [0.8808, 0.1192]), ("multi_label_classification", [0.8808, 0.5])]
)
def test_a_classifier_answers_with_the_labels_of_its_config(plait, problem, chances):
    config = {
        "architectures": ["NetForImageClassification"],
        "id2label": {"1": "dog", "0": "cat"},
        "problem_type": problem,
    }
    folder = folder_with(identity("float[1, 2]"), config=config)
    np.save("x.npy", np.float32([[0, 2]]))
    expected = f"  {chances[0]:.4f}  dog\n  {chances[1]:.4f}  cat\n"
    assert plait("run", folder, "x.npy").stdout == expected
    assert plait("run", "folder/model.onnx", "x.npy", "--labels", "folder/config.json").stdout == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"hidden_size": 2}', "no id2label"),
        ('{"id2label": {"0": "a", "2": "b"}}', "none for class 1"),
        ('{"id2label": {', "not valid"),
    ],
)
def test_labels_in_wrong_json_are_refused(plait, content, message):
    Path("config.json").write_text(content)
    assert message in plait("run", "net.onnx", "--labels", "config.json", status=1).stderr


def test_a_folder_with_several_models_or_none_says_what_to_do(plait):
    Path("folder").mkdir()
    assert "optimum-cli export onnx" in plait("inspect", "folder", status=1).stderr
    for name in ("encoder.onnx", "onnx/decoder.onnx"):
        folder_with(identity("float[1]"), name)
    assert "--file: encoder.onnx, onnx/decoder.onnx" in plait("inspect", "folder", status=2).stderr
    assert "agree" in plait("check", "folder", "--file", "decoder.onnx").stdout


def test_a_hub_id_is_downloaded(package):
    result = package.json("bench", "Xenova/all-MiniLM-L6-v2", "--shape", "1x4", "--repeat", 1)
    assert result["model"].endswith("/onnx/model.onnx")
    assert result["shapes"]["input_ids"] == [1, 4]


def classifier(architecture, body, table):
    graph = f"(int64[b, s] input_ids, int64[b, s] attention_mask) => (float logits) {{ {body} }}"
    config = {"architectures": [architecture], "id2label": {"0": "O", "1": "one", "2": "two"}}
    folder = folder_with(encode(graph, table=table, last=np.int64([2]), middle=np.int64([1])), config=config)
    tokenizer = MODELS / "llama/tokenizer.json"
    Path("folder/tokenizer.json").symlink_to(tokenizer)
    return folder, Tokenizer.from_file(tokenizer).compile()


def test_texts_and_pairs_are_classified(package):
    table = normal(320, 3)
    body = """rows = Gather(table, input_ids) seen = Cast<to = 1>(attention_mask) each = Unsqueeze(seen, last)
        kept = Mul(rows, each) logits = ReduceSum<keepdims = 0>(kept, middle)"""
    folder, tokenizer = classifier("NetForSequenceClassification", body, table)
    for flags, texts in (
        (["--text", "-a cat", "--text", "no"], ["-a cat", "no"]),
        (["--text", "q", "--pair", "a"], [("q", "a")]),
    ):
        top = package.json("run", folder, *flags, "--top", 1)["top"]
        scores = [np.exp(table[tokenizer.encode(text).ids].sum(0)) for text in texts]
        assert [each["index"] for each in top] == [each.argmax() for each in scores]
        assert [each["probability"] for each in top] == pytest.approx(
            [each.max() / each.sum() for each in scores]
        )


def test_tokens_get_their_labels(package):
    table = np.tile(np.float32([9, 0, 0]), (320, 1))
    marked = Tokenizer.from_file(MODELS / "llama/tokenizer.json").compile().token_to_id("z")
    table[marked] = [0, 0, 30]
    folder, _ = classifier("NetForTokenClassification", "logits = Gather(table, input_ids)", table)
    assert package("run", folder, "--text", "xzx").stdout == "  1.0000  two  z\n"


def test_a_text_is_embedded(package, tmp_path):
    folder = minilm_folder(tmp_path)
    result = package.json("run", folder, "--text", "A plait", "--output", "o.npy")
    np.testing.assert_array_equal([result["embedding"]], np.load("o.npy"))
    np.testing.assert_array_equal(np.load("o.npy"), library.load(folder).embed(["A plait"]))


def test_a_language_model_answers(package, tmp_path):
    folder = copy(tmp_path / "llama")
    expected = "".join(library.load(folder).chat(user("Hi"), max_tokens=256))
    assert package.json("run", folder, "--text", "Hi")["answer"] == expected
    assert (
        "--top does not apply to a language model"
        in package("run", folder, "--text", "Hi", "--top", 1, status=2).stderr
    )
    assert "in quotes" in package("run", folder, "--text", "Hi", "there", status=2).stderr
