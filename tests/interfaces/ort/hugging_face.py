"""Runs sentence-transformers and optimum, unmodified, on plait and on onnxruntime, and compares them.

Usage: python hugging_face.py FOLDER, which keeps the exported models.
`make test-clients` installs what it needs.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

SENTENCES = ["A plait is made of three strands.", "The film was dull, and far too long.", "What a joy!"]
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
GENERATOR = "distilbert/distilgpt2"


def export(folder):
    from optimum.onnxruntime import ORTModelForCausalLM, ORTModelForSequenceClassification
    from sentence_transformers import SentenceTransformer
    from transformers import AutoTokenizer

    SentenceTransformer(ENCODER, backend="onnx", model_kwargs={"export": True}).save(str(folder / "encoder"))
    for kind, name, place in (
        (ORTModelForSequenceClassification, CLASSIFIER, "classifier"),
        (ORTModelForCausalLM, GENERATOR, "generator"),
    ):
        kind.from_pretrained(name, export=True).save_pretrained(folder / place)
        AutoTokenizer.from_pretrained(name).save_pretrained(folder / place)
    (folder / "exported").touch()


def answer(folder):
    from optimum.onnxruntime import ORTModelForCausalLM, ORTModelForSequenceClassification
    from sentence_transformers import SentenceTransformer
    from transformers import AutoTokenizer

    answers = {
        "embeddings": SentenceTransformer(str(folder / "encoder"), backend="onnx").encode(SENTENCES).tolist()
    }
    tokens = AutoTokenizer.from_pretrained(folder / "classifier")(
        SENTENCES, padding=True, return_tensors="pt"
    )
    prompt = AutoTokenizer.from_pretrained(folder / "generator")(SENTENCES[0], return_tensors="pt")
    for is_bound in (False, True):
        suffix = " with an IOBinding" if is_bound else ""
        model = ORTModelForSequenceClassification.from_pretrained(
            folder / "classifier", use_io_binding=is_bound
        )
        answers[f"logits{suffix}"] = model(**tokens).logits.tolist()
        model = ORTModelForCausalLM.from_pretrained(folder / "generator", use_io_binding=is_bound)
        answers[f"tokens{suffix}"] = model.generate(
            **prompt, min_new_tokens=32, max_new_tokens=32, do_sample=False
        ).tolist()
    maps = Path("/proc/self/maps").read_text()
    print(
        json.dumps([answers, [name for name in ("libplait", "onnxruntime_pybind11_state") if name in maps]])
    )


def compare(folder):
    if not (folder / "exported").exists():
        subprocess.run([sys.executable, __file__, folder, "export"], check=True)
    (ours, our_libraries), (theirs, their_libraries) = (
        json.loads(subprocess.check_output([sys.executable, *runner, __file__, folder, "answer"]))
        for runner in (["-m", "plait.ort"], [])
    )
    assert (our_libraries, their_libraries) == (["libplait"], ["onnxruntime_pybind11_state"])
    # plait.text needs a newer tokenizers than these clients do, so it runs in the tests' own environment.
    script = (
        f"import plait.text; print(plait.text.load({str(folder / 'encoder')!r}).embed({SENTENCES}).tolist())"
    )
    path = {"PYTHONPATH": os.environ["PYTHONPATH"].partition(os.pathsep)[2]}
    ours["plait.text"] = json.loads(
        subprocess.check_output([os.environ["TEST_PYTHON"], "-c", script], env=os.environ | path)
    )
    theirs["plait.text"] = theirs["embeddings"]
    for name, expected in theirs.items():
        print(f"{name}: the largest difference is {np.abs(np.subtract(ours[name], expected)).max():.1e}")
        np.testing.assert_allclose(ours[name], expected, rtol=0, atol=1e-4)


if __name__ == "__main__":
    {"export": export, "answer": answer, "": compare}["".join(sys.argv[2:])](Path(sys.argv[1]))
