"""Finds the GPU and its free memory. This module imports without the `cuda` extra."""

from typing import Any, NamedTuple

from lexmill.errors import InputError

_CPU_REMEDY = 'or set train.device = "cpu"'
_MIN_CAPABILITY = (7, 5)  # that CUDA 13 compiles for


class DeviceInfo(NamedTuple):
    name: str
    free_bytes: int


def get_cuda_device() -> DeviceInfo:
    """Describe the first GPU in CUDA_VISIBLE_DEVICES, or raise an error naming what is missing."""
    try:
        from cuda.core import CUDAError
        from numba_cuda_mlir import cuda
        from numba_cuda_mlir.numba_cuda.cudadrv import driver, error
    except ImportError as missing:
        raise InputError(
            f'train.device = "cuda" needs the extra ({missing}): pip install "lexmill[cuda]",'
            f" {_CPU_REMEDY}"
        ) from None
    try:
        context = cuda.current_context()
        device, version = context.device, driver.get_version()
        info = DeviceInfo(device.name, context.get_memory_info().free)
    except (error.CudaSupportError, error.CudaDriverError, CUDAError) as failure:
        cause = " ".join(str(failure).split()).rstrip(" :.")
        raise _make_device_error(f"no NVIDIA GPU can be used ({cause}); check nvidia-smi") from None
    if version < (13, 0):
        raise _make_device_error(
            f"the driver is for CUDA {_format_version(version)}; install release 580 or later"
        )
    if (capability := tuple(device.compute_capability)) < _MIN_CAPABILITY:
        raise _make_device_error(
            f"the {info.name} has compute capability {_format_version(capability)}; use a GPU with"
            f" {_format_version(_MIN_CAPABILITY)} or more"
        )
    return info


def _make_device_error(cause: str) -> InputError:
    return InputError(f'train.device = "cuda", but {cause}, {_CPU_REMEDY}')


def _format_version(version: tuple[Any, ...]) -> str:
    return ".".join(map(str, version))
