"""Where onnxruntime defines its Python classes."""

from plait.ort._binding import IOBinding
from plait.ort._session import InferenceSession
from plait.ort._value import OrtValue

__all__ = ["IOBinding", "InferenceSession", "OrtValue"]
