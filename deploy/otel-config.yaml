# For a collector in a container: every interface, behind the token in SPANJURY_TOKEN.

extensions:
  bearertokenauth:
    token: ${env:SPANJURY_TOKEN}

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 0.0.0.0:4317
        auth: {authenticator: bearertokenauth}
      http:
        endpoint: 0.0.0.0:4318
        auth: {authenticator: bearertokenauth}

exporters:
  clickhouse:
    endpoint: ${env:SPANJURY_CLICKHOUSE_URL}
    database: spanjury
    ttl: ${env:SPANJURY_RETENTION:-0}
    create_schema: false
    async_insert: false

service:
  extensions: [bearertokenauth]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [clickhouse]
    logs:
      receivers: [otlp]
      exporters: [clickhouse]
