"""`python -m tests.faults.mutants NAME run ...` is the agent with a fault that the storm must find."""

import sys

from shipper.agent.loop import Agent
from shipper.cli import main
from shipper.delivery.lane import Lane


def position_saved_before_the_spool():
    take = Agent._take

    def take_and_save(agent, *arguments, **options):
        taken = take(agent, *arguments, **options)
        agent._inputs.save()
        return taken

    Agent._take = take_and_save


def cursor_saved_before_the_acknowledgement():
    sync = Lane.sync

    def sync_as_if_delivered(lane):
        state = sync(lane)
        return state | {"cursors": dict.fromkeys(state["cursors"], state["end"])}

    Lane.sync = sync_as_if_delivered


if __name__ == "__main__":
    globals()[sys.argv.pop(1)]()
    main()
