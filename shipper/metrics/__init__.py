"""Metric definitions and their aggregation."""
