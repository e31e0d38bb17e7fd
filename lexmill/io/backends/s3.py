"""Amazon S3 and compatible services, through boto3."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import boto3
import botocore
import urllib3
from botocore import exceptions
from botocore.config import Config

from lexmill.io.backends.client import (
    CONCURRENT_REQUESTS,
    CONNECT_TIMEOUT_SECONDS,
    CONNECTION_FAILED,
    READ_TIMEOUT_SECONDS,
    ObjectInfo,
    call_with_retry,
)

_CONCURRENT_PARTS = 4
_CONNECTION_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
    urllib3.exceptions.HTTPError,
)


class S3Client:
    """The `ObjectClient` for one S3 bucket. Without credentials, requests are anonymous."""

    def __init__(self, bucket: str) -> None:
        session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
        config = Config(
            signature_version=None if session.get_credentials() else botocore.UNSIGNED,
            retries={"mode": "standard", "total_max_attempts": 1},
            connect_timeout=CONNECT_TIMEOUT_SECONDS,
            read_timeout=READ_TIMEOUT_SECONDS,
            max_pool_connections=4 * CONCURRENT_REQUESTS,
            # Many compatible services reject the trailing checksums that boto3 sends by default.
            request_checksum_calculation="when_required",
        )
        self._bucket, self._client = bucket, session.client("s3", config=config)
        self._client.meta.events.register("after-call.s3", _remove_retry_count)

    def send_request(self, operation: str, **parameters: Any) -> Any:
        return getattr(self._client, operation)(Bucket=self._bucket, **parameters)

    def head_object(self, key: str) -> ObjectInfo:
        response = self.send_request("head_object", Key=key)
        return _parse_object(response | {"Key": key, "Size": response["ContentLength"]})

    def list_objects(self, prefix: str, recursive: bool, limit: int | None) -> list[ObjectInfo]:
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket=self._bucket,
            Prefix=prefix,
            PaginationConfig={"MaxItems": limit, "PageSize": limit},
            **({} if recursive else {"Delimiter": "/"}),
        )
        objects: list[ObjectInfo] = []
        for page in pages:
            objects += map(_parse_object, page.get("Contents") or [])
            objects += (ObjectInfo(entry["Prefix"]) for entry in page.get("CommonPrefixes") or [])
        return objects

    def get_object(self, key: str) -> tuple[bytes, str]:
        response = self.send_request("get_object", Key=key)
        return response["Body"].read(), response["ETag"]

    def get_range(self, key: str, start: int, stop: int, revision: str) -> bytes:
        byte_range = f"bytes={start}-{stop - 1}"
        response = self.send_request("get_object", Key=key, Range=byte_range, IfMatch=revision)
        return bytes(response["Body"].read())

    def put_object(self, key: str, data: bytes, revision: str | None) -> None:
        condition = {"IfMatch": revision} if revision else {"IfNoneMatch": "*"}
        try:
            self.send_request(
                "put_object", Key=key, Body=data, **({} if revision is None else condition)
            )
        except exceptions.ClientError as error:
            if revision is None or self.get_error_status(error) != 501:
                raise
            self.put_object(key, data, None)  # the service does not implement conditional writes

    def delete_object(self, key: str) -> None:
        self.send_request("delete_object", Key=key)

    def start_upload(self, key: str, url: str) -> "_S3Upload":
        return _S3Upload(self, key, url)

    def get_error_status(self, error: Exception) -> int | None:
        if isinstance(error, exceptions.ClientError):
            if error.response.get("Error", {}).get("Code") == "RequestTimeout":  # sent as a 400
                return 408
            return int(error.response["ResponseMetadata"]["HTTPStatusCode"])
        return CONNECTION_FAILED if isinstance(error, _CONNECTION_ERRORS) else None


class _S3Upload:
    """Uploads parts in the background, with at most `_CONCURRENT_PARTS` of them in memory."""

    def __init__(self, client: S3Client, key: str, url: str) -> None:
        self._client, self._url, self._parameters = client, url, {"Key": key}
        self._parameters["UploadId"] = self._send_request("create_multipart_upload")["UploadId"]
        self._executor = ThreadPoolExecutor(_CONCURRENT_PARTS)
        self._parts: list[Future[Any]] = []

    def upload_part(self, data: bytes) -> None:
        if len(self._parts) >= _CONCURRENT_PARTS:
            self._parts[-_CONCURRENT_PARTS].result()
        number = len(self._parts) + 1
        part = self._executor.submit(
            self._send_request, "upload_part", PartNumber=number, Body=data
        )
        self._parts.append(part)

    def commit_upload(self) -> None:
        self._executor.shutdown()
        parts = [
            {"PartNumber": number, "ETag": part.result()["ETag"]}
            for number, part in enumerate(self._parts, 1)
        ]
        self._send_request("complete_multipart_upload", MultipartUpload={"Parts": parts})

    def abort_upload(self) -> None:
        self._executor.shutdown(cancel_futures=True)
        self._send_request("abort_multipart_upload")

    def _send_request(self, operation: str, **parameters: Any) -> Any:
        return call_with_retry(
            self._client,
            self._url,
            lambda: self._client.send_request(operation, **self._parameters, **parameters),
        )


def _remove_retry_count(parsed: dict[str, Any], **_: Any) -> None:
    """Keep "reached max retries: 0" out of boto3's errors; `call_with_retry` counts attempts."""
    parsed.get("ResponseMetadata", {}).pop("MaxAttemptsReached", None)


def _parse_object(entry: dict[str, Any]) -> ObjectInfo:
    modified_ns = int(entry["LastModified"].timestamp() * 1e9)
    return ObjectInfo(entry["Key"], entry["Size"], modified_ns, entry["ETag"], entry["ETag"])
