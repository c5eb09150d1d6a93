"""Everything that reads from HTCondor: files, the collector and the queue."""
