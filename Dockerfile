# Any image with Python 3.11 to 3.14 (with venv), glibc 2.28 or later, libstdc++ and util-linux will do.
ARG BASE_IMAGE=docker.io/library/python:3.11-slim

FROM ${BASE_IMAGE} AS build
ENV PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1 PIP_NO_COMPILE=1 PIP_ONLY_BINARY=:all:
WORKDIR /src
# pip and the build backend get an environment of their own, which stays behind in this stage.
RUN python3 -m venv /opt/build && python3 -m venv --without-pip /opt/watchbill
COPY requirements.txt requirements-build.txt ./
RUN /opt/build/bin/pip install --require-hashes -r requirements-build.txt \
    && /opt/build/bin/pip --python /opt/watchbill/bin/python install --require-hashes -r requirements.txt
COPY . .
RUN /opt/build/bin/pip wheel --no-deps --no-build-isolation --wheel-dir dist . \
    && /opt/build/bin/pip --python /opt/watchbill/bin/python install --no-deps --no-index dist/*.whl
# The root file system is read-only in a Pod. Unchecked bytecode stays valid when a builder resets the files' times.
RUN python3 -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/watchbill/lib

FROM ${BASE_IMAGE}
# The official Python images come without the standard library's bytecode.
RUN python3 -m compileall -q -f -j 0 --invalidation-mode unchecked-hash -x '/(site-packages|tests?)/' \
    "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/watchbill /opt/watchbill
ENV PATH=/opt/watchbill/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
# A number, so that the kubelet can verify `runAsNonRoot`. The mounter and the agent ask for root in their Pods.
USER 65532:65532
# What the base lacks must fail here, and not in an agent or at a Placement's first CEL expression.
RUN nsenter --version && watchbill --version && python -c \
    "import controllers.placement.cel.engine, controllers.remediation.agent.agent, manager.certificates, uvloop, yaml"
ENTRYPOINT ["watchbill"]
CMD ["run"]
