"""The recorder keeps tags, estimates and references on the gateway's disk."""
