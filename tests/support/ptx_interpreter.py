"""Runs compiled PTX in NumPy, every thread of a launch at once, checking each memory access.

Threads at the lowest instruction go first, so lanes meet again after a branch, and warps run side
by side as on a GPU. It knows the instructions that our kernels compile to, and refuses others.
"""

import re

import numpy as np

WARP = 32
TYPES = {"pred": np.dtype("u1")} | {
    f"{kind}{8 * size}": np.dtype(f"{code}{size}")
    for kind, code in zip("busf", "uuif", strict=True)
    for size in (1, 2, 4, 8)
    if (kind, size) != ("f", 1)
}
BITS = {kind: np.dtype(f"u{dtype.itemsize}") for kind, dtype in TYPES.items()}
RELATIONS = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater,
    "ge": np.greater_equal,
}  # fmt: skip
ARITHMETIC = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "neg": np.negative, "abs": np.abs,
    "min": np.fmin, "max": np.fmax, "ex2": np.exp2, "lg2": np.log2, "rcp": np.reciprocal,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert,
    "mov": lambda a: a, "cvta": lambda a: a, "mad": lambda a, b, c: a * b + c,
    "popc": np.bitwise_count,
    "fma": lambda a, b, c: a.astype("f8") * b + c,
    "div": lambda a, b: a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b,
}  # fmt: skip
ROUNDINGS = {"rni": np.rint, "rpi": np.ceil, "rzi": np.trunc}


class Memory:
    """Fresh memory holds NaNs, and a gap follows each allocation."""

    def __init__(self, size):
        self.bytes, self._owned, self.used = np.full(size, 255, "u1"), np.zeros(size, bool), 256

    def allocate(self, size):
        start, self.used = self.used, self.used + (size // 256 + 2) * 256
        self._owned[start : start + size] = True
        return start

    def cells(self, addresses, dtype):
        assert (addresses < self.used).all(), "an access far outside every array"
        assert self._owned[addresses].all(), "an access outside every array"
        assert not (addresses % dtype.itemsize).any(), "a misaligned access"
        return self.bytes.view(dtype), addresses // dtype.itemsize


class Launch:
    def __init__(self, ptx, warps, arguments, memory):
        """`arguments` are the bits of the kernel's parameters. A block is one warp."""
        body = re.sub(r"//.*", "", ptx[ptx.index("\n{") :])
        threads, self._memory = np.arange(warps * WARP, dtype="u8"), memory
        known = {"%tid.x": threads % WARP, "%ctaid.x": threads // WARP, "%nctaid.x": warps}
        known |= dict(zip(re.findall(r"\.param .*?(\w+),?\n", ptx), arguments, strict=True))
        for name, size in re.findall(r"\.local .*?(\w+)\[(\d+)\]", body):
            known[name] = memory.allocate(int(size) * len(threads)) + threads * int(size)
        self._registers = {name: np.full(len(threads), bits, "u8") for name, bits in known.items()}
        self._code, self._labels, self._threads = [], {}, len(threads)
        for line in (line.strip("\t {};") for line in body.splitlines()):
            if line.endswith(":"):
                self._labels[line[:-1]] = len(self._code)
            elif parts := re.fullmatch(r"(?:@(\S+) )?([a-z]\S*)\s*(.*)", line):
                operands = re.split(r", ?(?![^{]*})", parts[3])
                self._code.append((parts[1], parts[2].split("."), operands))

    @np.errstate(all="ignore")
    def run(self):
        counters, joins = np.zeros(self._threads, int), set(self._labels.values())
        while (at := counters.min()) < len(self._code):
            threads = np.flatnonzero(counters == at)
            while True:
                (guard, name, operands), at = self._code[at], at + 1
                self._active = threads
                if guard:
                    self._active = threads[
                        self._read(guard.lstrip("!"), "pred") != (guard[0] == "!")
                    ]
                if name[0] in ("bra", "ret"):
                    counters[threads] = at
                    counters[self._active] = self._labels.get(operands[0], len(self._code))
                    break
                self._execute(name, *operands)
                if at in joins:
                    counters[threads] = at
                    break

    def _execute(self, name, first, *others):
        operation, kind = name[0], name[-1]
        if operation in ("bar", "shfl", "vote"):
            assert (np.bincount(self._active // WARP) % WARP == 0).all(), f"lanes missed {name}"
            return self._communicate(name, first, *others)
        if operation in ("ld", "st", "atom"):
            return self._access(name, first, *others)
        if operation == "cvt":
            result = self._read(others[0], kind)
            if kind[0] == "f" and name[-2][0] != "f":
                result = ROUNDINGS[name[1]](result)
            kind = name[-2]
        elif operation == "setp":
            kind, result = "pred", RELATIONS[name[1]](*(self._read(o, kind) for o in others))
        elif operation == "selp":
            choices = (self._read(other, kind) for other in others[:2])
            result = np.where(self._read(others[2], "pred"), *choices)
        elif operation in ("shl", "shr"):
            value = self._read(others[0], kind)
            shift = np.left_shift if operation == "shl" else np.right_shift
            result = shift(value, self._read(others[1], "u32").astype(value.dtype))
        else:
            assert "hi" not in name, name
            values = [self._read(other, kind) for other in others]
            if "wide" in name:
                kind = kind[0] + str(2 * int(kind[1:]))
                values = [value.astype(TYPES[kind]) for value in values[:2]]
                values += [self._read(other, kind) for other in others[2:]]
            result = ARITHMETIC[operation](*values)
        return self._write(first, kind, result & 1 if kind == "pred" else result)

    def _communicate(self, name, destination, *operands):
        """Execute an instruction that involves all lanes of a warp."""
        if name[0] == "vote":
            votes = self._read(operands[0], "pred").astype("u4").reshape(-1, WARP)
            masks = (votes << np.arange(WARP, dtype="u4")).sum(1)
            self._write(destination, "b32", np.repeat(masks, WARP))
        elif name[0] == "shfl":
            threads, lanes = np.arange(len(self._active)), self._read(operands[1], "u32")
            assert (lanes < WARP).all(), "a shuffle names no lane"
            sources = {"bfly": threads ^ lanes, "idx": threads // WARP * WARP + lanes}[name[2]]
            self._write(destination.split("|")[0], "b32", self._read(operands[0], "b32")[sources])

    def _access(self, name, *operands):
        operation, kind = name[0], name[-1]
        address, registers = operands[:2] if operation == "st" else operands[1::-1]
        base, _, offset = address.strip("[]").partition("+")
        if "param" in name:
            return self._write(registers, kind, self._read(base, kind))
        for nth, register in enumerate(registers.strip("{}").split(", ")):
            addresses = self._read(base, "s64") + int(offset or 0) + nth * TYPES[kind].itemsize
            cells, at = self._memory.cells(addresses.view("u8"), TYPES[kind])
            if operation == "st":
                cells[at] = self._read(register, kind)
            elif operation == "ld":
                self._write(register, kind, cells[at])
            else:  # what an atomic returns is left unset, so reading it fails
                ARITHMETIC[name[-2]].at(cells, at, self._read(operands[2], kind))
        return None

    def _read(self, operand, kind):
        if operand[0] in "-0123456789":
            bits = int(operand[2:], 16) if operand[:2] in ("0f", "0d") else int(operand.strip("U"))
            bits = np.full(len(self._active), bits % 2**64, "u8")
        else:
            bits = self._registers[operand][self._active]
        return bits.astype(BITS[kind], copy=False).view(TYPES[kind])

    def _write(self, register, kind, values):
        values = values.astype(TYPES[kind], copy=False)
        if register not in self._registers:
            self._registers[register] = np.zeros(self._threads, "u8")
        bits = values.view(BITS[kind]) if kind[0] == "f" else values
        self._registers[register][self._active] = bits
