# deploy/make-env.sh FOLDER_OF_TAPES, then docker compose up --detach. See docs/operations.md.
name: counterlend

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-daemon: &daemon
  restart: unless-stopped
  logging:
    driver: local # rotates, so that logs cannot fill the disk

x-counterlend: &counterlend
  <<: *confined
  build: { context: ., target: service }
  init: true
  networks: [data]
  environment: &settings
    COUNTERLEND_DATABASE_URL: postgresql://counterlend:${COUNTERLEND_DATABASE_PASSWORD:?run deploy/make-env.sh}@postgres:5432/counterlend
    MLFLOW_TRACKING_URI: http://mlflow:5000
  depends_on:
    postgres: { condition: service_healthy }

services:
  # Does not wait for MLflow: serving never needs it.
  counterlend:
    <<: [*counterlend, *daemon]
    command: [serve, --host, 0.0.0.0, --port, "8000", --workers, "${COUNTERLEND_WORKERS:-2}"]
    ports: ["127.0.0.1:${COUNTERLEND_PORT:-8000}:8000"]
    networks: [data, monitoring]
    read_only: true
    tmpfs: [/tmp]
    stop_grace_period: 50s

  # docker compose run --rm cli train FILE.toml TAPE
  cli:
    <<: *counterlend
    profiles: [cli]
    command: [--help]
    # The files that it writes are yours, and the release history has your name.
    user: ${COUNTERLEND_USER:?run deploy/make-env.sh}
    environment:
      <<: *settings
      COUNTERLEND_HOME: /files/.counterlend # keeps the model reports that `train` writes
      USER: ${USER:-operator}
    working_dir: /files
    volumes:
      - type: bind
        source: ${COUNTERLEND_FILES:?run deploy/make-env.sh}
        target: /files
    healthcheck: { disable: true }
    depends_on:
      postgres: { condition: service_healthy }
      # So that rollback and pause still run while MLflow is down.
      mlflow: { condition: service_healthy, required: false }

  # Makes Prometheus its key, once.
  metrics-key:
    <<: *counterlend
    entrypoint: [sh, -ec]
    command:
      - |
        cd /var/lib/metrics-key
        test -s key && exit
        umask 027
        counterlend keys create --role metrics --name prometheus > key.new
        mv key.new key
    volumes: [metrics-key:/var/lib/metrics-key]
    healthcheck: { disable: true }

  postgres:
    <<: *daemon
    image: postgres:17.11-bookworm
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/make-env.sh}
      POSTGRES_INITDB_ARGS: --data-checksums
      COUNTERLEND_DATABASE_PASSWORD: ${COUNTERLEND_DATABASE_PASSWORD:?run deploy/make-env.sh}
      MLFLOW_DATABASE_PASSWORD: ${MLFLOW_DATABASE_PASSWORD:?run deploy/make-env.sh}
    command:
      - postgres
      - --log_error_verbosity=terse # the detail of an error can quote an applicant's row
      - --shared_buffers=1GB
      - --max_wal_size=8GB
      - --checkpoint_timeout=15min
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/postgres/create-databases.sql:/docker-entrypoint-initdb.d/create-databases.sql:ro
    networks: [data]
    shm_size: 256mb
    stop_grace_period: 60s
    healthcheck:
      # Over TCP, which the temporary server that creates the databases does not listen on.
      test: [CMD, pg_isready, --quiet, --host, 127.0.0.1, --port, "5432", --username, postgres]
      interval: 2s
      start_period: 60s

  mlflow:
    <<: [*confined, *daemon]
    build: { context: ., target: mlflow }
    init: true
    command:
      - server
      - --host=0.0.0.0
      - --port=5000
      - --workers=1
      - --artifacts-destination=/var/lib/mlflow
      - --allowed-hosts=mlflow:5000,localhost:*,127.0.0.1:*
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://mlflow:${MLFLOW_DATABASE_PASSWORD:?run deploy/make-env.sh}@postgres:5432/mlflow
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      MLFLOW_DISABLE_TELEMETRY: "true"
      DO_NOT_TRACK: "true"
    ports: ["127.0.0.1:${MLFLOW_PORT:-5000}:5000"]
    volumes: [mlflow:/var/lib/mlflow]
    networks: [data]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      # A real route, under the name that the service uses. /health passes whatever the host.
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://mlflow:5000/api/2.0/mlflow/registered-models/search?max_results=1')
      interval: 5s
      start_period: 90s

  prometheus:
    <<: [*confined, *daemon]
    image: prom/prometheus:v3.13.3
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    group_add: ["10001"] # may read the key
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - metrics-key:/var/lib/metrics-key:ro
      - prometheus:/prometheus
    networks: [monitoring]
    depends_on:
      metrics-key: { condition: service_completed_successfully }

  grafana:
    <<: [*confined, *daemon]
    # From 13.2 on, the Prometheus data source is a plugin that Grafana updates from the internet.
    image: grafana/grafana:12.4.14
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run deploy/make-env.sh}
      GF_SECURITY_SECRET_KEY: ${GRAFANA_SECRET_KEY:?run deploy/make-env.sh}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/counterlend.json
      GF_USERS_ALLOW_SIGN_UP: "false"
      # Each of these would call out.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    networks: [monitoring]
    depends_on: [prometheus]

networks:
  data:
  monitoring:

volumes:
  postgres:
  mlflow:
  metrics-key:
  prometheus:
  grafana:
