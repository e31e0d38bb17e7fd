# A worker image for Beam's portable runners and for Dask. Untested: see docs/cluster.md.
FROM python:3.14-slim

# The launcher must run Python 3.14 and the Beam version in requirements.lock.
COPY --from=apache/beam_python3.14_sdk:2.79.0 /opt/apache/beam /opt/apache/beam

COPY . /tmp/lexmill
RUN pip install --no-cache-dir --constraint /tmp/lexmill/requirements.lock "/tmp/lexmill[dask,korean]" \
    && rm -r /tmp/lexmill

ENTRYPOINT ["/opt/apache/beam/boot"]
