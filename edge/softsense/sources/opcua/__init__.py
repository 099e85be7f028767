"""The OPC UA source."""
