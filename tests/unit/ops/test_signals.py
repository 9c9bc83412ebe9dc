"""Fourier transforms against numpy's, and the weights that go with them."""

import numpy as np
import pytest
from peer import Case
from single_node import check, check_refused, noise


def as_complex(x):
    return x[..., 0].astype(complex) + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def as_pairs(x, dtype=np.float32):
    return np.stack([x.real, x.imag], -1).astype(dtype)


@pytest.mark.parametrize("length", [1, 2, 3, 8, 12, 97, 400, 512])
@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("inverse", [0, 1])
def test_dft_of_any_length(length, parts, inverse):
    x = noise(2, length, 3, parts, dtype=np.float64)
    expected = (np.fft.ifft if inverse else np.fft.fft)(as_complex(x), axis=1)
    check("DFT", [x, None, np.int64(1)], as_pairs(expected, np.float64), inverse=inverse)


def test_dft_of_a_prime_length_that_no_quadratic_sum_could_finish():
    x = noise(1, 1_000_003, 1, dtype=np.float64)
    (found,) = Case("DFT", [x]).run()
    np.testing.assert_allclose(as_complex(found), np.fft.fft(x[..., 0]), rtol=0, atol=1e-8)


@pytest.mark.parametrize("length", [None, 4, 7, 15, 16])
def test_one_sided_dft_cuts_or_pads_the_signal(length):
    given = None if length is None else np.int32(length)
    x, spectrum = noise(2, 9, 1), noise(2, 6, 2)
    check("DFT", [x, given], as_pairs(np.fft.rfft(x[..., 0], length)), onesided=1)
    signal = np.fft.irfft(as_complex(spectrum), length)
    check("DFT", [spectrum, given], np.float32(signal[..., None]), onesided=1, inverse=1)


@pytest.mark.parametrize(("attributes", "axis"), [({}, 1), ({"axis": 2}, 2), ({"axis": -2}, 2)])
def test_dft_before_opset_20_takes_its_axis_from_an_attribute(attributes, axis):
    x = noise(2, 5, 6, 2)
    Case("DFT", [x], opset=17, **attributes).check(as_pairs(np.fft.fft(as_complex(x), axis=axis)))


@pytest.mark.parametrize(("parts", "onesided"), [(1, 1), (1, 0), (2, 0)])
@pytest.mark.parametrize("has_window", [False, True])
def test_stft(parts, onesided, has_window):
    x, window = noise(2, 50, parts), noise(12) if has_window else None
    frames = np.lib.stride_tricks.sliding_window_view(as_complex(x), 12, axis=1)[:, ::5]
    expected = np.fft.fft(frames * (window if has_window else 1))[..., : 7 if onesided else 12]
    inputs = [x, np.int64(5), window, None if has_window else np.int64(12)]
    check("STFT", inputs, as_pairs(expected), onesided=onesided)


@pytest.mark.parametrize("size", [0, 1, 2, 9])
@pytest.mark.parametrize(("op", "function"), [("HannWindow", np.hanning), ("BlackmanWindow", np.blackman)])
def test_symmetric_windows(op, function, size):
    check(op, [np.int64(size)], function(size), periodic=0, output_datatype=11)


@pytest.mark.parametrize(
    ("filters", "length", "rate", "high"), [(80, 400, 16000, 7900), (13, 64, 8000, 3000)]
)
def test_mel_weights(filters, length, rate, high):
    inputs = [np.int64(filters), np.int64(length), np.int64(rate), np.float32(20), np.float32(high)]
    Case("MelWeightMatrix", inputs, opset=17).check_against_onnxruntime()


def test_empty_signals():
    check("DFT", [noise(0, 5, 1)], noise(0, 5, 2))
    check("DFT", [noise(2, 0, 1), np.int64(3)], np.zeros((2, 3, 2), np.float32))
    check("STFT", [noise(2, 3, 1), np.int64(1), noise(4)], noise(2, 0, 3, 2))


@pytest.mark.parametrize(
    ("op", "inputs", "message", "attributes"),
    [
        ("DFT", [noise(2, 4, 3)], "last size of 1 or 2", {}),
        ("DFT", [noise(2, 4, 2)], "real signal", {"onesided": 1}),
        ("DFT", [noise(2, 4, 2), np.int64(0)], "length 0", {}),
        ("DFT", [noise(2, 4, 2), None, np.int64(-1)], "real and imaginary", {}),
        ("STFT", [noise(1, 9, 1), np.int64(0), noise(4)], "step is 0", {}),
        ("STFT", [noise(1, 9, 1), np.int64(1), noise(4), np.int64(5)], "window has shape", {}),
        ("HannWindow", [np.int64(-1)], "size is -1", {}),
    ],
)
def test_refusals(op, inputs, message, attributes):
    check_refused(op, inputs, message, **attributes)
