"""Stands in for onnxruntime.transformers.io_binding_helper where the real package is not installed."""

import importlib
from typing import Any

import numpy as np

from plait._arrays import TYPE_NUMBERS, dtype_named
from plait.ort._description import NodeArg
from plait.ort._session import InferenceSession
from plait.ort._value import type_name

_DTYPES = {type_name(dtype): dtype for dtype in TYPE_NUMBERS}


def _dtype_of(ort_type: str) -> str:
    if ort_type not in _DTYPES:
        raise ValueError(f"{ort_type} is not a tensor of numbers")
    return _DTYPES[ort_type]


def _torch_type(dtype: str) -> Any:
    if (found := getattr(importlib.import_module("torch"), dtype, None)) is None:
        raise ValueError(f"torch has no type {dtype}")
    return found


def _type_among(arguments: list[NodeArg], what: str, name: str) -> str:
    types = {argument.name: argument.type for argument in arguments}
    if name not in types:
        raise ValueError(f"the model has no {what} '{name}'; it has {list(types)}")
    return types[name]


def _dtypes(session: InferenceSession) -> dict[str, str]:
    return {each.name: _dtype_of(each.type) for each in session.get_inputs() + session.get_outputs()}


class TypeHelper:
    """Translates between names such as "tensor(float)" and the types of numpy, torch and ONNX."""

    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return _type_among(ort_session.get_inputs(), "input", name)

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        return _type_among(ort_session.get_outputs(), "output", name)

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return dtype_named(_dtype_of(ort_type)).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return _torch_type(_dtype_of(ort_type))

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        return TYPE_NUMBERS[_dtype_of(ort_type)]

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: Any) -> Any:
        return _torch_type(np.dtype(numpy_type).name)

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> Any:
        return dtype_named(str(torch_type).removeprefix("torch.")).type

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return {name: dtype_named(dtype).type for name, dtype in _dtypes(ort_session).items()}

    @staticmethod
    def get_io_torch_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return {name: _torch_type(dtype) for name, dtype in _dtypes(ort_session).items()}

    @staticmethod
    def get_io_onnx_type_map(ort_session: InferenceSession) -> dict[str, int]:
        return {name: TYPE_NUMBERS[dtype] for name, dtype in _dtypes(ort_session).items()}
