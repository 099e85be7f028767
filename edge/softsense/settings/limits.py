"""One policy for every port that the gateway listens on, and for every message that it takes in."""

MAX_CLIENTS = 32  # of one port; far more than a plant's controllers and monitors, and far fewer than the file handles
IDLE_SECONDS = 120.0  # A client that is silent for this long has gone. The slowest pollers ask once a minute.
MAX_MESSAGE_BYTES = 256 * 1024  # enough for some thousand tags as JSON
