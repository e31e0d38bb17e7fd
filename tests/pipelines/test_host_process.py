"""`prepare` does not change the global state of its host process."""

import subprocess
import sys

PRELUDE = """
import csv, logging, os, signal, sys, threading, warnings
import numpy, lexmill
def run_prepare(name):
    lexmill.prepare("a.csv", name, settings={"vocab.min_count": 1, "run.threads": 2})
"""


def run_script(directory, script):
    (directory / "a.csv").write_text("id,text\n1,a b\n2,c d\n3,e f\n")
    command = [sys.executable, "-c", PRELUDE + script]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result


def test_logging_and_warnings_are_unchanged_during_and_after_overlapping_runs(tmp_path):
    script = """
def get_state():
    root = logging.root
    return root.manager.disable, root.level, root.handlers[:], csv.field_size_limit(), sys.stderr
def get_final_state():
    level = logging.getLogger("apache_beam").level
    return get_state(), warnings.filters[:], logging.root.filters[:], logging.basicConfig, level

expected, expected_final = get_state(), get_final_state()
threads = [threading.Thread(target=run_prepare, args=[name]) for name in "xyz"]
for thread in threads:
    thread.start()
for thread in threads:
    while thread.is_alive():
        assert get_state() == expected
        thread.join(0.005)
assert get_final_state() == expected_final, (get_final_state(), expected_final)
print(*(lexmill.status(name).words for name in "xyz"))
"""
    result = run_script(tmp_path, script)
    assert (result.stdout, result.stderr) == ("6 6 6\n", "")


def test_the_host_can_configure_logging_while_a_pipeline_runs(tmp_path):
    script = """
from lexmill.pipelines.prepare import stages
write_shard = stages.write_shard
def configure_and_write(*arguments):
    logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(name)s")
    logging.info("from the host")
    return write_shard(*arguments)
stages.write_shard = configure_and_write
run_prepare("x")
"""
    logger_names = run_script(tmp_path, script).stdout.split()
    assert [name for name in logger_names if not name.startswith("lexmill")] == ["root"]


def test_a_forked_child_can_prepare(tmp_path):
    script = """
run_prepare("parent")
if not os.fork():
    signal.alarm(60)
    run_prepare("child")
    os._exit(lexmill.status("child").words)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run_script(tmp_path, script).stdout == "6\n"
