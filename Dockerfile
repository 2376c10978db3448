ARG BASE=python:3.11-slim

FROM ${BASE} AS build
ENV PATH=/opt/moorage/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /src
COPY constraints.txt ./
RUN python -m venv /opt/moorage
# Beside the environment, so that the build backend is pinned too and stays out of the image.
RUN pip install -c constraints.txt --target backend hatchling
COPY pyproject.toml README.md LICENSE ./
COPY config/deploy config/deploy
COPY framework framework
COPY cmd cmd
COPY plugins plugins
RUN PYTHONPATH=/src/backend pip wheel --no-deps --no-build-isolation --wheel-dir wheels \
    . ./plugins/gang ./plugins/numa ./plugins/quota ./plugins/reservation ./plugins/sandbox
RUN pip install -c constraints.txt wheels/*.whl

FROM ${BASE}
ENV PATH=/opt/moorage/bin:$PATH PIP_NO_CACHE_DIR=1 HOME=/tmp
# The user owns the environment, so that an image built on this one can pip install a plugin.
# In a pod, the read-only root keeps it from changing.
COPY --from=build --chown=65532:65532 /opt/moorage /opt/moorage
USER 65532:65532
EXPOSE 10259
ENTRYPOINT ["moorage"]
CMD ["run"]
