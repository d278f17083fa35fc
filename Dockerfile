FROM python:3.11-slim-bookworm AS build
# ObsPy has no wheel for ARM, and is compiled there.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends build-essential \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY services services
RUN python -m venv /opt/hydrowatch \
    && /opt/hydrowatch/bin/pip install --no-cache-dir --constraint constraints.txt '.[cluster,gs,s3]'

FROM python:3.11-slim-bookworm
COPY --from=build /opt/hydrowatch /opt/hydrowatch
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --home-dir /tmp --no-create-home hydrowatch \
    && install --directory --owner hydrowatch --group hydrowatch /data /demo
# Caches go to /tmp, so that the rest can be read-only. The listener is open within the container:
# what is published, and where, is for whoever runs it to say.
ENV PATH=/opt/hydrowatch/bin:$PATH \
    NUMBA_CACHE_DIR=/tmp/numba \
    MPLCONFIGDIR=/tmp/matplotlib \
    HYDROWATCH_HTTP_HOST=0.0.0.0 \
    HYDROWATCH_HTTP_PORT=8470
USER 10001:10001
WORKDIR /data
EXPOSE 8470
ENTRYPOINT ["hydrowatch"]
CMD ["--help"]
