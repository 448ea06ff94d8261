# The worker of the `docker` sandbox. The harness builds this when it is missing.
# Any image with Python 3.11 or later as `python3` will do as the base.
ARG BASE_IMAGE=python:3.11-slim
FROM ${BASE_IMAGE}

COPY sandbox/codemode_sandbox /opt/codemode/codemode_sandbox
WORKDIR /
# A container can't write bytecode, so compile now what each one would otherwise compile as it starts.
RUN ["python3", "-I", "-c", \
    "import sys; sys.path.append('/opt/codemode'); import codemode_sandbox._worker.container; from codemode_sandbox._modules import PURE_MODULES; [*map(__import__, PURE_MODULES)]"]
USER 65534:65534
# Each of glibc's arenas reserves 64 MB, which would count against the memory limit once a thread starts.
ENV MALLOC_ARENA_MAX=1 TZ=UTC0
# The harness adds the first of these folders when it builds the image.
ENV PYTHONTZPATH=/opt/codemode/codemode_sandbox/zoneinfo:/usr/share/zoneinfo
ENTRYPOINT ["python3", "-I", "-X", "utf8", "-c", \
    "import sys; sys.path.append('/opt/codemode'); from codemode_sandbox._worker.container import main; main()"]
CMD []
