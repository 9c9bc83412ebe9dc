"""Goes on the module path of processes that should get plait.ort when they import onnxruntime."""
