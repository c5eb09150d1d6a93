import subprocess
import sys

# Freeing the first buffer makes glibc put the later ones on its heap, below the one that stays.
BURST = """
from shipper.sources import heap
def resident_mb(): return int(open("/proc/self/status").read().split("VmRSS:")[1].split()[0]) >> 10
heap.keep_small()
before = resident_mb()
bytearray(8_000_000)
batches = [b"x" * (2_000_000 + size) for size in range(20)]
stays = batches.pop()
del batches
print(resident_mb() - before)
"""


def test_the_room_of_large_batches_goes_back_to_the_system():
    assert int(subprocess.check_output([sys.executable, "-c", BURST])) < 10
