"""Rewrites the list in docs/operators.md from what the built package accepts.

Usage: PYTHONPATH=build/python python scripts/list_operators.py
"""

import re
import textwrap
from pathlib import Path

import onnx
from onnx import helper

import plait

PAGE = Path(__file__).resolve().parents[1] / "docs" / "operators.md"
ONNX_OPERATORS = sorted({schema.name for schema in onnx.defs.get_all_schemas() if schema.domain == ""})
GENERATED = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end -->)", re.DOTALL)


def is_implemented(operator: str) -> bool:
    """A node with no inputs is wrong for an operator that plait knows, and unsupported for any other."""
    node = helper.make_node(operator, [], ["y"])
    graph = helper.make_graph([node], "probe", [], [helper.make_empty_tensor_value_info("y")])
    try:
        plait.load(helper.make_model(graph).SerializeToString())
    except plait.UnsupportedError:
        return False
    except plait.ModelError:
        pass
    return True


def section(title: str, operators: list[str]) -> str:
    return f"## {title} ({len(operators)})\n\n{textwrap.fill(', '.join(operators), 110)}\n\n"


def current_page() -> str:
    implemented = [operator for operator in ONNX_OPERATORS if is_implemented(operator)]
    missing = [operator for operator in ONNX_OPERATORS if operator not in implemented]
    lists = "\n" + section("Implemented", implemented) + section("Not implemented", missing)
    return GENERATED.sub(lists, PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(current_page())
