"""OTLP receivers and the ClickHouse store."""
