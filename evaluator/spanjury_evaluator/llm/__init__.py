"""The one model client: retries, throttle, cache and structured replies."""
