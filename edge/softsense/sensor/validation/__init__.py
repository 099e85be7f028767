"""Sensor validation finds the inputs that have failed, and reconstructs those that are lost."""
