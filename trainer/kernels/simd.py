"""A small SIMD code generator for Numba, written as Python that runs once, at compile time.

As in `jax.jit`, a `simd_intrinsic` function is traced: arithmetic on a `Value` emits an LLVM
instruction, a Python loop is unrolled, and a Python list of values is held in registers. Only
`CodeBuilder.loop` emits a run-time loop. LLVM lowers the vectors to the host's instruction set.
Nothing is bounds-checked.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

_CPU_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES, REGISTER_COUNT = (16, 32) if "+avx512f" in _CPU_FEATURES else (8, 16)
"""The floats in a vector register, and the number of those registers."""
CACHE_LINE_FLOATS = 16

_I32, _I64, _F32 = ir.IntType(32), ir.IntType(64), ir.FloatType()


class CompileTimeConstant:
    """Base of frozen dataclasses that specialize a kernel: it is compiled once for each value."""

    @property
    def _numba_type_(self) -> "_CompileTimeConstantType":
        return _CompileTimeConstantType(self)


class _CompileTimeConstantType(types.Opaque):  # type: ignore[misc]
    """The Numba type that carries a `CompileTimeConstant` into a kernel's signature."""

    def __init__(self, value: CompileTimeConstant) -> None:
        self.value = value
        super().__init__(repr(value))


register_model(_CompileTimeConstantType)(models.OpaqueModel)
unbox(_CompileTimeConstantType)(lambda numba_type, value, context: NativeValue(value))


@dataclass(frozen=True)
class Value:
    """A run-time integer or float32, or a vector of either. Its methods emit instructions."""

    builder: Any
    llvm_value: Any

    def full_like(self, fill: "Value | float") -> "Value":
        """Return `fill` in every lane of this value's type, like `np.full_like(self, fill)`."""
        llvm_type = self.llvm_value.type
        if not isinstance(llvm_type, ir.VectorType):
            return fill if isinstance(fill, Value) else self._wrap_value(llvm_type(fill))
        if isinstance(fill, Value):
            return fill if fill.llvm_value.type == llvm_type else fill.broadcast(llvm_type.count)
        return self._wrap_value(llvm_type([fill] * llvm_type.count))

    def broadcast(self, lane_count: int) -> "Value":
        """Return a vector with this scalar in each of `lane_count` lanes."""
        zeros = ir.VectorType(self.llvm_value.type, lane_count)(None)
        vector = self._wrap_value(self.builder.insert_element(zeros, self.llvm_value, _I32(0)))
        return vector.shuffle([0] * lane_count)

    def shuffle(self, lanes: Sequence[int], other: "Value | None" = None) -> "Value":
        """Return `concatenate([self, other])[lanes]`, like LLVM's `shufflevector`."""
        operands = self.llvm_value, (other or self).llvm_value
        mask = ir.VectorType(_I32, len(lanes))(list(lanes))
        return self._wrap_value(self.builder.shuffle_vector(*operands, mask))

    def apply_binary(self, instruction: str, other: "Value | float") -> "Value":
        """Emit an LLVM instruction such as `add` or `shl`. Floats get its `f` form, as `fadd`."""
        operands = self.llvm_value, self.full_like(other).llvm_value
        if self._is_float:  # `contract` allows fused multiply-add
            emit = getattr(self.builder, "f" + instruction)
            return self._wrap_value(emit(*operands, flags=("contract",)))
        return self._wrap_value(getattr(self.builder, instruction)(*operands))

    def compare(self, operator: str, other: "Value | float") -> "Value":
        """Return the lane-wise mask of `self <operator> other`. NaN compares as false."""
        emit = self.builder.fcmp_ordered if self._is_float else self.builder.icmp_signed
        return self._wrap_value(emit(operator, self.llvm_value, self.full_like(other).llvm_value))

    def select(self, if_true: "Value", if_false: "Value | float") -> "Value":
        """Choose by this mask, like `np.where(self, if_true, if_false)`."""
        choices = if_true.llvm_value, if_true.full_like(if_false).llvm_value
        return self._wrap_value(self.builder.select(self.llvm_value, *choices))

    def convert(self, instruction: str) -> "Value":
        """Convert a float32 vector to int32, or back, by `bitcast`, `fptosi` or `sitofp`."""
        llvm_type = ir.VectorType(_I32 if self._is_float else _F32, self.llvm_value.type.count)
        return self._wrap_value(getattr(self.builder, instruction)(self.llvm_value, llvm_type))

    def __add__(self, other: "Value | float") -> "Value":
        return self.apply_binary("add", other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self.apply_binary("sub", other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self.apply_binary("mul", other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return self.apply_binary("div", other)

    def __floordiv__(self, other: "Value | int") -> "Value":
        """Divide non-negative integers."""
        return self.apply_binary("sdiv", other)

    @property
    def _is_float(self) -> bool:
        return bool(getattr(self.llvm_value.type, "element", self.llvm_value.type) == _F32)

    def _wrap_value(self, llvm_value: Any) -> "Value":
        return Value(self.builder, llvm_value)


@dataclass(frozen=True)
class Pointer:
    """A run-time address in a contiguous array. As in C, `pointer + n` advances by n elements."""

    builder: Any
    llvm_pointer: Any

    def __add__(self, offset: Value | int) -> "Pointer":
        index = offset.llvm_value if isinstance(offset, Value) else _I64(offset)
        return Pointer(self.builder, self.builder.gep(self.llvm_pointer, [index]))

    def load_scalar(self) -> Value:
        """Load the one element at this address."""
        return Value(self.builder, self.builder.load(self.llvm_pointer))

    def load_index(self) -> Value:
        """Load an unsigned integer, and widen it to 64 bits for use as an offset."""
        return Value(self.builder, self.builder.zext(self.load_scalar().llvm_value, _I64))

    def load(self, lane_count: int = LANES) -> Value:
        """Load `lane_count` consecutive elements as a vector."""
        pointer_type = ir.VectorType(self.llvm_pointer.type.pointee, lane_count).as_pointer()
        pointer = self.builder.bitcast(self.llvm_pointer, pointer_type)
        return Value(self.builder, self.builder.load(pointer, align=4))

    def store(self, value: Value) -> None:
        """Store every lane of `value`, starting at this address."""
        pointer = self.builder.bitcast(self.llvm_pointer, value.llvm_value.type.as_pointer())
        self.builder.store(value.llvm_value, pointer, align=4)

    def prefetch(self, write: bool) -> None:
        """Prefetch the cache line at this address, for writing or only for reading."""
        c_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(self.builder.module, c_type, "llvm.prefetch.p0")
        address = self.builder.bitcast(self.llvm_pointer, cgutils.voidptr_t)
        max_locality, data_cache = _I32(3), _I32(1)
        self.builder.call(function, [address, _I32(int(write)), max_locality, data_cache])


@dataclass(frozen=True)
class CodeBuilder:
    """Emits constants and run-time loops. It is the first argument of a `simd_intrinsic`."""

    builder: Any

    def zeros(self, lane_count: int = LANES) -> Value:
        """Return a float32 vector of zeros."""
        return Value(self.builder, ir.VectorType(_F32, lane_count)(None))

    def arange(self, lane_count: int) -> Value:
        """Return the float32 vector 0, 1, ..., `lane_count` - 1."""
        return Value(self.builder, ir.VectorType(_F32, lane_count)(list(range(lane_count))))

    def prefetch_floats(self, start: Pointer, float_count: int, write: bool = True) -> None:
        """Prefetch `float_count` 4-byte elements from `start`, one cache line at a time."""
        with self.loop_vectors(float_count, CACHE_LINE_FLOATS) as offset:
            (start + offset).prefetch(write)

    @contextmanager
    def loop(self, count: Value | int, carried: list[Value] | None = None) -> Iterator[Value]:
        """Emit a run-time loop over `range(max(count, 1))`, and yield its index.

        `carried` holds the loop-carried values, such as accumulators. The body replaces its items,
        and after the loop they have the values of the last iteration.
        """
        builder, carried = self.builder, [] if carried is None else carried
        entry_block, body_block = builder.block, builder.append_basic_block()
        builder.branch(body_block)
        builder.position_at_end(body_block)
        initial_values = [_I64(0), *(value.llvm_value for value in carried)]
        index, *carried_phis = phis = [builder.phi(value.type) for value in initial_values]
        carried[:] = [Value(builder, phi) for phi in carried_phis]
        yield Value(builder, index)
        next_values = [builder.add(index, _I64(1)), *(value.llvm_value for value in carried)]
        for phi, initial_value, next_value in zip(phis, initial_values, next_values, strict=True):
            phi.add_incoming(initial_value, entry_block)
            phi.add_incoming(next_value, builder.block)
        exit_block = builder.append_basic_block()
        continues = Value(builder, next_values[0]).compare("<", count)
        builder.cbranch(continues.llvm_value, body_block, exit_block)
        builder.position_at_end(exit_block)

    @contextmanager
    def loop_vectors(
        self, element_count: Value | int, lane_count: int, carried: list[Value] | None = None
    ) -> Iterator[Value]:
        """Like `loop`, over the offsets `range(0, element_count, lane_count)`.

        The last vector may extend past `element_count`, so the arrays need padding.
        """
        with self.loop((element_count + (lane_count - 1)) // lane_count, carried) as index:
            yield index * lane_count


def simd_intrinsic(emitter: Callable[..., None]) -> Callable[[tuple[Any, ...]], None]:
    """Decorate `emitter(code, a, b)`, so that a kernel can inline it by calling `emitter((a, b))`.

    Arrays arrive as `Pointer`s, numbers as `Value`s, and a `CompileTimeConstant` or None as itself.
    """

    def declare_signature(_: Any, tuple_type: Any) -> Any:
        def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
            def wrap_argument(numba_type: Any, llvm_value: Any) -> Any:
                if isinstance(numba_type, types.Array):
                    array = context.make_array(numba_type)(context, builder, llvm_value)
                    return Pointer(builder, array.data)
                if isinstance(numba_type, types.NoneType):
                    return None
                is_constant = isinstance(numba_type, _CompileTimeConstantType)
                return numba_type.value if is_constant else Value(builder, llvm_value)

            llvm_values = cgutils.unpack_tuple(builder, args[0])
            emitter(CodeBuilder(builder), *map(wrap_argument, tuple_type, llvm_values))

        return types.void(tuple_type), emit_ir

    numba_intrinsic: Callable[[tuple[Any, ...]], None] = intrinsic(declare_signature)
    return numba_intrinsic


def reduce_lanes(vector: Value, lane_count: int) -> Value:
    """Add the upper half of `vector` to its lower half, until `lane_count` lanes remain."""
    while (size := vector.llvm_value.type.count) > lane_count:
        vector = vector.shuffle(range(size // 2)) + vector.shuffle(range(size // 2, size))
    return vector


def add_lane_pairs(a: Value, b: Value, level: int) -> Value:
    """Merge two 8-lane vectors into one of pairwise sums: level 0, 1 or 2 of `sum_horizontally`."""
    left_lanes, right_lanes = _REDUCTION_SHUFFLES[level]
    return a.shuffle(left_lanes, b) + a.shuffle(right_lanes, b)


def sum_horizontally(vectors: Sequence[Value]) -> Value:
    """Return the vector whose lane n is the sum of `vectors[n]`, for eight 8-lane vectors.

    Four `vectors` are taken as the output of level 0 of `add_lane_pairs`.
    """
    for level in range(len(vectors) == 4, 3):
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [add_lane_pairs(a, b, level) for a, b in pairs]
    return vectors[0]


# Interleaving shuffles: adding adjacent lanes would compile to horizontal adds, which are slower.
_REDUCTION_SHUFFLES = [
    ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
    ([0, 1, 10, 11, 4, 5, 14, 15], [2, 3, 8, 9, 6, 7, 12, 13]),
    ([0, 1, 2, 3, 12, 13, 14, 15], [4, 5, 6, 7, 8, 9, 10, 11]),
]


def minimum(x: Value, bound: Value | float) -> Value:
    """Return the lane-wise minimum. NaN becomes `bound`."""
    return x.compare("<", bound).select(x, bound)


def maximum(x: Value, bound: Value | float) -> Value:
    """Return the lane-wise maximum. NaN becomes `bound`."""
    return x.compare(">", bound).select(x, bound)


def clamp(x: Value, bound: float) -> Value:
    """Limit each lane to [-bound, bound]. NaN becomes `bound`."""
    return maximum(minimum(x, bound), -bound)


def exp(x: Value) -> Value:
    """Approximate e^x = 2^n 2^f, with integer n and |f| <= 1/2, to four digits for |x| < 80."""
    power, rounding_bias = x * (1 / math.log(2)), 1.5 * 2**23
    shifted = power + rounding_bias  # its lowest mantissa bits now hold n
    series = [math.log(2) ** n / math.factorial(n) for n in range(5)]
    bits = _evaluate_polynomial(power - (shifted - rounding_bias), series).convert("bitcast")
    return (bits + shifted.convert("bitcast").apply_binary("shl", 23)).convert("bitcast")


def log(x: Value) -> Value:
    """Approximate ln x = n ln 2 + 2 atanh((m - 1)/(m + 1)), where x = 2^n m, m in [0.75, 1.5)."""
    bits = x.convert("bitcast")
    n = (bits - 0x3F400000).apply_binary("ashr", 23)  # the constant is 0.75 as a float32
    m = (bits - n.apply_binary("shl", 23)).convert("bitcast")
    s = (m - 1) / (m + 1)
    return n.convert("sitofp") * math.log(2) + s * _evaluate_polynomial(s * s, [2, 2 / 3, 2 / 5])


def _evaluate_polynomial(x: Value, coefficients: list[float]) -> Value:
    """Return the sum of `coefficients[n]` x^n, by Horner's rule."""
    result = x.full_like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result
