"""Where onnxruntime defines its Python classes."""

from plait.ort._absent import SparseTensor
from plait.ort._binding import IOBinding
from plait.ort._devices import OrtDevice
from plait.ort._session import InferenceSession
from plait.ort._value import OrtValue

Session = InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtDevice", "OrtValue", "Session", "SparseTensor"]
