"""Imported in onnxruntime's place. An import returns whatever it leaves in sys.modules under its name."""

import plait.ort

if __name__ == "onnxruntime":
    plait.ort.install()
