"""One file for whoever must help with a gateway, with no secret in it."""
