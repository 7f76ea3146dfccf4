"""The OTLP receivers."""

from spanjury_collector.server.config import Config, load_config
from spanjury_collector.server.receivers import Listening, check_ports, receiving

__all__ = ["Config", "Listening", "check_ports", "load_config", "receiving"]
