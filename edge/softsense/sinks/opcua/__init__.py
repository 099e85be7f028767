"""A read-only OPC UA server of the estimates. docs/opcua-server.md lists its nodes."""
