"""S3 and GCS emulators on loopback, behind a proxy that injects faults."""

import http.client
import logging
import re
import socket
import threading
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pytest
from gcp_storage_emulator.server import create_server
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage
from moto.server import ThreadedMotoServer

from lexmill.io.path import StoragePath

SECRET_ACCESS_KEY = "dummy-secret"
ERROR_BODY = b"<Error><Code>Injected</Code><Message>" + b"x" * 200 + b"</Message></Error>"


@dataclass
class Fault:
    """Applies to `count` requests whose `METHOD /path` matches `pattern`, after `skip` of them.

    `action` is an HTTP status, "truncate" (half the body), "drop" (no response), or a function
    that is called before the request is forwarded.
    """

    pattern: str
    action: object
    count: float = float("inf")
    skip: int = 0


class FaultProxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), ProxyHandler)
        self.upstream_port, self.faults, self.requests = upstream_port, [], []
        self.upstream_mutex = threading.Lock()  # moto's conditional writes are not atomic
        self.endpoint = f"http://127.0.0.1:{self.server_port}"

    def select_action(self, request):
        self.requests.append(request)
        for fault in self.faults:
            if fault.count and re.search(fault.pattern, request):
                fault.skip -= 1
                if fault.skip < 0:
                    fault.count -= 1
                    return fault.action
        return None


class ProxyHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        markers = [name for name in ("Range", "x-amz-copy-source") if name in self.headers]
        action = self.server.select_action(" ".join([self.command, self.path, *markers]))
        if isinstance(action, int):
            status, headers, content = action, {}, ERROR_BODY
        else:
            if callable(action):
                action()
            status, headers, content = self.call_upstream(body)
        if action != "drop":
            self.send_response_only(status)
            headers.setdefault("content-length", len(content))
            for name, value in headers.items():
                if name != "connection":
                    self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(content[: len(content) // 2] if action == "truncate" else content)
        self.close_connection = action in ("drop", "truncate")

    def call_upstream(self, body):
        connection = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        with self.server.upstream_mutex:
            connection.request(self.command, self.path, body, headers)
            response = connection.getresponse()
            content = response.read()
        connection.close()
        return response.status, {k.lower(): v for k, v in response.getheaders()}, content

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward_request

    def log_message(self, *arguments):
        pass


class S3Service:
    """Its methods bypass the proxy and lexmill, so that tests can use them as an oracle."""

    def __init__(self):
        logging.getLogger("werkzeug").disabled = True
        self.server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        self.server.start()
        self.port = self.server.get_host_and_port()[1]
        self.client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{self.port}")

    def create_bucket(self):
        self.bucket = uuid.uuid4().hex
        self.client.create_bucket(Bucket=self.bucket)
        return StoragePath.parse_path(f"s3://{self.bucket}")

    def put_object(self, key, data):
        self.client.put_object(Bucket=self.bucket, Key=key, Body=data)

    def read_objects(self, prefix=""):
        items = self.client.list_objects_v2(Bucket=self.bucket, Prefix=prefix).get("Contents", [])
        return {
            key.removeprefix(prefix): self.client.get_object(Bucket=self.bucket, Key=key)[
                "Body"
            ].read()
            for key in (item["Key"] for item in items)
        }


class GcsService:
    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        logging.getLogger("gcp_storage_emulator").setLevel(logging.CRITICAL)  # it logs each 404
        self.server = create_server("127.0.0.1", self.port, in_memory=True)
        self.server.start()
        options = {"api_endpoint": f"http://127.0.0.1:{self.port}"}
        self.client = storage.Client("dummy", AnonymousCredentials(), client_options=options)

    def create_bucket(self):
        self.bucket = self.client.create_bucket(f"b{uuid.uuid4().hex}")
        return StoragePath.parse_path(f"gs://{self.bucket.name}")

    def put_object(self, key, data):
        self.bucket.blob(key).upload_from_string(data, "application/octet-stream")

    def read_objects(self, prefix=""):
        return {
            blob.name.removeprefix(prefix): self.bucket.blob(blob.name).download_as_bytes()
            for blob in self.bucket.list_blobs(prefix=prefix)
        }


@contextmanager
def start_service(scheme):
    """Point both SDKs at loopback, with dummy credentials, for this process and its children."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3", "AWS_REGION"):
            patch.delenv(name, raising=False)
        patch.delenv("CLOUD_STORAGE_EMULATOR_ENDPOINT", raising=False)
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_ACCESS_KEY)
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("no_proxy", "127.0.0.1")
        service = {"s3": S3Service, "gs": GcsService}[scheme]()
        service.proxy = FaultProxy(service.port)
        threading.Thread(target=service.proxy.serve_forever, args=(0.05,), daemon=True).start()
        patch.setenv("AWS_ENDPOINT_URL", service.proxy.endpoint)
        patch.setenv("STORAGE_EMULATOR_HOST", service.proxy.endpoint)
        try:
            yield service
        finally:
            service.proxy.shutdown()
            service.proxy.server_close()
            service.server.stop()


@pytest.fixture(scope="module", params=["s3", "gs"])
def service(request):
    """A running emulator; each test that uses it runs for both S3 and GCS."""
    with start_service(request.param) as started:
        yield started


@pytest.fixture
def bucket(service):
    """The `StoragePath` of a new, empty bucket, with no faults injected."""
    service.proxy.faults.clear()
    service.proxy.requests.clear()
    return service.create_bucket()
