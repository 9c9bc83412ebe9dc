"""Loads the clients in C and C++ of tests/unit/function/clients.h, and builds models with custom nodes."""

import ctypes

import onnx

import plait  # noqa: F401, so that the clients find the library that it has loaded
from graphs import ROOT, build


def register_clients():
    clients = ctypes.CDLL(ROOT / "build" / "tests" / "libfunction_clients.so")
    assert clients.register_c_client() == 0
    clients.register_cpp_client()


def custom(graph, **keywords):
    """As graphs.encode, for a graph that uses other domains."""
    model = build(graph, **keywords)
    domains = {node.domain for node in model.graph.node} - {""}
    model.opset_import.extend(onnx.helper.make_opsetid(domain, 1) for domain in domains)
    return model.SerializeToString()
