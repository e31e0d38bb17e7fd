"""Pickling of exceptions, and redaction of credentials in their messages."""

import pickle

import pytest

import lexmill
from lexmill import errors


def test_every_error_survives_pickling(vector_file):
    with pytest.raises(lexmill.UnknownWordError) as unknown:
        lexmill.load(vector_file)["absent"]
    classes = [c for c in vars(errors).values() if isinstance(c, type) and issubclass(c, Exception)]
    for error in (unknown.value, errors.DamagedError("x", "/a"), *(c("x") for c in classes)):
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("see https://me:SECRET@host:1/v.bin now", "see https://***@host:1/v.bin now"),
        ("https://SECRET@host/v.bin", "https://***@host/v.bin"),
        ("s3://key:SEC/R@ET@bucket/a", "s3://***@bucket/a"),
        ("/cwd/https:/me:SECRET@host/a", "/cwd/https:/***@host/a"),
        ("/cwd/s3:/me:SECRET@host/a", "/cwd/s3:/***@host/a"),
        ("https://host:80/a?user=a@b&sig=SECRET", "https://host:80/a?***"),
        ("'https://host/a#access_token=SECRET'", "'https://host/a#***'"),
        ("s3://bucket/a?X-Amz-Signature=SECRET", "s3://bucket/a?***"),
        ("s3://bucket/part-?.txt s3://bucket/a@b.txt", None),
    ],
)
def test_errors_hide_the_credentials_of_a_url(text, expected):
    assert str(lexmill.InputError(text)) == (expected or text)
