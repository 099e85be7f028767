"""Estimates for controllers: served over Modbus, or written to a PLC."""
