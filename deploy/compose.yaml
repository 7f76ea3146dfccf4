# One ClickHouse server, and `spanjury serve` with its dashboard. See docs/deployment.md.
name: spanjury

services:
  clickhouse:
    image: clickhouse/clickhouse-server:26.12
    restart: unless-stopped
    environment:
      CLICKHOUSE_USER: spanjury
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?set CLICKHOUSE_PASSWORD to letters and digits}
    ulimits:
      nofile: {soft: 262144, hard: 262144}
    volumes:
      - clickhouse:/var/lib/clickhouse
    ports:
      - 127.0.0.1:8123:8123
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8123/ping"]
      interval: 3s
      retries: 40

  spanjury:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    init: true
    stop_grace_period: 70s
    depends_on:
      clickhouse: {condition: service_healthy}
    environment:
      SPANJURY_CLICKHOUSE_URL: http://spanjury:${CLICKHOUSE_PASSWORD}@clickhouse:8123
      SPANJURY_TOKEN: ${SPANJURY_TOKEN:?set SPANJURY_TOKEN to a long random text}
      SPANJURY_RETENTION: ${SPANJURY_RETENTION:-0}
    ports:
      - ${SPANJURY_BIND:-127.0.0.1}:4317:4317
      - ${SPANJURY_BIND:-127.0.0.1}:4318:4318
      - ${SPANJURY_BIND:-127.0.0.1}:8501:8501

volumes:
  clickhouse:
