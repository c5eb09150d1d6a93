"""Ships what an HTCondor pool knows to OpenSearch or Elasticsearch."""

__version__ = "0.1.0"
