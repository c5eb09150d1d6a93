"""A global event log of any size: `python -m tests.lab.events FILE JOBS [--companions]`.

The lines are those of HTCondor 23.9. Each job has eight events, its own sizes and times, and one of 2,000
machines. 2,000 jobs are under way at once. With companions, the log is as deploy/ configures it.
"""

import random
import sys
import time
from pathlib import Path

EVENTS_PER_JOB = 8

_START_SECONDS = 1798899589
_CONCURRENT_JOBS = 2000
_HEADER = f"Global JobLog: ctime={_START_SECONDS} id=0.1.{_START_SECONDS}.1 sequence=1 size=0 events=0"
_SCHEDD = "<192.0.2.1:9618?addrs=192.0.2.1-9618&alias=ap1.example.org&noUDP&sock=schedd_11958_15ff>"
_IDLE = "Usr 0 00:00:00, Sys 0 00:00:00"


def write(path, jobs, companions=False):
    rng = random.Random(1)
    running, started, written = [], 0, 0
    with Path(path).open("w") as log:
        log.write(f"008 (-01.-01.-01) 01/02 14:19:49 {_HEADER:256}\n...\n")
        while running or started < jobs:
            if started < jobs and len(running) < _CONCURRENT_JOBS:
                running.append((started // 100 + 1, started % 100, list(_life(rng))[::-1]))
                started += 1
            at = rng.randrange(len(running))
            cluster, proc, events = running[at]
            number, text, attributes = events.pop()
            if not events:
                running[at] = running[-1]
                running.pop()
            written += 1
            when = time.gmtime(_START_SECONDS + written // 93)  # a million jobs a day
            form = f"%Y-%m-%d %H:%M:%S.{written % 93 * 10:03}Z" if companions else "%m/%d %H:%M:%S"
            frame = f"({cluster:03}.{proc:03}.000) {time.strftime(form, when)}"
            log.write(f"{number:03} {frame} {text}\n...\n")
            if companions:
                lines = _companion(number, cluster, proc, when, attributes)
                log.write(f"028 {frame} Job ad information event triggered.\n{lines}...\n")


def _companion(number, cluster, proc, when, attributes):
    attributes = attributes | {
        "Cluster": cluster,
        "EventTime": f'"{time.strftime("%Y-%m-%dT%H:%M:%S", when)}.{proc:03}"',
        "EventTypeNumber": 28,
        "GlobalJobId": f'"ap1.example.org#{cluster}.{proc}#{_START_SECONDS + cluster}"',
        "MyType": f'"Event{number}"',
        "Owner": f'"user{cluster % 50}"',
        "Proc": proc,
        "User": f'"user{cluster % 50}@example.org"',
        "Subproc": 0,
        "TriggerEventTypeName": f'"ULOG_{number}"',
        "TriggerEventTypeNumber": number,
    }
    return "".join(f"{name} = {value}\n" for name, value in sorted(attributes.items()))


def _life(rng):
    machine = rng.randrange(2000)
    ip, host = f"10.0.{machine // 250}.{machine % 250}", f"node{machine}.example.org"
    startd = f"<{ip}:9618?addrs={ip}-9618&alias={host}&noUDP&sock=startd_{machine}_15ff>"
    slot, pid = f"slot1_{rng.randrange(1, 33)}@{host}", rng.randrange(10**6)
    starter = startd.replace("startd_", f"{slot.partition('@')[0]}_{pid}_")
    running = {"RemoteHost": f'"{slot}"'}
    seconds, memory, disk, sent, received = (
        rng.randrange(limit) for limit in (3600, 2048, 10**6, 10**8, 10**9)
    )
    scratch = f'CondorScratchDir = "/var/lib/condor/execute/dir_{pid}"'
    provided = [scratch, "Cpus = 1", "Disk = 1048576", "GPUs = 0", "Memory = 2048"]

    yield 0, f"Job submitted from host: {_SCHEDD}", {"SubmitHost": f'"{_SCHEDD}"'}
    text = f"Started transferring input files\n\tTransferring to host: {starter}"
    yield 40, text, running | {"Type": 2, "Host": f'"{starter}"'}
    yield 40, "Finished transferring input files", running | {"Type": 3}
    text = "\n\t".join([f"Job executing on host: {startd}", f"SlotName: {slot}", *provided])
    own = {
        "ExecuteHost": f'"{startd}"',
        "SlotName": f'"{slot}"',
        "ExecuteProps": f"[ {'; '.join(provided)} ]",
    }
    yield 1, text, running | own
    text = (
        f"Image size of job updated: {memory * 1500 + pid % 999}\n\t{memory}  -  MemoryUsage of job (MB)\n"
        f"\t{memory * 1024 - pid % 999}  -  ResidentSetSize of job (KB)"
    )
    yield 6, text, running | {"Size": memory * 1500, "MemoryUsage": memory, "ResidentSetSize": memory * 1024}
    yield 40, "Started transferring output files", running | {"Type": 5}
    yield 40, "Finished transferring output files", running | {"Type": 6}

    cpu, cores = f"Usr 0 00:{seconds // 60:02}:{seconds % 60:02}, Sys 0 00:00:{pid % 60:02}", rng.random()
    text = f"""Job terminated.
\t(1) Normal termination (return value 0)
\t\t{cpu}  -  Run Remote Usage
\t\t{_IDLE}  -  Run Local Usage
\t\t{cpu}  -  Total Remote Usage
\t\t{_IDLE}  -  Total Local Usage
\t{sent}  -  Run Bytes Sent By Job
\t{received}  -  Run Bytes Received By Job
\t{sent}  -  Total Bytes Sent By Job
\t{received}  -  Total Bytes Received By Job
\tPartitionable Resources :    Usage  Request Allocated
\t   Cpus                 : {cores:8.2f}        1         1
\t   Disk (KB)            : {disk:5}     1048576   1048576
\t   GPUs                 :                           0
\t   Memory (MB)          : {memory:5}        2048      2048
\t   TimeExecute (s)      : {seconds:5}
\t   TimeSlotBusy (s)     : {seconds + 9:5}

\tJob terminated of its own accord at 2027-01-02T14:{seconds // 60:02}:{pid % 60:02}Z with exit-code 0."""
    own = {"Cpus": 1, "CpusUsage": cores, "RequestCpus": 1, "GPUs": 0, "ReturnValue": 0}
    own |= {"Disk": 1048576, "DiskUsage": disk, "RequestDisk": 1048576, "TerminatedNormally": "true"}
    own |= {"Memory": 2048, "MemoryUsage": memory, "RequestMemory": 2048}
    own |= {"TimeExecuteUsage": seconds, "TimeSlotBusyUsage": seconds + 9}
    for span in ("Run", "Total"):
        own |= {f"{span}RemoteUsage": f'"{cpu}"', f"{span}LocalUsage": f'"{_IDLE}"'}
    for span in ("", "Total"):
        own |= {f"{span}SentBytes": f"{sent}.0", f"{span}ReceivedBytes": f"{received}.0"}
    yield 5, text, running | own


if __name__ == "__main__":
    write(sys.argv[1], int(sys.argv[2]), "--companions" in sys.argv)
