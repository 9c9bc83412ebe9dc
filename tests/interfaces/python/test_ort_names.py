"""plait.ort against onnxruntime, name by name."""

import importlib.metadata
import inspect
from types import ModuleType

import onnxruntime
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as their_state

import plait.ort
from plait.ort import _absent
from plait.ort.capi import onnxruntime_pybind11_state as our_state


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


# Of its submodules only `capi` is interface; the other name is a leftover of its import.
NAMES = {name for name in public(onnxruntime) if not isinstance(getattr(onnxruntime, name), ModuleType)}
NAMES -= {"import_capi_exception"}
PRESENT = sorted(NAMES - public(_absent))


def test_the_modules_have_the_same_names_and_version(record_testsuite_property):
    record_testsuite_property("onnxruntime", onnxruntime.__version__)
    assert set(plait.ort.__all__) - {"capi", "install"} == NAMES
    (stated,) = importlib.metadata.distributions(path=[plait.ort._install.REDIRECT])
    assert (
        plait.ort.__version__ == plait.ort.get_version_string() == stated.version == onnxruntime.__version__
    )


def parameters(function):
    """The names that a caller may use as keywords. A native function has none to show."""
    if not inspect.isfunction(getattr(function, "__func__", function)):
        return None
    every = inspect.signature(function).parameters.values()
    return [each.name for each in every if each.kind is not each.POSITIONAL_ONLY]


def assert_same_parameters(ours, theirs):
    if ours.__name__ != "refuse" and parameters(theirs) is not None:
        assert parameters(ours) == parameters(theirs), ours


@pytest.mark.parametrize("name", PRESENT)
def test_each_has_the_same_members_and_parameters(name):
    ours, theirs = getattr(plait.ort, name), getattr(onnxruntime, name)
    if hasattr(theirs, "__members__"):
        assert ours.__members__ == {key: int(value) for key, value in theirs.__members__.items()}
    elif inspect.isclass(theirs):
        assert public(theirs) <= public(ours) | set(getattr(ours, "__dataclass_fields__", ()))
        for member in public(theirs):
            if callable(getattr(theirs, member)):
                assert_same_parameters(getattr(ours, member), getattr(theirs, member))
    elif callable(theirs):
        assert_same_parameters(ours, theirs)
    else:
        assert ours == theirs


@pytest.mark.parametrize("name", sorted(NAMES & public(_absent)))
def test_what_is_absent_says_so(name):
    with pytest.raises(our_state.NotImplemented, match="plait has no"):
        getattr(plait.ort, name)()


def test_every_exception_class_exists():
    ours, theirs = (
        {name for name, x in vars(state).items() if isinstance(x, type) and issubclass(x, Exception)}
        for state in (our_state, their_state)
    )
    assert ours == theirs


def test_the_native_module_has_the_classes_too():
    assert our_state.SessionOptions is plait.ort.SessionOptions
    assert not hasattr(our_state, "no_such_name")
