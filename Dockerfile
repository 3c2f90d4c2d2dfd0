FROM python:3.14.8-slim-trixie AS python

FROM python AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=/opt/venv/bin:$PATH
WORKDIR /source
RUN python -m venv /opt/venv
COPY constraints.txt ./

FROM build AS build-mlflow
RUN pip install --constraint constraints.txt mlflow "psycopg[binary]"

FROM build AS build-service
COPY pyproject.toml ./
# The dependencies have a layer of their own, which a change to the code leaves alone.
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > requirements.txt \
    && pip install --constraint constraints.txt --requirement requirements.txt
COPY README.md ./
COPY app app
COPY models models
COPY migrations migrations
RUN pip install --no-deps .

FROM python AS runtime
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1 MLFLOW_DISABLE_TELEMETRY=true DO_NOT_TRACK=true
# A new volume takes its owner and mode from the folder that it is mounted on.
RUN groupadd --gid 10001 counterlend \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /tmp counterlend \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/counterlend /var/lib/mlflow \
    && install -d -o 10001 -g 10001 -m 750 /var/lib/metrics-key
USER 10001:10001
WORKDIR /tmp

# Built here so that the server has the client's version, and a PostgreSQL driver.
FROM runtime AS mlflow
COPY --from=build-mlflow /opt/venv /opt/venv
EXPOSE 5000
ENTRYPOINT ["mlflow"]

FROM runtime AS service
COPY --from=build-service /opt/venv /opt/venv
# numba compiles for the processor that it finds, at the first start, and needs somewhere to write.
ENV COUNTERLEND_HOME=/var/lib/counterlend NUMBA_CACHE_DIR=/tmp/numba
VOLUME /var/lib/counterlend
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/ready')"]
ENTRYPOINT ["counterlend"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
