"""The list of operators in the docs."""

from scripts import list_operators


def test_the_probe_tells_implemented_operators_from_others():
    assert list_operators.is_implemented("Conv")
    assert list_operators.is_implemented("Constant")
    assert not list_operators.is_implemented("NoSuchOperator")


def test_the_page_is_current():
    assert list_operators.PAGE.read_text() == list_operators.current_page(), "run scripts/list_operators.py"
