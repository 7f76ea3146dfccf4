-- Only a judge decides whether a task was completed, which tells the older rows apart.
ALTER TABLE sampled_sessions ADD COLUMN IF NOT EXISTS
    Judged Bool DEFAULT mapContains(Held, 'task_completion');
-- The cause, as JSON, where a judge or a metric of the user's failed the session. The indexer reads it.
ALTER TABLE sampled_sessions ADD COLUMN IF NOT EXISTS Fault String CODEC(ZSTD(1));

-- The indexer bounds its batches by these.
ALTER TABLE otel_logs ADD COLUMN IF NOT EXISTS
    Bytes UInt32 MATERIALIZED byteSize(Body, LogAttributes.values);
ALTER TABLE otel_traces ADD COLUMN IF NOT EXISTS
    Bytes UInt32 MATERIALIZED byteSize(SpanAttributes.values, `Events.Attributes`, StatusMessage);

-- An insert no longer interprets spans. Stored parts lose these columns in the background.
ALTER TABLE otel_traces DROP COLUMN IF EXISTS Module, DROP COLUMN IF EXISTS Role,
    DROP COLUMN IF EXISTS TraceKey, DROP COLUMN IF EXISTS Replayed SETTINGS alter_sync = 0;
