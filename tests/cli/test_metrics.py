EFFICIENCY = """[ Name = strcat(RemoteUser, "-UserMemoryEfficiency"); Aggregate = "AVG";
  Value = real(MemoryUsage)/Memory*100; Requirements = MemoryUsage > 0.0; TargetType = "Machine"; ]
[ Name = "Typo"; Value = Cpsu; TargetType = "Machine" ]
[ Name = "Cpus"; TargetType = "Startd" ]"""


def test_the_stock_set_over_a_dump_is_a_table(shipper, samples):
    rows = [
        line.split()
        for line in shipper("metrics", "--ads", samples / "collector/slots.ads").stdout.splitlines()
    ]
    assert ["CpusInUse", "12", "cores"] in rows
    assert ["CpusNotInUse", "4", "cores"] in rows


def test_given_definitions_are_the_only_ones_and_a_missing_attribute_is_named(shipper, samples, tmp_path):
    (tmp_path / "site").write_text(EFFICIENCY)
    dump = (samples / "collector/slots.ads").read_bytes().replace(b"\n", b"\r\n")
    result = shipper("metrics", "--definitions", tmp_path, "--ads", "-", "--json", input=dump)
    (metric,) = result.json_lines()
    assert (metric["name"], round(metric["value"], 3)) == ("alice@example.org-UserMemoryEfficiency", 0.966)
    assert "site, line 3: no ad has cpsu" in result.stderr
    assert "site, line 4: no ad of this TargetType" in result.stderr


def test_on_a_pools_host_it_asks_the_collector_and_the_schedd(shipper, pool):
    metrics = {
        metric["name"]: metric["value"] for metric in shipper("metrics", "--json", env=pool.env).json_lines()
    }
    assert {"CpusProvisioned", "QueueJobs", "ScheddDutyCycle", "ScheddListed"} <= metrics.keys()


def test_a_bad_definition_is_bad_configuration(shipper, tmp_path):
    (tmp_path / "site").write_text("[ Name = “x” ]")
    assert (
        "site, line 1: “ is a curly quote"
        in shipper("metrics", "--definitions", tmp_path, "--ads", "-", expect=2).stderr
    )


def test_an_empty_file_of_definitions_is_not_passed_over_in_silence(shipper, samples, tmp_path):
    (tmp_path / "site").touch()
    result = shipper("metrics", "--definitions", tmp_path, "--ads", samples / "collector/slots.ads")
    assert (result.stdout, "No definition gives a value" in result.stderr) == ("", True)


def test_what_is_no_dump_and_a_dead_collector_give_no_zeros(shipper, free_port):
    table = shipper("metrics", "--ads", "-", input="Name OpSys Arch\nslot1 LINUX X86_64\n", expect=1)
    dead = shipper("metrics", "--collector", f"127.0.0.1:{free_port()}", expect=1)
    assert table.stdout == dead.stdout == ""
    assert "condor_status -long" in table.stderr
    assert "does not answer" in dead.stderr
