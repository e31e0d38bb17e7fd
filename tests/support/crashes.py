"""Simulated crashes during training."""

import pytest

import lexmill


class CrashError(Exception):
    pass


def train_until_crash(output_directory, settings, share):
    """Train until `share` of the tokens, and then raise from the progress callback."""

    def on_progress(progress):
        if progress.tokens > share * progress.total:
            raise CrashError

    with pytest.raises(CrashError):
        lexmill.train(output_directory, settings=settings, on_progress=on_progress)
