"""One small adapter for each way of writing spans. Dialects mix, so each span picks its own."""
