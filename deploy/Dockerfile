# From the project's root: docker build --file deploy/Dockerfile --tag cbpe-monitor .
FROM python:3.11-slim AS build
ARG EXTRAS=avro,protobuf,s3
WORKDIR /source
COPY pyproject.toml requirements.lock README.md ./
COPY core core
COPY consumers consumers
COPY monitor monitor
RUN python -m venv /opt/cbpe \
    && /opt/cbpe/bin/pip install --no-cache-dir --constraint requirements.lock ".[${EXTRAS}]"

FROM python:3.11-slim
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --create-home cbpe \
    && install --directory --owner cbpe --group cbpe /state /config
COPY --from=build /opt/cbpe /opt/cbpe
ENV PATH=/opt/cbpe/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /state
EXPOSE 8490
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "from urllib.request import urlopen; [urlopen('http://127.0.0.1:8490/' + path) for path in ('readyz', 'healthz')]"]
ENTRYPOINT ["cbpe-monitor"]
CMD ["run", "/config/monitor.toml", "--listen", "0.0.0.0:8490", "--state", "/state"]
