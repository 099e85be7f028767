"""The daemon: config in, then a scan loop between sources and sinks."""
