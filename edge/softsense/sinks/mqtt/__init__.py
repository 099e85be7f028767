"""Estimates as JSON over MQTT, and the lab results that come back."""
