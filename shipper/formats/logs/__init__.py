"""Daemon logs and the audit log. `daemon` and `audit` are the formats, and `lines` is what they share."""
