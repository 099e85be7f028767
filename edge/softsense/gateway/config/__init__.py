"""The gateway's config file and its schema."""
