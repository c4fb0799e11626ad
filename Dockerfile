# To pin by digest: --build-arg BASE=python:3.13.11-slim-trixie@sha256:...
# It must have glibc, because the CEL library has no wheel for musl.
ARG BASE=python:3.13.11-slim-trixie

FROM ${BASE} AS build
ENV PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1 PIP_ONLY_BINARY=:all:
WORKDIR /src
COPY requirements/build.txt requirements/image.txt requirements/
RUN python -m venv /opt/build \
    && /opt/build/bin/pip install --require-hashes --requirement requirements/build.txt
RUN python -m venv --without-pip /opt/kubesched \
    && /opt/build/bin/pip --python /opt/kubesched/bin/python install \
        --require-hashes --requirement requirements/image.txt
COPY pyproject.toml README.md ./
COPY scheduler scheduler
COPY plugins plugins
RUN /opt/build/bin/hatchling build --target wheel \
    && /opt/build/bin/pip --python /opt/kubesched/bin/python install --no-index --no-deps dist/*.whl

FROM ${BASE}
COPY --from=build /opt/kubesched /opt/kubesched
# pip has compiled the packages, and nothing else is ever written: the root filesystem can be read-only.
ENV PATH=/opt/kubesched/bin:$PATH PYTHONDONTWRITEBYTECODE=1
USER 65532:65532
EXPOSE 10259
ENTRYPOINT ["kubesched"]
CMD ["run"]
