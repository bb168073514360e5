"""Run as `python -m` with a folder, this makes a home with Slurm's commands but no controller.

A dispatch plugin runs it on another host, and then answers `DIR/controller.sock` there.
"""

import sys

from rota.errors import RotaError
from rota_live.daemon import wrappers
from rota_live.home import Home


def main() -> None:
    home = Home.at(sys.argv[1])
    try:
        home.prepare()
        print(*wrappers.install(home), sep="\n")
    except (RotaError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
