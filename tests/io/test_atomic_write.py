"""Atomic replacement of local files."""

import os
import stat
import struct

import pytest

import lexmill
from lexmill.io.path import StoragePath
from tests.support.files import VECTOR_FILE_TEXT


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o400, 0o666])
def test_a_replaced_file_keeps_its_mode_and_is_private_meanwhile(tmp_path, mode):
    (path := tmp_path / "file").touch()
    path.chmod(mode)
    with StoragePath.parse_path(path).write_atomically() as file:
        file.write(b"new")
        (temporary,) = set(tmp_path.iterdir()) - {path}
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600
    assert (stat.S_IMODE(path.stat().st_mode), path.read_bytes()) == (mode, b"new")


def test_a_replaced_file_keeps_its_acl(tmp_path):
    # Linux's ACL attribute: the owner and user 12345 may read and write; the group may not.
    entries = [(0x01, 6, -1), (0x02, 6, 12345), (0x04, 0, -1), (0x10, 6, -1), (0x20, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    (path := tmp_path / "file").touch()
    try:
        os.setxattr(path, "system.posix_acl_access", acl)
    except AttributeError, OSError:
        pytest.skip("this file system has no POSIX ACLs")
    StoragePath.parse_path(path).write_bytes(b"new")
    assert os.getxattr(path, "system.posix_acl_access") == acl


@pytest.mark.parametrize("target_exists", [True, False])
def test_an_export_writes_through_a_symlink(vector_file, tmp_path, target_exists):
    (tmp_path / "store").mkdir()
    target, link = tmp_path / "store/v1", tmp_path / "latest.vec"
    if target_exists:
        target.touch(0o600)
    link.symlink_to("store/v1")
    lexmill.export(vector_file, link, "word2vec")
    assert (link.is_symlink(), target.read_text()) == (True, VECTOR_FILE_TEXT)
    assert not target_exists or stat.S_IMODE(target.stat().st_mode) == 0o600


def test_overlapping_and_aborted_writes_leave_one_whole_file(tmp_path):
    path = StoragePath.parse_path(tmp_path / "file")

    def write_and_fail():
        with path.write_atomically() as file:
            file.write(b"aborted")
            raise ZeroDivisionError

    with path.write_atomically() as file:
        file.write(b"outer ")
        path.write_bytes(b"inner")
        with pytest.raises(ZeroDivisionError):
            write_and_fail()
        assert path.read_bytes() == b"inner"
        file.write(b"attempt")
    assert (path.read_bytes(), os.listdir(tmp_path)) == (b"outer attempt", ["file"])


@pytest.mark.parametrize("name", ["model.vec/below-a-file", "loop", "pipe", "n" * 300])
def test_an_unwritable_output_is_a_lexmill_error(vector_file, tmp_path, name):
    (tmp_path / "loop").symlink_to("loop")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(lexmill.LexmillError):
        lexmill.export(vector_file, tmp_path / name, "glove")
    assert sorted(os.listdir(tmp_path)) == ["loop", "model.vec", "pipe"]
