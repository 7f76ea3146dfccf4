"""The OTLP receivers."""

from spanjury_collector.server.config import Config, load_config
from spanjury_collector.server.receivers import Listening, receiving

__all__ = ["Config", "Listening", "load_config", "receiving"]
