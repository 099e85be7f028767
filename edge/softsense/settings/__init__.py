"""What every `Settings` record is built from, and how a TOML file becomes one."""
