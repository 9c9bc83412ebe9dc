import onnxruntime
import pytest

import plait.ort


@pytest.fixture(params=[plait.ort, onnxruntime], ids=["plait", "onnxruntime"])
def runtime(request):
    """What a test asserts with this fixture holds for onnxruntime too."""
    return request.param
