"""A folder for the memory that the ranks of one pretended node share.

Open MPI names its files by host and local rank, so the nodes of one host would use each other's.
"""

import contextlib
import os

PREFIX = "/dev/shm/rota-mpi-"
_VARIABLES = "OMPI_MCA_btl_vader_backing_directory", "OMPI_MCA_btl_sm_backing_directory"


class Segments:
    def __init__(self, uid: int) -> None:
        self._path = PREFIX + os.urandom(8).hex()
        os.mkdir(self._path, 0o700)
        # Its owner may put a link in its place, so it is emptied by descriptor.
        self._folder = os.open(self._path, os.O_RDONLY | os.O_DIRECTORY)
        os.fchown(self._folder, uid, -1)
        self.variables = dict.fromkeys(_VARIABLES, self._path)

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            for name in os.listdir(self._folder):
                os.unlink(name, dir_fd=self._folder)
            os.rmdir(self._path)
