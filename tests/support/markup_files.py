"""Writers of small dumps, crawls and archives, and a reader that runs no pipeline."""

import io
import tarfile
import zipfile
from itertools import pairwise
from xml.sax.saxutils import escape

from lexmill.config import CorpusSettings
from lexmill.errors import InputError
from lexmill.pipelines.readers import read_chunks
from lexmill.pipelines.readers.base import Split
from lexmill.storage.file_discovery import find_sources


def read_documents(directory, name, data, **corpus):
    """Return (id, text with single spaces) for each record. Raise the first bad record."""
    (path := directory / name).write_bytes(data.encode() if isinstance(data, str) else data)
    documents = []
    for chunk in read_chunks(Split(find_sources([path])[0]), CorpusSettings(**corpus)):
        batch = chunk.parse_records()
        if batch.bad_records:
            raise InputError(str(batch.bad_records[0]))
        assert b"\0" not in batch.text
        for index, (start, stop) in enumerate(pairwise([0, *batch.ends.tolist()])):
            document_id = batch.document_ids[index].as_py() if batch.document_ids else None
            document_id = document_id or f"{batch.file_name}:{batch.line_numbers[index]}"
            text = " ".join(batch.text[start:stop].decode().split())
            documents.append((document_id.removeprefix(f"{directory}/"), text))
    return documents


def encode_page(page_id, *revisions, namespace=0, extra=""):
    body = "".join(f"<revision><id>9</id><text>{escape(t)}</text></revision>" for t in revisions)
    head = f"<title>T{page_id}</title><ns>{namespace}</ns><id>{page_id}</id>{extra}"
    return f"<page>{head}{body}</page>\n"


def encode_dump(*pages):
    namespaces = '<namespace key="1">Talk</namespace><namespace key="14">Catégorie</namespace>'
    site = f"<siteinfo><namespaces>{namespaces}</namespaces></siteinfo>"
    return f'<mediawiki version="0.11">{site}\n{"".join(pages)}</mediawiki>'


def encode_record(number, record_type, block, content_type="text/plain"):
    headers = (
        f"WARC/1.0\r\nWARC-Type: {record_type}\r\nWARC-Record-ID: <urn:{number}>\r\n"
        f"WARC-Target-URI: https://example.org/{number}\r\nContent-Type: {content_type}\r\n"
        f"Content-Length: {len(block)}\r\n\r\n"
    )
    return headers.encode() + block + b"\r\n\r\n"


def encode_response(number, body, headers="Content-Type: text/html", status="200 OK"):
    block = f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n".encode() + body
    return encode_record(number, "response", block, "application/http; msgtype=response")


def encode_tar(members, mode="w"):
    with tarfile.open(fileobj=(sink := io.BytesIO()), mode=mode) as archive:
        for name, data in members.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return sink.getvalue()


def encode_zip(members):
    with zipfile.ZipFile(sink := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return sink.getvalue()


def mutate_bytes(data, rng):
    """Return `data` with a few ranges replaced by a random byte, another range or nothing."""
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        start, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        replacement = rng.choice([rng.randbytes(1), data[other : other + 20], b""])
        data[start : start + rng.choice([1, 1, 20])] = replacement
    return bytes(data)
