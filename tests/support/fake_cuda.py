"""A fake sm_90 GPU: the real compiler, with `ptx_interpreter` to run its output."""

from types import SimpleNamespace

import numpy as np
from numba_cuda_mlir import cuda, tools
from numba_cuda_mlir.descriptor import MLIRDispatcher
from numba_cuda_mlir.numba_cuda.cudadrv import driver
from numba_cuda_mlir.numba_cuda.typing.typeof import typeof

from tests.support.ptx_interpreter import WARP, Launch, Memory


class FakeDeviceArray:
    """Like the library's arrays, it cannot be read or computed with on the host."""

    def __init__(self, cells):
        self.cells, self.shape, self.nbytes = cells, cells.shape, cells.nbytes

    def __len__(self):
        return len(self.cells)

    def __getitem__(self, rows):
        assert isinstance(rows, slice)
        return FakeDeviceArray(self.cells[rows])

    def copy_to_device(self, source):
        _copy(source.cells if isinstance(source, FakeDeviceArray) else source, self.cells)
        return self

    def copy_to_host(self, target=None):
        return _copy(self.cells, np.empty_like(self.cells) if target is None else target)


def _copy(source, target):
    assert (source.shape, source.dtype) == (target.shape, target.dtype)
    target[...] = source
    return target


def install_fake_gpu(monkeypatch):
    memory = Memory(256 << 20)

    def device_array(shape, dtype):
        start = memory.allocate(int(np.prod(shape)) * np.dtype(dtype).itemsize)
        return FakeDeviceArray(np.ndarray(shape, dtype, memory.bytes, start))

    def get_parameter_bits(value):
        """An array is passed as two pointers, an offset, its sizes and its strides."""
        if not isinstance(value, np.ndarray):
            return [int.from_bytes(np.asarray(value).tobytes(), "little")]
        address = value.ctypes.data - memory.bytes.ctypes.data
        return [address, address, 0, *value.shape, *(s // value.itemsize for s in value.strides)]

    def get_bytes(array, size):
        assert size <= array.nbytes
        return array.cells.reshape(-1).view("u1")[:size]

    def upload(target, source, size):
        get_bytes(target, size)[:] = source.reshape(-1).view("u1")[:size]

    def configure(kernel, grid):
        def launch(*arguments):
            values = [a.cells if isinstance(a, FakeDeviceArray) else a for a in arguments]
            signature = tuple(map(typeof, values))
            kernel.compile(signature)
            assert kernel.get_metadata(signature)["cubin"].startswith(b"\x7fELF")
            bits = [part for value in values for part in get_parameter_bits(value)]
            Launch(kernel.inspect_ptx(signature), grid[0], bits, memory).run()

        assert grid[0] > 0
        assert grid[1] == WARP
        return launch

    device = SimpleNamespace(name="fake GPU")
    device.compute_capability, memory_info = (9, 0), SimpleNamespace(free=80 << 30)
    context = SimpleNamespace(device=device, get_memory_info=lambda: memory_info)
    for owner, name, value in [
        (cuda, "current_context", lambda: context),
        (cuda, "device_array", device_array),
        (cuda, "device_array_like", lambda like: device_array(like.shape, like.dtype)),
        (cuda, "to_device", lambda array: cuda.device_array_like(array).copy_to_device(array)),
        (driver, "device_memset", lambda array, value, size: get_bytes(array, size).fill(value)),
        (driver, "host_to_device", upload),
        (driver, "get_version", lambda: (13, 0)),
        (tools, "get_gpu_compute_capability", lambda kind=str: "sm_90a" if kind is str else (9, 0)),
        (MLIRDispatcher, "__getitem__", configure),
    ]:
        monkeypatch.setattr(owner, name, value)
