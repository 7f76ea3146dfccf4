-- Tells evaluation traffic from production without reading the attribute map.
ALTER TABLE otel_traces ADD COLUMN IF NOT EXISTS
    Replayed Bool MATERIALIZED mapContains(SpanAttributes, 'spanjury.run.id');

-- The figures of each sampled session, in time order. Its whole result is in eval_results.
-- A session that gains a turn moves to a later time, and its earlier row is marked Replaced.
CREATE TABLE IF NOT EXISTS sampled_sessions (
    At DateTime64(3, 'UTC'),
    SessionId String,
    Version UInt64,
    Replaced Bool,
    Agent LowCardinality(String),
    Status LowCardinality(String),
    Cause LowCardinality(String),
    Skipped Bool,
    Weight Float64,
    SampleRate Float64,
    Drawn Bool,
    Held Map(LowCardinality(String), Bool),
    Amounts Map(LowCardinality(String), Float64),
    Requests Map(LowCardinality(String), UInt32),
    Text String CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(Version)
ORDER BY (At, SessionId)
SHARD BY SessionId;

-- Every rated session, sampled or not, at the time of its first turn.
CREATE TABLE IF NOT EXISTS rated_sessions (
    At DateTime64(3, 'UTC'),
    SessionId String,
    Version UInt64,
    Agent LowCardinality(String),
    Liked Bool
)
ENGINE = ReplacingMergeTree(Version)
ORDER BY (At, SessionId)
SHARD BY SessionId;

CREATE TABLE IF NOT EXISTS sampler_claims (
    Holder String,
    Version UInt64,
    At DateTime DEFAULT now(),
    Host String,
    Pid UInt32,
    Held Bool
)
ENGINE = ReplacingMergeTree(Version)
ORDER BY Holder
TTL At + INTERVAL 1 DAY;
