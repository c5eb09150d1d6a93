"""What keeps a document safe until an output has it: checkpoints, spool, retries, dead letters."""
