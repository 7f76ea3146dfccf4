"""Replay cases, score sessions and name the module that broke."""
