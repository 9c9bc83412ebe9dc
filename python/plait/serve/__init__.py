"""`plait serve`: models behind the Open Inference Protocol and OpenAI's API."""

import importlib.util

for _library in ("starlette", "uvicorn", "prometheus_client", "huggingface_hub", "jinja2", "tokenizers"):
    if importlib.util.find_spec(_library) is None:
        raise ModuleNotFoundError(f"plait serve needs {_library}: pip install 'plait[serve]'", name=_library)
