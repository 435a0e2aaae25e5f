"""`python -m tests.fuzz`: the properties that CI checks, for longer and with fresh seeds."""

import random
import secrets
import signal
import time
import traceback

import click

from tests.fuzz.targets import TARGETS

BY_NAME = {target.__name__: target for target in TARGETS}
HANG_CPU_S = 30
MAX_FAILURES = 3


class Hang(BaseException):
    """Not an Exception, which the pipeline would catch."""


def _on_hang(*_):
    raise Hang(f"still running after {HANG_CPU_S} s of CPU")


def holds(name, seed):
    signal.setitimer(signal.ITIMER_VIRTUAL, HANG_CPU_S)
    try:
        BY_NAME[name](random.Random(seed))
    except KeyboardInterrupt:
        raise
    except BaseException:
        click.echo(traceback.format_exc(limit=-2)[-4000:])
        click.echo(f"To repeat: python -m tests.fuzz {name} --seed {seed}\n")
        return False
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return True


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(BY_NAME)), metavar="[TARGET]...")
@click.option("--minutes", default=2.0, show_default=True, help="Shared among the targets.")
@click.option("--seed", type=int, help="Try this one seed.")
def main(names, minutes, seed):
    signal.signal(signal.SIGVTALRM, _on_hang)
    names, any_failed = names or list(BY_NAME), False
    for name in names:
        deadline, cases, failures = time.monotonic() + minutes * 60 / len(names), 0, 0
        while not cases or (seed is None and time.monotonic() < deadline):
            cases += 1
            failures += not holds(name, secrets.randbits(48) if seed is None else seed)
            if failures == MAX_FAILURES:
                break
        click.echo(f"{name:36}{cases:8,} cases{failures:4} failed")
        any_failed |= failures > 0
    raise SystemExit(any_failed)


if __name__ == "__main__":
    main()
