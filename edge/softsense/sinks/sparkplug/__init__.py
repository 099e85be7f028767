"""Estimates as a Sparkplug B edge node."""
