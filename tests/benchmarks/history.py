"""Job history through `ship`, `run` and `verify`, beside condor_adstash."""

from tests.benchmarks import meter
from tests.lab import adstash, history
from tests.lab.client import Cluster

SHAPES = {
    "135 attributes": {},
    "286 attributes": {"wide": True},
    "135, defeating caches": {"unique": True},
    "286, defeating caches": {"wide": True, "unique": True},
}


def convert(bench):
    for shape, options in SHAPES.items():
        for count in (500, bench.scaled(20_000 if "unique" in options else 100_000)):
            file = history.write(bench.directory / "history", count, seed=bench.seed, **options)
            ours = meter.run(bench.command("ship", file))
            theirs = meter.run(adstash.invocation(file, bench.nowhere, bench.directory))
            yield (
                f"{shape}, {count:,} ads",
                {
                    "ads_per_cpu_second": round(count / ours.cpu_seconds),
                    "adstash": round(count / theirs.cpu_seconds),
                    "ratio": round(theirs.cpu_seconds / ours.cpu_seconds, 2),
                    "peak_mb": ours.peak_mb,
                },
            )


def cores(bench):
    file = history.write(bench.directory / "history", count := bench.scaled(200_000), seed=bench.seed)
    one, two = (meter.run(bench.command("ship", file, cores=number)) for number in (1, 2))
    yield (
        f"{count:,} ads",
        {
            "one_core_ads_per_second": round(count / one.wall_seconds),
            "two_cores": round(count / two.wall_seconds),
            "ratio": round(one.wall_seconds / two.wall_seconds, 2),
        },
    )


def index(bench):
    """Both programs meet a server that has just started, and then one whose Java code has been compiled."""
    for state, count in (("cold", 10_000), ("warm", bench.scaled(100_000))):
        if state == "warm":
            _warm(bench)
        for shape, options in list(SHAPES.items())[:2]:
            cluster = Cluster(bench.url)
            file = history.write(bench.directory / "history", count, seed=bench.seed, **options)
            theirs = meter.run(adstash.invocation(file, bench.url, bench.directory, f"{cluster.prefix}-peer"))
            their_bytes = _bytes_each(cluster, f"{cluster.prefix}-peer*", count)
            ours = meter.run(bench.command("ship", file, *cluster.flags))
            our_bytes = _bytes_each(cluster, cluster.pattern("jobs"), count)
            cluster.clean()
            yield (
                f"{shape}, {count:,} ads, {state}",
                {
                    "ads_per_second": round(count / ours.wall_seconds),
                    "adstash": round(count / theirs.wall_seconds),
                    "ratio": round(theirs.wall_seconds / ours.wall_seconds, 2),
                    "our_share_of_two_cores": round(ours.cpu_seconds / ours.wall_seconds / 2, 2),
                    "bytes_an_ad": round(our_bytes),
                    "adstash_bytes": round(their_bytes),
                    "size_ratio": round(our_bytes / their_bytes, 3),
                },
            )


def backfill(bench):
    for count in (bench.scaled(100_000), bench.scaled(1_000_000)):
        cluster, directory = Cluster(bench.url), bench.directory / f"backfill-{count}"
        directory.mkdir()
        history.Writer(directory / "history").extend(history.records(count, seed=bench.seed))
        flags = (*cluster.flags, "--history", directory / "history", "--state-dir", directory / "state")
        shipped = meter.run(bench.command("run", "--once", *flags))
        arrived = cluster.count("jobs")
        verified = meter.run(bench.command("verify", *flags))
        cluster.clean()
        yield (
            f"{count:,} ads",
            {
                "arrived": arrived,
                "ads_per_second": round(count / shipped.wall_seconds),
                "peak_mb": shipped.peak_mb,
                "verify_seconds": round(verified.wall_seconds, 1),
            },
        )


def _warm(bench):
    file = history.write(bench.directory / "history", 50_000, seed=bench.seed + 1)
    for _ in range(6):
        cluster = Cluster(bench.url)
        meter.run(bench.command("ship", file, *cluster.flags))
        cluster.clean()


def _bytes_each(cluster, indices, count):
    """Merged to one segment."""
    cluster.request("POST", f"{indices}/_refresh")
    cluster.request("POST", f"{indices}/_forcemerge", max_num_segments=1)
    cluster.request("POST", f"{indices}/_refresh")
    assert cluster.request("GET", f"{indices}/_count")["count"] == count
    segments = cluster.request("GET", f"_cat/segments/{indices}", format="json", bytes="b")
    return sum(int(segment["size"]) for segment in segments if segment["searchable"] == "true") / count
