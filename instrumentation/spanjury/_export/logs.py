"""OpenTelemetry's logs API and SDK, which lost their leading underscore in 1.46."""

from typing import TYPE_CHECKING

try:
    from opentelemetry import logs as api
    from opentelemetry.sdk import logs as sdk
except ImportError:
    if not TYPE_CHECKING:
        from opentelemetry import _logs as api
        from opentelemetry.sdk import _logs as sdk

__all__ = ["api", "sdk"]
