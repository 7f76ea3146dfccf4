-- Body holds the record as JSON. The other columns are there to filter and sort by.
CREATE TABLE IF NOT EXISTS eval_runs (
    RunId String,
    Version UInt64,
    CreatedAt DateTime64(6, 'UTC'),
    Name String,
    Kind String,
    Agent String,
    Scope String,
    Body String CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(Version)
ORDER BY RunId;

CREATE TABLE IF NOT EXISTS eval_results (
    RunId String,
    Position UInt32,
    Version UInt64,
    CaseId String,
    SessionId String,
    Status String,
    Cause String,
    Scene String,
    Text String CODEC(ZSTD(1)),
    Body String CODEC(ZSTD(1)),
    Trace String CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(Version)
ORDER BY (RunId, Position)
SHARD BY RunId
SETTINGS index_granularity = 256;

CREATE TABLE IF NOT EXISTS eval_records (
    Kind String,
    Key String,
    Version UInt64,
    SessionId String,
    Body String CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(Version)
ORDER BY (Kind, Key);
