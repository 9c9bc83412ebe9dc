"""Named functions, called between Python and real clients in C and C++."""

import gc
import os
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import plait
from function_clients import register_clients

ERRORS = "Error ModelError UnsupportedError InputError DeviceError LimitError Timeout Cancelled".split()


@pytest.fixture(autouse=True)
def _registry():
    before = set(plait.functions())
    register_clients()
    yield
    for name in set(plait.functions()) - before:
        plait.unregister(name)


@pytest.fixture(params=["c", "cpp"])
def native(request):
    return lambda name: plait.function(f"{request.param}.{name}")


def raiser(error):
    def fail():
        raise error

    return fail


def test_a_registered_function_stays_an_ordinary_one():
    @plait.register("test.add")
    def add(a, b=1):
        return a + b

    assert (add(1), add.__name__) == (2, "add")
    assert plait.register("test.again", add) is plait.function("test.add") is add
    assert {"test.add", "test.again", "c.echo", "cpp::Repeat"} <= set(plait.functions())
    assert plait.functions() == sorted(plait.functions())


def test_a_name_is_overridden_only_on_request_and_can_be_removed(native):
    plait.register("test.answer", lambda: 1)
    with pytest.raises(plait.InputError, match=r"'test\.answer' is registered already"):
        plait.register("test.answer", lambda: 2)
    plait.register("test.answer", lambda: 3, override=True)
    assert native("apply")("test.answer") == 3
    plait.unregister("test.answer")
    for use in (plait.function, plait.unregister, native("apply")):
        with pytest.raises(plait.InputError, match=r"no function 'test\.answer'.*'c\.echo'"):
            use("test.answer")


@pytest.mark.parametrize(("name", "fn"), [("", len), (None, len), (len, None), ("a::b", len), ("a", 1)])
def test_a_wrong_name_or_function_is_refused(name, fn):
    with pytest.raises(plait.InputError):
        plait.register(name, fn)


def test_each_kind_arrives_as_itself(native):
    values = [
        None,
        True,
        -(2**63),
        0.5,
        "é",
        b"a\0b",
        np.zeros(2, np.int64),
        (np.int8(3), np.float32(1)),
        len,
    ]
    assert native("describe")(values) == (
        "[none, bool 1, integer -9223372036854775808, real 0.500000, string é, bytes 3, tensor 7, "
        "[integer 3, real 1.000000], function]"
    )


@pytest.mark.parametrize(
    "value",
    [None, False, 1, 2**63 - 1, 1.0, float("inf"), "", "a\0é😀", b"", b"\xff\0", [], [[1, [""]], None]],
)
def test_a_value_returns_unchanged(native, value):
    assert repr(native("echo")(value)) == repr(native("apply")(lambda *, x: x, x=value)) == repr(value)


@pytest.mark.parametrize(
    "array",
    [
        *(np.arange(6).reshape(2, 3).astype(kind) for kind in [*"?bBhHiIlLefd", ">f4", ml_dtypes.bfloat16]),
        np.arange(12.0).reshape(3, 4).T[::-1],
        np.frombuffer(bytes(range(9)), np.int32, offset=1),
        np.array(3.0),
        np.zeros((2, 0)),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_an_array_returns_with_its_type_shape_and_values(native, array):
    found = native("echo")(array)
    assert (found.dtype.name, found.shape, found.tolist()) == (array.dtype.name, array.shape, array.tolist())


def test_an_array_is_shared_unless_it_is_read_only_and_lives_as_long_as_it_is_used(native):
    array = np.arange(4.0)
    found, watch = native("echo")(array), weakref.ref(array)
    assert np.shares_memory(found, array)
    array.flags.writeable = False
    assert not np.shares_memory(native("echo")(array), array)
    del array
    assert watch() is not None
    del found
    assert watch() is None


def test_what_cannot_cross_is_refused_in_both_directions(native):
    cycle = []
    cycle.append(cycle)
    cases = [({}, "a dict"), (2**63, "int64"), ("\ud800", "UTF-8"), (np.zeros(1, complex), "complex128")]
    for value, text in [*cases, (cycle, "nested")]:
        with pytest.raises(plait.LimitError if value is cycle else plait.InputError, match=text):
            native("echo")(value)
        with pytest.raises(plait.Error, match=text):
            native("apply")(lambda value=value: value)


def test_functions_pass_as_values(native):
    assert native("echo")(print) is print
    assert native("echo")(native("describe"))(1) == "integer 1"
    assert native("apply")(lambda a: lambda b: a - b, a=5)(b=2) == 3


def test_one_call_crosses_all_three_languages():
    plait.register("test.power", lambda base, *, exponent: base**exponent)
    plait.register("test.alias", plait.function("c.apply"))
    assert plait.function("cpp.apply_on_thread")("test.alias", "cpp.apply", "test.power", 2, exponent=5) == 32


@pytest.mark.parametrize(
    "error", [KeyError("a"), KeyboardInterrupt(), plait.Timeout("b"), type("Own", (plait.InputError,), {})()]
)
def test_an_exception_returns_as_the_same_object_with_its_traceback(native, error):
    with pytest.raises(type(error)) as caught:
        plait.function("cpp.apply_on_thread")(native("apply"), raiser(error))
    assert caught.value is error
    assert caught.traceback[-1].name == "fail"


@pytest.mark.parametrize(("status", "name"), list(enumerate(ERRORS, start=1)))
def test_plaits_errors_keep_their_class_in_both_directions(native, status, name):
    kind = getattr(plait, name)
    assert native("attempt")(raiser(kind("why"))) == [status, "why"]
    with pytest.raises(kind, match=r"^why$") as caught:
        native("fail")(status, "why")
    assert caught.type is kind


def test_native_code_sees_the_type_and_text_of_any_other_exception(native):
    assert native("attempt")(lambda: 1 // 0) == [1, "ZeroDivisionError: integer division or modulo by zero"]


def test_endless_recursion_through_native_code_is_a_recursion_error(native):
    plait.register("test.again", lambda: native("apply")("test.again"))
    with pytest.raises(RecursionError):
        plait.function("test.again")()


def test_a_function_is_freed_once_it_is_removed(native):
    watch = weakref.ref(plait.register("test.fail", lambda: {}[0]))
    with pytest.raises(KeyError):
        native("apply")("test.fail")
    plait.unregister("test.fail")
    gc.collect()
    assert watch() is None


def test_threads_share_the_registry_and_native_calls_release_the_gil(native):
    together = threading.Barrier(4, timeout=60)

    def work(number):
        plait.function("cpp.apply_on_thread")(together.wait)
        for i in range(200):
            plait.register(f"test.{number}", lambda x, i=i: x + i, override=True)
            assert native("apply")(f"test.{number}", number) == number + i

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


PRELUDE = """
import os, sys, threading, time, numpy as np, plait
from function_clients import custom, register_clients
register_clients()
def model_of(fn):
    plait.register_op("test", "Op", fn, infer=lambda x: x)
    return plait.load(custom("(float[n] x) => (float[n] y) { y = test.Op(x) }"))
def forever(work):
    def loop():
        while True:
            work()
    threading.Thread(target=loop, daemon=True).start()
"""


def run_script(text, *arguments):
    path = os.pathsep.join(map(os.path.abspath, [Path(__file__).parent, *sys.path]))
    command = [sys.executable, "-c", PRELUDE + text, *arguments]
    result = subprocess.run(
        command, env={**os.environ, "PYTHONPATH": path}, capture_output=True, text=True, timeout=120
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_a_child_keeps_its_functions_and_operators_whenever_it_is_forked():
    script = """
model = model_of(lambda x: x + 1)
forever(lambda: plait.register("test.busy", lambda: 1, override=True))
forever(lambda: plait.function("c.attempt")("cpp.apply_on_thread", len, "a"))
forever(lambda: model.run_async({"x": [1]}).result())
sys.setswitchinterval(1e-4)
for _ in range(20):
    if (child := os.fork()) == 0:
        plait.register("test.child", lambda: model.run_async({"x": [6]}).result(60)["y"].item())
        os._exit(int(plait.function("cpp.apply_on_thread")("c.apply", "test.child")))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), end="", flush=True)
"""
    assert run_script(script) == "7" * 20


@pytest.mark.parametrize("attempt", range(3))
def test_the_interpreter_exits_while_threads_are_inside_functions_and_operators(attempt):
    script = """
model = model_of(lambda x: time.sleep(0.0005) or x)
forever(lambda: model.run({"x": [1]}))
forever(lambda: model.run_async({"x": [1]}).result())
forever(lambda: plait.function("c.apply")(time.sleep, 0.0005))
forever(lambda: plait.function("c.attempt")(plait.function("cpp.apply_on_thread"), time.sleep, 0.0005))
time.sleep(0.05)
model.run_async({"x": [2]}).add_done_callback(lambda done: print(done.result()["y"]))
"""
    assert run_script(script) == "[2.]\n"


def test_a_call_after_the_interpreter_has_gone_is_cancelled():
    output = run_script('plait.function("cpp.call_at_exit")(lambda: print("alive"))')
    assert output.startswith("[integer 8, string a Python function cannot be called")


def test_a_scripts_files_are_flushed_at_exit_though_plait_holds_its_functions(tmp_path):
    script = """
log = open(sys.argv[1], "w")
plait.register("test.log", lambda: log)
model = model_of(lambda x: log.write("ran") and x)
model.run({"x": [1]})
"""
    run_script(script, tmp_path / "log")
    assert (tmp_path / "log").read_text() == "ran"
