"""What the gateway asks of its operating system."""
