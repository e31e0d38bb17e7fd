"""Installed from a wheel or from git, lexmill runs without its checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import lexmill
from tests.support.cli import format_set_options
from tests.support.topics import SMALL_SETTINGS

ROOT = Path(__file__).parents[2]
SOURCE_DIRECTORIES = ["lexmill", "configs", "eval", "pipelines", "trainer"]
PIP_COMMAND = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE_OPTIONS = ["--no-deps", "--no-index", "--no-build-isolation"]

pytestmark = pytest.mark.packaging


@pytest.fixture
def source_tree(tmp_path):
    for name in SOURCE_DIRECTORIES:
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, tmp_path / "source" / name, symlinks=True, ignore=ignore)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path / "source")
    return tmp_path / "source"


def build_wheel(source_tree):
    subprocess.run(
        [*PIP_COMMAND, "wheel", *OFFLINE_OPTIONS, "-w", source_tree.parent, source_tree], check=True
    )
    (wheel,) = source_tree.parent.glob("*.whl")
    expected = {
        str(Path(directory, name).relative_to(source_tree))
        for directory, _, names in os.walk(source_tree / "lexmill", followlinks=True)
        for name in names
        if "__pycache__" not in directory
    }
    assert {
        name for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name
    } == expected
    return str(wheel)


def create_git_repository(source_tree):
    git = ["git", "-C", source_tree, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        subprocess.run([*git, *command], check=True)
    return f"git+file://{source_tree}"


@pytest.mark.parametrize("build_package", [build_wheel, create_git_repository])
def test_an_install_runs_the_main_job(
    build_package, source_tree, tmp_path, topic_corpus, topic_run_directory
):
    if build_package is create_git_repository and not shutil.which("git"):
        pytest.skip("git is not installed")
    site_directory = tmp_path / "site"
    install_command = [*PIP_COMMAND, "install", *OFFLINE_OPTIONS, "--target", site_directory]
    subprocess.run([*install_command, build_package(source_tree)], check=True)
    shutil.rmtree(source_tree)
    command = [sys.executable, site_directory / "bin/lexmill", "run", topic_corpus, "--out", "out"]
    settings = ["--config", "default", *format_set_options(SMALL_SETTINGS)]
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    environment["PYTHONPATH"] = str(site_directory)
    subprocess.run([*command, *settings], cwd=tmp_path, env=environment, check=True)
    assert list(site_directory.glob("lexmill/trainer/**/__pycache__/*.nbc"))
    assert np.array_equal(
        lexmill.load(tmp_path / "out").vectors, lexmill.load(topic_run_directory).vectors
    )
