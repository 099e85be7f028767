"""The desktop's jobs beside training: one module or folder for each command."""
