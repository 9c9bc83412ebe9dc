"""Programs in which plait shares the stand-in's memory and streams with another library.

The stand-in does queued work only when somebody waits for it, so a missing wait gives wrong values.
Usage: python sharing_scenarios.py FUNCTION
"""

import contextlib
import ctypes
import pickle
import sys
import warnings
from ctypes import byref, c_void_p

import numpy as np
import pytest

import plait
import plait.ort as ort
from cuda_scenarios import NET, driver, fail_in_turn, load
from graphs import ROOT, encode, layered, normal
from opencl_scenarios import in_child
from plait.ort.capi.onnxruntime_pybind11_state import InvalidArgument

CUDA, CPU, DEFAULT_STREAM = "CUDAExecutionProvider", "CPUExecutionProvider", 1
NEGATION = encode("(float[m, n] x) => (float[m, n] y) { y = Neg(x) }")
# Freeing memory waits for every stream, which would hide a missing wait.
KEPT = []


@contextlib.contextmanager
def in_context():
    cuda, context = driver.library, c_void_p()
    cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
    cuda.cuCtxPushCurrent_v2(context)
    yield cuda
    cuda.cuCtxPopCurrent_v2(byref(context))


def new_stream():
    make = driver.library.stand_in_foreign_stream
    make.restype = c_void_p
    return make()


def tensor_in(capsule):
    """The first words of a DLTensor: its address, and its device."""
    get = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return (ctypes.c_uint64 * 2).from_address(get(capsule, b"dltensor"))


class Foreign:
    """An array of a library such as PyTorch, which has yet to fill it on its current stream."""

    def __init__(self, array, stream=DEFAULT_STREAM, source=None):
        KEPT.append(self)
        self.stream, self.memory, self.source = (
            stream,
            plait.to_device(np.zeros_like(array)),
            plait.to_device(array),
        )
        self.address = tensor_in(capsule := self.memory.__dlpack__())[0]
        # The stand-in's memory is the host's.
        self.view = np.frombuffer(
            (ctypes.c_byte * array.nbytes).from_address(self.address), array.dtype
        ).reshape(array.shape)
        source = source or tensor_in(capsule := self.source.__dlpack__())[0]
        del capsule
        with in_context() as cuda:
            cuda.cuMemcpyDtoDAsync_v2(*map(c_void_p, (self.address, source, array.nbytes, stream)))

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        with in_context() as cuda:
            cuda.cuEventCreate(byref(event := c_void_p()), 0)
            cuda.cuEventRecord(event, c_void_p(self.stream))
            cuda.cuStreamWaitEvent(c_void_p(stream), event, 0)
            cuda.cuEventDestroy_v2(event)
        capsule = self.view.__dlpack__()
        tensor_in(capsule)[1] = 2
        return capsule

    def finished(self):
        with in_context() as cuda:
            cuda.cuStreamSynchronize(c_void_p(self.stream))
        return self.view.copy()


def tensors_come_and_go_without_a_copy_after_the_callers_stream():
    model, side = load(layered()), new_stream()
    images = [normal(1, 3, 8, 9, seed=seed) for seed in range(6)]
    expected = [model.run({"image": image})["scores"] for image in images]
    # Each lies at another address.
    given = [Foreign(image, side if i % 3 else DEFAULT_STREAM) for i, image in enumerate(images)]
    room, references = Foreign(np.ones_like(expected[0]), side), sys.getrefcount(given[0].view)
    copied, results = (driver["copied"], driver["copied_within"]), []
    for i, image in enumerate(given):
        graphs = driver["graph_launches"]
        results.append(model.run({"image": image}, stream=side if i % 3 == 2 else None)["scores"])
        assert i < 2 or driver["graph_launches"] == graphs + 1
    assert model.run({"image": given[0]}, out={"scores": room})["scores"] is room
    assert (driver["copied"], driver["copied_within"]) == copied
    assert sys.getrefcount(given[0].view) == references
    np.testing.assert_equal([each.numpy() for each in results], expected)
    np.testing.assert_equal(room.finished(), expected[0])

    assert results[0].__dlpack_device__() == (2, 0)
    capsule = results[0].__dlpack__(stream=side)
    address, device = tensor_in(capsule)
    del results
    assert (device, ctypes.string_at(address, expected[0].nbytes)) == (2, expected[0].tobytes())


def an_output_that_a_stream_still_reads_is_not_overwritten():
    model, x, streams = load(NEGATION), normal(3, 4), [DEFAULT_STREAM, new_stream(), new_stream()]
    for made_on, read_on, next_on in np.ndindex(3, 3, 3):
        y = model.run({"x": x}, output_device="cuda", stream=streams[made_on])["y"]
        capsule = y.__dlpack__(stream=streams[read_on])
        reader = Foreign(x, streams[read_on], source=tensor_in(capsule)[0])
        del y, capsule
        model.run({"x": x + 1}, output_device="cuda", stream=streams[next_on])
        np.testing.assert_equal(reader.finished(), -x)


def any_layout_and_type_is_read_but_only_a_dense_one_is_written():
    model, x = load(NEGATION), normal(4, 6)
    for view in (np.transpose, np.flip, lambda a: a[1:, ::2], lambda a: a[:0]):
        for dtype in (np.float32, np.float64):
            given = Foreign(x.astype(dtype), new_stream())
            given.view = view(given.view)
            np.testing.assert_equal(model.run({"x": given})["y"].numpy(), -view(x))
    room = Foreign(x.T.copy())
    room.view = room.view.T
    with pytest.raises(plait.InputError, match="the output 'y' must be C-contiguous"):
        model.run({"x": x}, out={"y": room})
    room.view = room.view.T.reshape(-1).view(np.uint8)[1:-3].view(np.float32)[None]
    with pytest.raises(plait.InputError, match="not aligned"):
        model.run({"x": room})
    np.testing.assert_equal(np.from_dlpack(plait.to_device(x), device="cpu"), x)


def a_decoding_step_is_one_graph_that_copies_no_cache():
    model = load(ROOT / "tests/models/language/llama/int4/model.onnx", last_token_only=True)
    state = model.state()
    for ids in ([5, 6, 7], [8], [9]):
        model.run({"input_ids": [ids]}, state=state)
    names = ("graph_launches", "kernel_launches", "copied_within", "allocations", "copied")
    before = [driver[name] for name in names]
    for token in range(4):
        logits = model.run({"input_ids": [[token]]}, state=state)["logits"]
    *counts, copied = np.subtract([driver[name] for name in names], before)
    assert counts == [4, 0, 0, 0]
    assert copied < 4 * (logits.nbytes + 64)


def each_call_on_tensors_fails_in_turn():
    model, x = load(NEGATION), normal(3, 4)

    def copy_and_run():
        np.testing.assert_equal(model.run({"x": plait.to_device(plait.to_device(x))})["y"].numpy(), -x)

    print(*fail_in_turn(copy_and_run))


def a_failure_while_the_cache_grows_leaves_the_state_as_it_was():
    model = load(ROOT / "tests/models/language/llama/int4/model.onnx", last_token_only=True)
    full = model.state()
    model.run({"input_ids": [range(128)]}, state=full)
    expected = model.run({"input_ids": [[7]]}, state=full.clone())["logits"]

    def step():
        state = full.clone()
        try:
            model.run({"input_ids": [[9]]}, state=state)
            state.rewind(128)
        finally:
            countdown, driver["countdown"] = driver["countdown"], 0
            np.testing.assert_equal(model.run({"input_ids": [[7]]}, state=state)["logits"], expected)
            driver["countdown"] = countdown

    assert {"cuMemAlloc", "cuMemcpyDtoDAsync"} <= fail_in_turn(step).keys()


def the_c_interface_takes_tensors_on_cuda():
    library, x = ctypes.CDLL(plait._core.__file__), normal(3, 4)
    library.plait_value_device.restype = library.plait_last_error.restype = ctypes.c_char_p
    library.plait_value_data.restype = c_void_p
    given, value, copy = Foreign(x, new_stream()), c_void_p(), c_void_p()
    capsule = given.__dlpack__(given.stream)
    assert library.plait_value_from_dlpack(tensor_in(capsule), byref(value)) == 0
    assert (library.plait_value_device(value), library.plait_value_data(value)) == (b"cuda", given.address)
    assert library.plait_value_copy_to(value, b"cpu", c_void_p(given.stream), byref(copy)) == 0
    assert library.plait_value_device(copy) == b"cpu"
    assert ctypes.string_at(library.plait_value_data(copy), x.nbytes) == x.tobytes()
    given.view = given.view.T
    strided = given.__dlpack__(given.stream)
    assert library.plait_value_from_dlpack(tensor_in(strided), byref(copy)) != 0
    assert b"make it contiguous" in library.plait_last_error()


def sessions_run_on_cuda_when_it_comes_first():
    assert (ort.get_available_providers(), ort.get_device()) == ([CUDA, CPU], "GPU")
    feed = {"image": normal(1, 3, 8, 9)}
    expected = plait.load(NET).run(feed)["scores"]

    def runs_on_cuda(session):
        launches = driver["kernel_launches"] + driver["graph_launches"]
        np.testing.assert_allclose(session.run(None, feed)[0], expected, rtol=1e-4, atol=1e-4)
        is_so = driver["kernel_launches"] + driver["graph_launches"] > launches
        assert session.get_providers() == session._providers == [CUDA] * is_so + [CPU]
        return is_so

    def check_in_child():
        assert runs_on_cuda(ort.InferenceSession(NET, providers=[CUDA]))

    in_child(check_in_child)  # Asking has not started the driver.
    assert not runs_on_cuda(ort.InferenceSession(NET, providers=[CPU, CUDA]))
    session = ort.InferenceSession(NET)
    assert not runs_on_cuda(session)
    session.set_providers([CUDA, CPU], [{"device_id": "0", "user_compute_stream": new_stream()}, {}])
    assert runs_on_cuda(session)
    twin = pickle.loads(pickle.dumps(session))
    assert runs_on_cuda(twin)
    assert twin.get_provider_options()[CUDA] == {
        "device_id": "0",
        "user_compute_stream": "0",
        "use_tf32": "0",
    }
    session.set_providers([CPU])
    assert not runs_on_cuda(session)

    with pytest.warns(UserWarning, match=f"{CUDA} cannot be used.*no device 'cuda:3'") as warned:
        assert not runs_on_cuda(ort.InferenceSession(NET, providers=[(CUDA, {"device_id": 3})]))
    assert warned[0].filename == __file__
    with pytest.raises(InvalidArgument, match=r"'device_id' of .* is 'first'"):
        ort.InferenceSession(NET, providers=[(CUDA, {"device_id": "first"})])
    partly, options = encode("(float[n] x) => (float[n] y) { a = Neg(x) y = Atan(a) }"), ort.SessionOptions()
    with warnings.catch_warnings(action="error"):
        assert ort.InferenceSession(partly, providers=[CUDA]).get_providers() == [CUDA, CPU]
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    with pytest.raises(plait.DeviceError, match="no kernel for Atan"):
        ort.InferenceSession(partly, options, [CUDA])


def values_and_bindings_stay_on_cuda():
    source, x, side = (
        encode("(float[m, n] x) => (y, z) { y = Neg(x) z = Abs(x) }"),
        normal(3, 4),
        new_stream(),
    )
    value = ort.OrtValue.ortvalue_from_numpy(x, "cuda", 0)
    assert (value.device_name(), value.shape(), value.data_type()) == ("cuda", [3, 4], "tensor(float)")
    assert ort.OrtValue.from_dlpack(value).data_ptr() == value.data_ptr()
    session = ort.InferenceSession(source, providers=[CUDA])
    np.testing.assert_equal(session.run(None, {"x": value}), [-x, abs(x)])

    binding = session.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_output("y", "cuda")
    binding.bind_output("z")
    session.run_with_iobinding(binding)
    assert [each.device_name() for each in binding.get_outputs()] == ["cuda", "cpu"]
    np.testing.assert_equal(binding.copy_outputs_to_cpu(), [-x, abs(x)])
    # A buffer may be an input too.
    value.update_inplace(x + 1)
    binding.bind_ortvalue_output("y", value)
    session.run_with_iobinding(binding)
    np.testing.assert_equal(value.numpy(), -(x + 1))

    # As optimum binds PyTorch's tensors, whether or not the session knows their stream.
    for options in ({}, {"user_compute_stream": str(side)}):
        session = ort.InferenceSession(source, providers=[(CUDA, options)])
        given, room, binding = Foreign(x, side), Foreign(x + 1, side), session.io_binding()
        binding.bind_input("x", "cuda", 0, np.float32, x.shape, given.address)
        binding.bind_output("z", "cuda", 0, np.float32, x.shape, room.address)
        if not options:
            binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        np.testing.assert_equal(room.finished(), abs(x))


def lists_providers():
    print(*ort.get_available_providers())


if __name__ == "__main__":
    globals()[sys.argv[1]]()
