"""plait's benchmark against other runtimes. `python -m bench --help` lists its options."""

import os

# Before any module imports onnxruntime, and for the workers too.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
