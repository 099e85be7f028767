#!/bin/sh
# Raspberry Pi OS starts with the kernel's memory limits off, so the service's cap would do nothing. This switches
# them on from the next boot. It may be run again. The kernel's command line must stay on one line.
set -eu
cmdline="$(dirname "$0")/cmdline.txt"
grep -qw cgroup_enable=memory "$cmdline" || sed -i '1s/[[:space:]]*$/ cgroup_enable=memory/' "$cmdline"
