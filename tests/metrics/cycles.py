"""Runs definitions over literal ads, one cycle after another."""

import classad2
import htcondor2  # noqa: F401 - it adds HTCondor's functions to the language

from shipper.metrics import definitions
from shipper.settings import Settings
from shipper.settings.pool import Pool
from shipper.sources.cycle import Cycle, Orders


class Cycles:
    """With no `text`, the stock definitions."""

    def __init__(self, directory, text=None, *, scope="pool", condor=None, **settings):
        path = directory / "definitions"
        path.write_text(text or "")
        self.settings = Settings(pool=Pool(definitions=(path,), stock=text is None), **settings)
        loaded = definitions.load(self.settings.pool, condor or {})
        self.definitions = [definition for definition in loaded if definition.scope == scope]
        self.memory = directory / "memory.json"

    def documents(self, *ads, wary=False):
        cycle = Cycle(Orders(self.settings, self.definitions, "pool", 1800000030, memory=self.memory))
        list(cycle.count([classad2.ClassAd(ad) for ad in ads], wary=wary))
        return [document.fields() for batch in cycle.metrics() for document in batch]

    def __call__(self, *ads, wary=False):
        """The value of each series."""
        documents = self.documents(*ads, wary=wary)
        return {
            metric["series"].replace('"', ""): metric.get("value", metric.get("text")) for metric in documents
        }


def slot(name="slot1@a", **attributes):
    return {"MyType": "Machine", "Name": name, **attributes}


def schedd(name="ap1", **attributes):
    return {"MyType": "Scheduler", "Name": name, **attributes}
