"""Wires sources to the spool and the spool to outputs, and keeps account of how that goes."""
