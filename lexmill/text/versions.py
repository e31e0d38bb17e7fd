"""The versions of the data outside lexmill that decide how text is tokenized."""

import unicodedata
from contextlib import suppress


def get_tokenizer_versions(tokenizer_kind: str) -> dict[str, str]:
    """Return the versions of Unicode, of ICU and, for `kiwi`, of its installed packages."""
    versions = {"unicode": unicodedata.unidata_version}
    if tokenizer_kind != "whitespace":
        with suppress(ImportError):  # a host that only trains does not need ICU
            from icu4py import icu_version

            versions["icu"] = icu_version
    if tokenizer_kind == "kiwi":
        from importlib import metadata  # slow to import

        for package in ("kiwipiepy", "kiwipiepy_model"):
            with suppress(metadata.PackageNotFoundError):  # the tokenizer reports this
                versions[package] = metadata.version(package)
    return versions
