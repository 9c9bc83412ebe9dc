"""Rewrites the list in docs/operators.md from what the built package accepts.

Usage: PYTHONPATH=build/python python scripts/list_operators.py
"""

import re
import textwrap
from pathlib import Path

import onnx
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

import plait

PAGE = Path(__file__).resolve().parents[1] / "docs" / "operators.md"
ONNX_OPERATORS = sorted({schema.name for schema in onnx.defs.get_all_schemas() if schema.domain == ""})
ML_OPERATORS = sorted(
    {schema.name for schema in onnx.defs.get_all_schemas() if schema.domain == "ai.onnx.ml"}
)
# Those that onnxruntime runs on the CPU, and those that its tools write for diffusion models on a GPU.
MICROSOFT_OPERATORS = sorted(
    {kernel.op_name for kernel in get_all_opkernel_def() if kernel.domain == "com.microsoft"}
    | {"BiasAdd", "BiasSplitGelu", "GroupNorm", "NhwcConv", "RelativePositionBias", "SkipGroupNorm"}
)
GENERATED = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end -->)", re.DOTALL)


def is_implemented(operator: str, domain: str = "") -> bool:
    """A node with no inputs is wrong for an operator that plait knows, and unsupported for any other."""
    node = helper.make_node(operator, [], ["y"], domain=domain)
    graph = helper.make_graph([node], "probe", [], [helper.make_empty_tensor_value_info("y")])
    opset = helper.make_opsetid(domain, 1 if domain else onnx.defs.onnx_opset_version())
    try:
        plait.load(helper.make_model(graph, opset_imports=[opset]).SerializeToString())
    except plait.UnsupportedError:
        return False
    except plait.ModelError:
        pass
    return True


def section(domain: str, operators: list[str]) -> str:
    implemented = [operator for operator in operators if is_implemented(operator, domain)]
    missing = [operator for operator in operators if operator not in implemented]
    lists = [
        textwrap.fill(f"**{title} ({len(names)}):** {', '.join(names)}", 110) + "\n\n"
        for title, names in (("Implemented", implemented), ("Not implemented", missing))
        if names
    ]
    return f"## In {domain or 'the default domain'}\n\n{''.join(lists)}"


def current_page() -> str:
    domains = {"": ONNX_OPERATORS, "ai.onnx.ml": ML_OPERATORS, "com.microsoft": MICROSOFT_OPERATORS}
    lists = "\n" + "".join(section(*pair) for pair in domains.items())
    return GENERATED.sub(lists, PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(current_page())
