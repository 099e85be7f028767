#!/bin/sh
# sudo sh install.sh [install|rollback|uninstall]
set -eu
if ! /usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
  echo "Error: softsense needs Python 3.11 or later as /usr/bin/python3; use Raspberry Pi OS Bookworm or Trixie." >&2
  exit 2
fi
exec /usr/bin/python3 -BEs "$(dirname "$0")/installer" "$@"
