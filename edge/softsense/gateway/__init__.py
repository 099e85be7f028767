"""The gateway is the daemon that runs a config: a scan loop between sources and sinks. Start at `scan_loop`."""
