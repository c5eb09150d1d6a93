"""Panels and reports over the shipped documents."""
