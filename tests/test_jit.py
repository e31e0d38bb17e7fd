"""The compile cache, exercised in subprocesses on a miniature package around the real jit.py."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

from lexmill import jit

MODULES = {
    "__init__.py": "",
    "numerics/__init__.py": "",
    "numerics/scale.py": "FACTOR = 1\n",
    "limits.py": "OFFSET = 1\n",
    "numerics/shift.py": """
from lexmill import (
    limits,
)
from lexmill.jit import inline_function
from lexmill.numerics import scale as scaling

@inline_function
def add_offset(value):
    return value * scaling.FACTOR + limits.OFFSET
""",
    "kernels/constant.py": """
from numba import types
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

class ConstantType(types.Opaque):
    def __init__(self, value):
        self.value = value
        super().__init__(repr(value))

register_model(ConstantType)(models.OpaqueModel)
unbox(ConstantType)(lambda numba_type, value, context: NativeValue(value))

@intrinsic
def evaluate_constant(typing_context, constant_type):
    def emit_ir(context, *_):
        return context.get_constant(types.int64, constant_type.value())

    return types.int64(constant_type), emit_ir
""",
    "kernels/entry.py": """
from lexmill.jit import kernel
from lexmill.kernels.constant import evaluate_constant
from lexmill.numerics.shift import add_offset

@kernel
def shift_value(value):
    return add_offset(value)

@kernel
def read_constant(constant):
    return evaluate_constant(constant)
""",
    "learners/spec.py": """
from dataclasses import dataclass
from lexmill.kernels.constant import ConstantType

@dataclass(frozen=True)
class Spec:
    _numba_type_ = property(ConstantType)

    def __call__(self):
        return 7
""",
}
IMPORTS = "from lexmill.kernels.entry import *\nfrom lexmill.learners.spec import Spec\n"


@pytest.fixture
def package(tmp_path):
    directory = tmp_path / "lexmill"
    for name, source in MODULES.items():
        (directory / name).parent.mkdir(exist_ok=True, parents=True)
        (directory / name).write_text(source)
    real_package = Path(jit.__file__).parent
    for name in ("jit.py", "errors.py"):
        shutil.copy(real_package / name, directory)
    shutil.copytree(real_package / "io", directory / "io")
    return directory


def run_script(package, script):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(package.parent / "cache")}
    command = [sys.executable, "-B", "-c", IMPORTS + script]
    result = subprocess.run(
        command, cwd=package.parent, env=environment, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_edits_in_other_directories_recompile_and_unrelated_edits_do_not(package):
    script = "print(shift_value(1), read_constant(Spec()), len(shift_value.stats.cache_hits))"
    assert run_script(package, script) == ["2", "7", "0"]
    (package / "learners/spec.py").write_text(MODULES["learners/spec.py"].replace("7", "8"))
    assert run_script(package, script) == ["2", "8", "1"]
    (package / "limits.py").write_text("OFFSET = 5\n")
    assert run_script(package, script) == ["6", "8", "0"]
    (package / "numerics/scale.py").write_text("FACTOR = 10\n")
    assert run_script(package, script) == ["15", "8", "0"]


def test_empty_and_corrupt_cache_files_are_replaced(package):
    script = "print(shift_value(1), shift_value(0.5), len(shift_value.stats.cache_hits))"
    run_script(package, script)
    first_file, *other_files = sorted((package.parent / "cache").rglob("*.nb?"))
    first_file.write_bytes(b"")
    for path in other_files:
        contents = bytearray(path.read_bytes())
        contents[len(contents) // 2] ^= 1
        path.write_bytes(contents)
    assert run_script(package, script) == ["2", "1.5", "0"]
    assert run_script(package, script) == ["2", "1.5", "2"]


def test_two_processes_that_compile_at_once_keep_their_own_signatures(package):
    # The second process compiles and saves between the first one's decision and its first write.
    script = f"""
import os, subprocess, sys
def compile_in_other_process(event, arguments, pending=[True]):
    if event == "os.rename" and pending and pending.pop():
        subprocess.run([sys.executable, "-B", "-c", {IMPORTS!r} + "shift_value(0.5)"], check=True)
sys.addaudithook(compile_in_other_process)
shift_value(1)
"""
    run_script(package, script)
    script = "print(shift_value(0.5), shift_value(1), len(shift_value.stats.cache_hits))"
    assert run_script(package, script) == ["1.5", "2", "2"]


def test_a_child_forked_during_compilation_can_compile(package):
    script = """
import os, signal, threading, time
from numba.core.compiler_lock import global_compiler_lock
locked = threading.Event()
def hold_compiler_lock():
    with global_compiler_lock:
        locked.set()
        time.sleep(0.3)
threading.Thread(target=hold_compiler_lock).start()
locked.wait()
if not os.fork():
    signal.alarm(60)
    os._exit(shift_value(41))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run_script(package, script) == ["42"]


def test_dependencies_include_all_that_an_import_graph_finds():
    graph = grimp.build_graph("lexmill", cache_dir=None)
    for module in graph.find_modules_directly_imported_by("lexmill"):
        graph.remove_import(importer="lexmill", imported=module)

    def get_source_file(module):
        path = Path(jit.__file__).parents[1].joinpath(*module.split("."))
        return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")

    kernel_modules = graph.find_modules_that_directly_import("lexmill.jit")
    assert len(kernel_modules) > 10
    for module in kernel_modules:
        expected = set(map(get_source_file, graph.find_upstream_modules(module)))
        assert expected <= jit.find_dependencies([get_source_file(module)])
