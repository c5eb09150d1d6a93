"""The usage report: from the cluster or from history files, as figures or as a page."""
