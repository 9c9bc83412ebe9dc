"""onnxruntime's providers, devices and kinds of memory. plait.ort has the CPU and CUDA."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import plait
from plait import _core
from plait.ort import _errors

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtDeviceMemoryType(enum.IntEnum):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


class OrtMemoryInfoDeviceType(enum.IntEnum):
    CPU = 0
    GPU = 1
    FPGA = 2
    NPU = 3


class OrtHardwareDeviceType(enum.IntEnum):
    CPU = 0
    GPU = 1
    NPU = 2


class OrtDeviceVendorId(enum.IntEnum):
    """PCI's numbers."""

    NONE = 0
    AMD = 0x1002
    NVIDIA = 0x10DE
    ARM = 0x13B5
    MICROSOFT = 0x1414
    HUAWEI = 0x19E5
    QUALCOMM = 0x5143
    INTEL = 0x8086


class OrtExecutionProviderDevicePolicy(enum.IntEnum):
    """Each of them chooses the CPU."""

    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


def device_named(device_type: str, device_id: int) -> str:
    """plait's name for it."""
    kind = device_type.lower()
    if kind not in ("cpu", "cuda"):
        raise _errors.NotImplemented(
            f"the device is '{device_type}'; plait.ort keeps values only on 'cpu' and 'cuda'"
        )
    return f"cuda:{device_id}" if kind == "cuda" and device_id != 0 else kind


@dataclass(frozen=True)
class OrtDevice:
    c_ort_device: int
    _is_cuda: bool = False

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        return OrtDevice(device_id, device_named(ort_device_name, device_id) != "cpu")

    def device_id(self) -> int:
        return self.c_ort_device

    def device_type(self) -> int:
        return OrtMemoryInfoDeviceType.GPU if self._is_cuda else OrtMemoryInfoDeviceType.CPU

    def device_vendor_id(self) -> int:
        return OrtDeviceVendorId.NVIDIA if self._is_cuda else OrtDeviceVendorId.NONE

    def device_mem_type(self) -> int:
        return OrtDeviceMemoryType.DEFAULT


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType
    device_mem_type: OrtDeviceMemoryType = OrtDeviceMemoryType.DEFAULT
    device_vendor_id: int = 0

    def __post_init__(self) -> None:
        device_named(self.name, self.device_id)

    @staticmethod
    def create_v2(
        name: str,
        device_type: OrtMemoryInfoDeviceType,
        vendor_id: int,
        device_id: int,
        device_mem_type: OrtDeviceMemoryType,
        alignment: int,
        allocator_type: OrtAllocatorType,
    ) -> "OrtMemoryInfo":
        is_cuda = (device_type, vendor_id) == (OrtMemoryInfoDeviceType.GPU, OrtDeviceVendorId.NVIDIA)
        name = "Cuda" if is_cuda else OrtMemoryInfoDeviceType(device_type).name.capitalize()
        return OrtMemoryInfo(name, allocator_type, device_id, OrtMemType.DEFAULT, device_mem_type, vendor_id)


CPU_MEMORY = OrtMemoryInfo("Cpu", OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, OrtMemType.DEFAULT)


class OrtArenaCfg:
    """Accepted and ignored: plait plans each run's memory ahead, so no arena grows by a strategy."""

    max_mem = 0
    arena_extend_strategy = initial_chunk_size_bytes = max_dead_bytes_per_chunk = -1
    initial_growth_chunk_size_bytes = max_power_of_two_extend_bytes = -1

    def __init__(self, *settings: Any) -> None:
        names = "max_mem arena_extend_strategy initial_chunk_size_bytes max_dead_bytes_per_chunk".split()
        vars(self).update(settings[0] if len(settings) == 1 else zip(names, settings, strict=True))


def create_and_register_allocator(memory_info: OrtMemoryInfo, arena: OrtArenaCfg | None) -> None:
    """All sessions share their arenas already."""


def create_and_register_allocator_v2(
    provider: str, memory_info: OrtMemoryInfo, options: Mapping[str, str], arena: OrtArenaCfg | None
) -> None:
    """All sessions share their arenas already."""


@dataclass(frozen=True)
class OrtHardwareDevice:
    type: OrtHardwareDeviceType = OrtHardwareDeviceType.CPU
    vendor: str = ""
    vendor_id: int = 0
    device_id: int = 0
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class OrtEpDevice:
    ep_name: str = CPU
    ep_vendor: str = "plait"
    ep_metadata: dict[str, str] = field(default_factory=lambda: {"version": plait.__version__})
    ep_options: dict[str, str] = field(default_factory=dict)
    device: OrtHardwareDevice = field(default_factory=OrtHardwareDevice)

    def memory_info(self, memory_type: OrtDeviceMemoryType) -> None:
        """None, since the CPU has no memory of its own."""

    create_sync_stream = _errors.lacking("streams")


def get_ep_devices() -> list[OrtEpDevice]:
    return [OrtEpDevice()]


def get_available_providers() -> list[str]:
    """CUDA is among them if NVIDIA's driver and NVRTC are installed. Asking starts neither."""
    return [CUDA, CPU] if _core.is_installed("cuda") else [CPU]


def get_all_providers() -> list[str]:
    return [CUDA, CPU]


def get_device() -> str:
    """The best kind of device that sessions can run on."""
    return "GPU" if CUDA in get_available_providers() else "CPU"
