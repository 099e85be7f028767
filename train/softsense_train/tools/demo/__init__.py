"""The whole product on one machine: history, training, a PLC, the gateway, a broker and a subscriber."""
