"""What Modbus and S7 share: a tag is a few bytes at an address, and neighbours are read in one request."""
