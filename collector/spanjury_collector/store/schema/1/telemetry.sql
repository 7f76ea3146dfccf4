CREATE TABLE IF NOT EXISTS schema_versions (
    Version UInt32,
    Checksum UInt32,
    At DateTime64(6) DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(At)
ORDER BY Version;

-- The columns up to Links are those of the OpenTelemetry Collector's ClickHouse exporter. Ours
-- follow, with defaults, so that the exporter can write here too.
CREATE TABLE IF NOT EXISTS otel_traces (
    Timestamp DateTime64(9) CODEC(Delta, ZSTD(1)),
    TraceId String,
    SpanId String,
    ParentSpanId String,
    TraceState String,
    SpanName LowCardinality(String),
    SpanKind LowCardinality(String),
    ServiceName LowCardinality(String),
    ResourceAttributes Map(LowCardinality(String), String),
    ScopeName String,
    ScopeVersion String,
    SpanAttributes Map(LowCardinality(String), String) CODEC(ZSTD(1)),
    Duration UInt64 CODEC(T64, ZSTD(1)),
    StatusCode LowCardinality(String),
    StatusMessage String,
    `Events.Timestamp` Array(DateTime64(9)),
    `Events.Name` Array(LowCardinality(String)),
    `Events.Attributes` Array(Map(LowCardinality(String), String)) CODEC(ZSTD(1)),
    `Links.TraceId` Array(String),
    `Links.SpanId` Array(String),
    `Links.TraceState` Array(String),
    `Links.Attributes` Array(Map(LowCardinality(String), String)),
    SessionId String DEFAULT $span_session,
    ReceivedAt DateTime64(3) DEFAULT now64(3),
    -- The exporter wraps a negative duration around.
    Untimed Bool DEFAULT Duration >= 0x8000000000000000,
    DroppedAttributes UInt32 DEFAULT 0,
    Flags UInt32 DEFAULT 0,
    $derived_columns,
    INDEX session SessionId TYPE bloom_filter(0.0001) GRANULARITY 4,
    INDEX trace TraceId TYPE bloom_filter(0.0001) GRANULARITY 4,
    INDEX received ReceivedAt TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(Timestamp, 'UTC')
PRIMARY KEY (toStartOfMinute(Timestamp), SessionId)
ORDER BY (toStartOfMinute(Timestamp), SessionId, TraceId, SpanId)
SHARD BY TraceId
SETTINGS index_granularity = 1024, min_bytes_for_wide_part = 134217728;

CREATE TABLE IF NOT EXISTS otel_logs (
    Timestamp DateTime64(9) CODEC(Delta, ZSTD(1)),
    TraceId String,
    SpanId String,
    TraceFlags UInt8,
    SeverityText LowCardinality(String),
    SeverityNumber UInt8,
    ServiceName LowCardinality(String),
    Body String CODEC(ZSTD(1)),
    ResourceSchemaUrl LowCardinality(String),
    ResourceAttributes Map(LowCardinality(String), String),
    ScopeSchemaUrl LowCardinality(String),
    ScopeName String,
    ScopeVersion LowCardinality(String),
    ScopeAttributes Map(LowCardinality(String), String),
    LogAttributes Map(LowCardinality(String), String) CODEC(ZSTD(1)),
    EventName String,
    SessionId String DEFAULT $log_session,
    ReceivedAt DateTime64(3) DEFAULT now64(3),
    -- A log record has no id, so its content tells a resent one from a new one.
    RecordId UInt64 DEFAULT sipHash64(
        Timestamp, SpanId, EventName, SeverityNumber, Body, LogAttributes, ResourceAttributes
    ),
    -- Keeps the order of records that carry the same time.
    Position UInt32 DEFAULT 0,
    INDEX session SessionId TYPE bloom_filter(0.0001) GRANULARITY 4,
    INDEX trace TraceId TYPE bloom_filter(0.0001) GRANULARITY 4,
    INDEX received ReceivedAt TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(Timestamp, 'UTC')
PRIMARY KEY (toStartOfMinute(Timestamp), SessionId)
ORDER BY (toStartOfMinute(Timestamp), SessionId, TraceId, RecordId)
SHARD BY TraceId, SessionId
SETTINGS index_granularity = 1024, min_bytes_for_wide_part = 134217728;
