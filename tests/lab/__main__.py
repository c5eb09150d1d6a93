"""Fill the cache ahead of the tests, all downloads at once: `python -m tests.lab`."""

from concurrent.futures import ThreadPoolExecutor

from tests.lab import adstash, opensearch, pool
from tests.lab.machine import CACHE

with ThreadPoolExecutor() as threads:
    list(threads.map(lambda server: server.install(), (pool, opensearch, adstash)))
print(f"HTCondor, OpenSearch {opensearch.VERSION} and condor_adstash are in {CACHE}")
