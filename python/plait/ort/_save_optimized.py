"""A script that has the real onnxruntime save an optimised model: see `_tools.save_optimized`."""

import pickle
import sys


def main() -> None:
    # Ahead of any redirect.
    sys.path.insert(0, sys.argv[1])
    import onnxruntime

    request = pickle.load(sys.stdin.buffer)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = request["target"]
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel(request["level"])
    for key, value in request["entries"].items():
        options.add_session_config_entry(key, value)
    for name, size in request["sizes"].items():
        options.add_free_dimension_override_by_name(name, size)
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in request["external"].values()]
    if values:
        options.add_external_initializers(list(request["external"]), values)
    onnxruntime.InferenceSession(request["source"], options, **request["keywords"])


if __name__ == "__main__":
    main()
