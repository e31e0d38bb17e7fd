"""Call gensim in a subprocess, because it has no build for the project's Python version.

The benchmarks and tests/oracles share this module. It is also the subprocess's main program, so
it must run on Python 3.13 and import only the standard library.
"""

import atexit
import functools
import os
import pickle
import runpy
import subprocess
import sys
import traceback
from pathlib import Path
from typing import Any

GENSIM_PYTHON = Path(
    os.environ.get("LEXMILL_GENSIM_PYTHON") or Path(__file__).parents[1] / ".venv-gensim/bin/python"
)


def call_gensim(module_path: Path, function_name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Return the result of the function `function_name` of the file `module_path`.

    Arguments and results are pickled, so they must be built-in types or NumPy arrays. An
    exception in the subprocess is raised here as a `RuntimeError` with its traceback.
    """
    process = _start_process(module_path)
    assert process.stdin is not None
    assert process.stdout is not None
    try:
        process.stdin.write(pickle.dumps((function_name, args, kwargs)))
        process.stdin.flush()
        result, error = pickle.load(process.stdout)
    except (BrokenPipeError, EOFError) as cause:
        raise RuntimeError(
            f"{GENSIM_PYTHON} exited with status {process.wait()} while running "
            f"{module_path.name}; its error is on stderr"
        ) from cause
    except BaseException:
        process.kill()  # Otherwise the next call would read this call's response.
        raise
    if error:
        raise RuntimeError(f"{function_name} failed in {GENSIM_PYTHON}:\n{error}")
    return result


@functools.cache
def _start_process(module_path: Path) -> subprocess.Popen[bytes]:
    """Start one subprocess for each module, so that gensim is imported once."""
    if not GENSIM_PYTHON.exists():
        raise FileNotFoundError(
            f"{GENSIM_PYTHON} does not exist; run `make install-gensim`, or set "
            "LEXMILL_GENSIM_PYTHON to an interpreter that has gensim"
        )
    # -I keeps PYTHONPATH and this directory off sys.path.
    command = [str(GENSIM_PYTHON), "-I", __file__, str(module_path)]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(process.communicate)
    return process


def _serve_requests(module_path: str) -> None:
    """Answer each request on stdin with a `(result, traceback)` pair, until end of file."""
    requests = os.fdopen(sys.stdin.fileno(), "rb")
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A print must not corrupt the responses.
    sys.path.append(str(Path(__file__).parents[1]))  # For benchmarks.timing.
    functions = runpy.run_path(module_path)
    while requests.peek(1):
        function_name, args, kwargs = pickle.load(requests)
        try:
            response = pickle.dumps((functions[function_name](*args, **kwargs), None))
        except Exception:
            response = pickle.dumps((None, traceback.format_exc()))
        responses.write(response)
        responses.flush()


if __name__ == "__main__":
    _serve_requests(sys.argv[1])
