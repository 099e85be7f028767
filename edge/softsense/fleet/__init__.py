"""Every gateway and sensor at a glance, from what the broker passes on."""
