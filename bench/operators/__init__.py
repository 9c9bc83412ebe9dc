"""Every operator beside onnxruntime's. `python -m bench.operators --help` lists the options."""
