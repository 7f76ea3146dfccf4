# Configures `spanjury serve`, in the shape of the OpenTelemetry Collector's own file.
# Every value here is the default. docs/collector.md lists the keys; any other key is an error.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
      http:
        endpoint: 127.0.0.1:4318
        # Any host but loopback needs a token: set SPANJURY_TOKEN.
        # tls: {cert_file: server.crt, key_file: server.key}

exporters:
  clickhouse:
    # Empty means the embedded store in SPANJURY_HOME.
    endpoint: ${env:SPANJURY_CLICKHOUSE_URL}
    database: spanjury
    # How long spans and logs are kept, such as 720h. With 0, nothing expires.
    ttl: 0
    # For the Go collector: Spanjury creates the tables, and a reply means that the data is written.
    create_schema: false
    async_insert: false

service:
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [clickhouse]
    logs:
      receivers: [otlp]
      exporters: [clickhouse]
