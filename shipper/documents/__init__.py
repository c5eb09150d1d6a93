"""Records to documents: the catalog, typing and usage."""
