"""Talking to an MQTT broker, for the sources and sinks that do."""
