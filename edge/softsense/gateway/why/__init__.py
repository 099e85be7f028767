"""What has moved an estimate. It is worked out from the recording on request. Start at `change.explain_change`."""
