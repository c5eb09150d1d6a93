"""Made-up slots for a private collector, grown from the sample ads. Every address in them is on loopback."""

import random

import classad2

from shipper.sources import worker
from tests.lab.machine import SAMPLES, wait_for

COLLECTOR_ONLY = "DAEMON_LIST = MASTER COLLECTOR\nCLASSAD_LIFETIME = 3600"
_SLOTS_PER_MACHINE = 10


def advertise(pool, ads, command="UPDATE_STARTD_AD"):
    """`ads` are in the new ClassAd syntax."""
    worker.call(_send, pool.collector, ads, command, timeout_seconds=60)


def fill(pool, slots, seed=1):
    worker.call(_send_machines, pool.collector, slots // _SLOTS_PER_MACHINE, seed, timeout_seconds=1800)
    query = ("condor_status", "-af", "SlotID")
    wait_for(lambda: len(pool.run(*query).split()) >= slots, "the collector to take the slots", 600)


def _send(collector, ads, command="UPDATE_STARTD_AD"):
    import htcondor2

    ads = [classad2.ClassAd(ad) if isinstance(ad, str) else ad for ad in ads]
    for ad in ads:
        ad["MyAddress"] = ad["StartdIpAddr"] = ad["ScheddIpAddr"] = "<127.0.0.1:1>"
    htcondor2.Collector(collector).advertise(ads, command)


def _send_machines(collector, machines, seed):
    chance = random.Random(seed)
    texts = (SAMPLES / "collector/slots.ads").read_text().split("\n\n")
    parent, *children = (
        classad2.parseOne(text) for text in [texts[0]] + [texts[1]] * (_SLOTS_PER_MACHINE - 1)
    )
    for number in range(machines):
        host = f"node{number:05}.example.org"
        parent.update(Name=f"slot1@{host}", Machine=host, Cpus=chance.randrange(8))
        parent.update(Memory=chance.randrange(16_000), Disk=chance.randrange(10**8))
        for at, child in enumerate(children, 1):
            user = f"user{chance.randrange(200)}@example.org"
            child.update(Name=f"slot1_{at}@{host}", Machine=host, RemoteUser=user, RemoteOwner=user)
            child.update(Cpus=chance.choice([1, 1, 2, 8]), Memory=1024 * chance.randrange(1, 16))
            child.update(ResidentSetSize=chance.randrange(10**6), LoadAvg=chance.random())
            child.update(EnteredCurrentActivity=1798900584 - chance.randrange(86400))
            child.update(GlobalJobId=f"ap1.example.org#{number}.{at}#1798900578")
        _send(collector, [parent, *children])
