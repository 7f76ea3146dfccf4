-- The index: what the Python reader found in the spans. It can always be made again, so backups
-- leave out every table whose name starts with index_. Fingerprint stands for the code and the
-- settings that made a row, so that commands with different settings can share a store.

-- How far each index has followed the arrival of spans.
CREATE TABLE IF NOT EXISTS index_cursors (
    Fingerprint String,
    SavedAt DateTime64(6, 'UTC') DEFAULT now64(6),
    FollowedAt UInt32,
    CheckedAt UInt32,
    Since UInt32,
    Checksums Map(UInt32, UInt64),
    Horizon Int64
)
ENGINE = ReplacingMergeTree(SavedAt)
ORDER BY Fingerprint;

-- The spans and logs of one trace that name one session, or none, and arrived in one second.
-- It finds a session's traces, and where they lie in time, without a search of all spans.
CREATE TABLE IF NOT EXISTS index_links (
    Fingerprint LowCardinality(String),
    TraceId String,
    SessionId String,
    Second UInt32,
    Earliest DateTime64(9, 'UTC'),
    Timestamp DateTime64(9, 'UTC'),
    Bytes UInt64,
    PROJECTION by_session (SELECT * ORDER BY Fingerprint, SessionId)
)
ENGINE = MergeTree
ORDER BY (Fingerprint, TraceId)
SHARD BY TraceId
SETTINGS index_granularity = 256;

-- Sessions to read again. The same row with Done set takes an entry off the queue.
CREATE TABLE IF NOT EXISTS index_queue (
    Fingerprint LowCardinality(String),
    SessionId String,
    QueuedAt UInt64 DEFAULT toUnixTimestamp64Micro(now64(6)),
    Timestamp DateTime64(9, 'UTC'),
    Done UInt8
)
ENGINE = ReplacingMergeTree(Done)
ORDER BY (Fingerprint, SessionId, QueuedAt)
SHARD BY SessionId;

-- In the tables below, Version is when the session was read, in half microseconds. Deleted marks a
-- row that a later reading did not find again. Times are written as nanoseconds.
CREATE TABLE IF NOT EXISTS index_sessions (
    Fingerprint LowCardinality(String),
    SessionId String,
    Version UInt64,
    Deleted Bool,
    StartNs Int64,
    LastTurnNs Int64,
    EndNs Int64,
    Timestamp DateTime64(9, 'UTC') DEFAULT fromUnixTimestamp64Nano(StartNs),
    ReceivedMs Int64,
    Records UInt32,
    Complete Bool,
    Production Bool,
    ServiceName LowCardinality(String),
    ServiceVersion LowCardinality(Nullable(String)),
    Agent LowCardinality(Nullable(String)),
    Agents Array(LowCardinality(String)),
    Tools Array(LowCardinality(String)),
    -- A checksum of each agent's system prompt.
    Prompts Map(LowCardinality(String), UInt32),
    UserId Nullable(String),
    RunId Nullable(String),
    Turns UInt64,
    FailedTurns UInt64,
    ModelCalls Nullable(UInt64),
    CallsWithUsage UInt64,
    InputTokens Nullable(UInt64),
    OutputTokens Nullable(UInt64),
    CachedTokens Nullable(UInt64),
    CacheWriteTokens Nullable(UInt64),
    ReasoningTokens Nullable(UInt64),
    Usd Nullable(Float64),
    UnpricedCalls UInt64,
    ToolCalls UInt64,
    FailedToolCalls Nullable(UInt64),
    SlowestTurnMs Nullable(Float64),
    SlowestSpanMs Float64,
    Failed Bool,
    Liked Nullable(Bool),
    Status LowCardinality(String),
    Cause LowCardinality(String),
    CauseAgent LowCardinality(Nullable(String)),
    Held Map(LowCardinality(String), Bool),
    Fault String CODEC(ZSTD(1)),
    Input Nullable(String) CODEC(ZSTD(1)),
    Output Nullable(String) CODEC(ZSTD(1)),
    Error Nullable(String) CODEC(ZSTD(1)),
    Comment Nullable(String) CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(Version)
ORDER BY (Fingerprint, SessionId)
SHARD BY SessionId
SETTINGS index_granularity = 1024;

-- Position counts a session's rows in each table, from 1.
CREATE TABLE IF NOT EXISTS index_turns (
    Fingerprint LowCardinality(String),
    SessionId String,
    Position UInt32,
    Version UInt64,
    Deleted Bool,
    StartNs Int64,
    Timestamp DateTime64(9, 'UTC') DEFAULT fromUnixTimestamp64Nano(StartNs),
    TraceId String,
    SpanId String,
    Production Bool,
    ServiceName LowCardinality(String),
    Agent LowCardinality(Nullable(String)),
    DurationMs Nullable(Float64),
    FirstTokenMs Nullable(Float64),
    ModuleMs Map(LowCardinality(String), Float64),
    AgentMs Map(LowCardinality(String), Float64),
    Cost Map(LowCardinality(String), Float64),
    -- The costs that are 0 if the agent's model calls are traced at all, since this turn has none.
    Free Map(LowCardinality(String), UInt8),
    Usd Nullable(Float64),
    UnpricedCalls UInt64,
    Failed Bool,
    Input Nullable(String) CODEC(ZSTD(1)),
    Output Nullable(String) CODEC(ZSTD(1)),
    Error Nullable(String) CODEC(ZSTD(1)),
    INDEX session SessionId TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(Version)
PRIMARY KEY (Fingerprint, toStartOfMinute(Timestamp))
ORDER BY (Fingerprint, toStartOfMinute(Timestamp), SessionId, Position)
SHARD BY SessionId
SETTINGS index_granularity = 4096;

CREATE TABLE IF NOT EXISTS index_steps (
    Fingerprint LowCardinality(String),
    SessionId String,
    Position UInt32,
    Version UInt64,
    Deleted Bool,
    StartNs Int64,
    Timestamp DateTime64(9, 'UTC') DEFAULT fromUnixTimestamp64Nano(StartNs),
    Turn UInt32,
    TraceId String,
    SpanId Nullable(String),
    ParentSpanId Nullable(String),
    Production Bool,
    -- The session's service, by which production is filtered. ServiceName is the span's own.
    Service LowCardinality(String),
    ServiceName LowCardinality(String),
    Agent LowCardinality(Nullable(String)),
    Kind LowCardinality(String),
    Name LowCardinality(String),
    Module LowCardinality(Nullable(String)),
    DurationMs Nullable(Float64),
    ExclusiveMs Nullable(Float64),
    Ok Nullable(Bool),
    Mocked Bool,
    Model LowCardinality(Nullable(String)),
    InputTokens Nullable(UInt64),
    OutputTokens Nullable(UInt64),
    CachedTokens Nullable(UInt64),
    CacheWriteTokens Nullable(UInt64),
    ReasoningTokens Nullable(UInt64),
    Usd Nullable(Float64),
    FirstTokenMs Nullable(Float64),
    Requests Array(Tuple(Tool String, Arguments String)) CODEC(ZSTD(1)),
    Input Nullable(String) CODEC(ZSTD(1)),
    Output Nullable(String) CODEC(ZSTD(1)),
    Error Nullable(String) CODEC(ZSTD(1)),
    INDEX session SessionId TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(Version)
PRIMARY KEY (Fingerprint, toStartOfMinute(Timestamp))
ORDER BY (Fingerprint, toStartOfMinute(Timestamp), SessionId, Position)
SHARD BY SessionId
SETTINGS index_granularity = 4096;

-- What the rules found wrong, with no label and no judge.
CREATE TABLE IF NOT EXISTS index_findings (
    Fingerprint LowCardinality(String),
    SessionId String,
    Position UInt32,
    Version UInt64,
    Deleted Bool,
    StartNs Int64,
    Timestamp DateTime64(9, 'UTC') DEFAULT fromUnixTimestamp64Nano(StartNs),
    Turn Nullable(UInt32),
    SpanId Nullable(String),
    ServiceName LowCardinality(String),
    Agent LowCardinality(Nullable(String)),
    Module LowCardinality(String),
    Origin LowCardinality(String),
    Certainty LowCardinality(String),
    Kind LowCardinality(String),
    Step LowCardinality(Nullable(String)),
    IsCause Bool,
    Evidence String CODEC(ZSTD(1)),
    Facts String CODEC(ZSTD(1)),
    INDEX session SessionId TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(Version)
PRIMARY KEY (Fingerprint, toStartOfMinute(Timestamp))
ORDER BY (Fingerprint, toStartOfMinute(Timestamp), SessionId, Position)
SHARD BY SessionId
SETTINGS index_granularity = 4096;

-- One narrow row for each failed production session, so that counting issues reads no healthy one.
CREATE TABLE IF NOT EXISTS index_failures (
    Fingerprint LowCardinality(String),
    SessionId String,
    Position UInt32,
    Version UInt64,
    Deleted Bool,
    StartNs Int64,
    Timestamp DateTime64(9, 'UTC') DEFAULT fromUnixTimestamp64Nano(StartNs),
    -- When it failed, and no later than when its spans arrived.
    AtMs Int64,
    Issue LowCardinality(String),
    Module LowCardinality(String),
    Origin LowCardinality(String),
    Certainty LowCardinality(String),
    Agent LowCardinality(Nullable(String)),
    Kind LowCardinality(String),
    Tool LowCardinality(Nullable(String)),
    -- What advice may name, such as the argument, as a JSON object.
    Names LowCardinality(String),
    ServiceName LowCardinality(String),
    ServiceVersion LowCardinality(String),
    Prompt UInt32,
    UserHash Nullable(UInt64),
    ModelCalls UInt32,
    UnpricedCalls UInt32,
    InputTokens Nullable(UInt64),
    OutputTokens Nullable(UInt64),
    Usd Nullable(Float64),
    Fault String CODEC(ZSTD(1)),
    INDEX session SessionId TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(Version)
PRIMARY KEY (Fingerprint, toStartOfMinute(Timestamp))
ORDER BY (Fingerprint, toStartOfMinute(Timestamp), SessionId, Position)
SHARD BY SessionId
SETTINGS index_granularity = 1024;
