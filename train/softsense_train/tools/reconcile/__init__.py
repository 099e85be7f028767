"""Proving a gateway's tags against the historian's."""
