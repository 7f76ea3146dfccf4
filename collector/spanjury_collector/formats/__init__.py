"""The files that `spanjury import` reads. Each format is a module, and all end as OTLP."""
