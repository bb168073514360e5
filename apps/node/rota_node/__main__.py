"""`python -m rota_node HOME`, with a socket to the dispatcher as its standard input."""

import gc
import os
import resource
import signal
import sys

from rota_node.agent import Agent
from rota_node.job_path import write_login_hook
from rota_node.processes import set_name
from rota_node.spawn import IGNORED_BY_PYTHON
from rota_node.spool import Spool


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    link = os.dup(0)
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    set_name("rota-agent")
    # Jobs inherit ignored and blocked signals, as from nohup.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.valid_signals() - IGNORED_BY_PYTHON:
        if signal.getsignal(number) not in (signal.SIG_DFL, None):
            signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the supervisors
    os.umask(0o022)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    home = sys.argv[1]
    try:
        spool = Spool(f"{home}/spool")
    except OSError as error:
        sys.exit(f"The node agent cannot use its spool, {home}/spool: {error.strerror}")
    write_login_hook(home)
    gc.freeze()  # or a collection in a supervisor would copy every page that it shares
    Agent(home, spool, link).run()


if __name__ == "__main__":
    main()
