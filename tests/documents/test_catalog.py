"""The catalog's tables, and the files that are generated from them."""

import re

import pytest

from shipper.classads.secrets import is_secret
from shipper.documents import catalog
from shipper.records import PERIODS
from tests.generate.catalog import ROOT, files

TYPES = {"keyword", "text", "long", "double", "boolean", "date", "timestamp", "object"}


def test_generated_files_are_up_to_date():
    generated = files()
    stale = [path.name for path, text in generated.items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "Run `python -m tests.generate.catalog`."
    assert set((ROOT / "index_templates").iterdir()) <= set(generated)


@pytest.mark.parametrize("kind", PERIODS)
def test_every_row_is_well_formed(kind):
    fields = catalog.fields(kind)
    assert len({field.name.lower() for field in fields}) == len(fields)
    for field in fields:
        assert re.fullmatch(r"\w+(\.\w+)*(\.\*)?", field.name), field
        assert field.type in TYPES, field
        precisions = field.flags - {"indexed", "personal", "derived"}
        assert precisions <= {"seconds", "hours", "rounded"}, field
        assert len(precisions) <= (field.type == "double"), field
        assert field.description, field


@pytest.mark.parametrize("kind", PERIODS)
def test_no_listed_text_is_a_secret(kind):
    texts = [field.name for field in catalog.fields(kind) if field.type in ("keyword", "text")]
    assert [name for name in texts if is_secret(name)] == []


def test_the_job_catalog_lists_all_that_htcondor_wrote_into_ordinary_jobs(samples):
    listed = {field.name.lower() for field in catalog.fields("jobs")}
    paths = [*samples.glob("spool/*"), *samples.glob("log/startd_history*")]
    ads = [ad for path in paths for ad in re.split(r"\n\*\*\* .*", path.read_text("latin-1"))]
    ordinary = [ad for ad in ads if 'work.sh"' in ad]
    names = {name.lower() for ad in ordinary for name in re.findall(r"^([A-Za-z]\w*) = ", ad, re.MULTILINE)}
    assert len(ordinary) > 200
    assert {name for name in names - listed if not is_secret(name)} == set()


@pytest.mark.parametrize(
    ("name", "type"),
    [
        ("RequestGpus", "double"),
        ("RequestCpus", "double"),
        ("CPUsUsage", "double"),
        ("x509UserProxyVOName", "keyword"),
        ("MATCH_EXP_JOBGLIDEIN_ResourceName", "keyword"),
        ("RecordTime", "date"),
        ("NumVacatesByReason", "object"),
    ],
)
def test_job_fields_keep_the_spelling_that_existing_queries_use(name, type):
    assert (name, type) in {(field.name, field.type) for field in catalog.fields("jobs")}


def test_fields_that_name_a_person_are_marked():
    personal = {field.name for field in catalog.fields("jobs") if "personal" in field.flags}
    assert personal >= {"Owner", "User", "AcctGroupUser", "x509UserProxySubject", "NotifyUser", "Iwd", "Args"}
