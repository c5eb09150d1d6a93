"""One job's story, from every kind of document and from the live queue."""
