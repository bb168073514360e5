"""The part of libpmix's server interface that rota uses."""

import ctypes
from collections.abc import Mapping, Sequence
from ctypes import CFUNCTYPE, POINTER, byref, c_char, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from typing import Any

SUCCESS, DONE, NOT_FOUND, NOT_SUPPORTED = 0, -157, -46, -47
"""A callback returns SUCCESS if it will answer later, and DONE if it has nothing to add."""
EVERY_RANK = 2**32 - 2


class PmixError(Exception):
    pass


class Process(ctypes.Structure):
    _fields_ = (("namespace", c_char * 256), ("rank", c_uint32))


class Rank(c_uint32):
    pass


class _Array(ctypes.Structure):
    _fields_ = (("type", ctypes.c_uint16), ("size", c_size_t), ("items", c_void_p))


class _Data(ctypes.Union):
    _fields_ = (
        ("flag", ctypes.c_bool),
        ("text", c_char_p),
        ("short", ctypes.c_uint16),
        ("number", c_uint32),
        ("array", POINTER(_Array)),
        ("widest", c_void_p * 3),
    )


class _Value(ctypes.Structure):
    _fields_ = (("type", ctypes.c_uint16), ("data", _Data))


class _Info(ctypes.Structure):
    _fields_ = (("key", c_char * 512), ("flags", c_uint32), ("value", _Value))


Facts = Sequence[tuple[str, Any]]
"""Keys, each with a bool, str, int, `Rank`, `c_uint16`, or a list of more facts."""
_BOOL, _STRING, _UINT16, _UINT32, _INFO, _ARRAY, _RANK = 1, 3, 13, 14, 24, 39, 40

Done = CFUNCTYPE(None, c_int, c_void_p)
Release = CFUNCTYPE(None, c_void_p)
Answer = CFUNCTYPE(None, c_int, c_void_p, c_size_t, c_void_p, Release, c_void_p)
Found = CFUNCTYPE(None, c_int, c_void_p, c_size_t, c_void_p)
_WHO, _INFOS = POINTER(Process), (c_void_p, c_size_t)
_CALLBACKS = {
    "connected": (0, (_WHO, c_void_p, c_void_p, c_void_p)),
    "finalized": (1, (_WHO, c_void_p, c_void_p, c_void_p)),
    "abort": (2, (_WHO, c_void_p, c_int, c_char_p, _WHO, c_size_t, c_void_p, c_void_p)),
    "fence": (3, (_WHO, c_size_t, *_INFOS, c_void_p, c_size_t, Answer, c_void_p)),
    "fetch": (4, (_WHO, *_INFOS, Answer, c_void_p)),
    "control": (19, (_WHO, _WHO, c_size_t, *_INFOS, c_void_p, c_void_p)),
}
"""Each one's place in `pmix_server_module_t`, and its arguments."""


class Library:
    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
        self._library.PMIx_Error_string.restype = c_char_p
        self._kept: list[object] = []
        """What the library has been given pointers to."""

    def start(self, callbacks: Mapping[str, Any], facts: Facts) -> None:
        """The callbacks are called on the library's own thread."""
        self._kept.append(module := (c_void_p * 64)())  # later versions are longer
        for name, function in callbacks.items():
            place, arguments = _CALLBACKS[name]
            self._kept.append(pointer := CFUNCTYPE(c_int, *arguments)(function))
            module[place] = ctypes.cast(pointer, c_void_p)
        self._call("server_init", module, self._infos(facts), c_size_t(len(facts)))

    def stop(self) -> None:
        self._call("server_finalize")

    def pattern(self, kind: str, text: str) -> str:
        """A list of nodes (`regex`), or of their ranks (`ppn`), in the library's notation."""
        self._call(f"generate_{kind}", text.encode(), byref(result := c_char_p()))
        return (result.value or b"").decode()

    def add_step(self, name: bytes, tasks_here: int, facts: Facts) -> None:
        infos = self._infos(facts), c_size_t(len(facts))
        self._call("server_register_nspace", name, tasks_here, *infos, None, None)

    def add_task(self, task: Process, uid: int, gid: int) -> None:
        self._call("server_register_client", byref(task), uid, gid, None, None, None)

    def address(self, task: Process) -> tuple[str, int]:
        """Where it listens."""
        self._call("server_setup_fork", byref(task), byref(variables := POINTER(c_char_p)()))
        place = 0
        while variable := variables[place]:
            if variable.startswith(b"PMIX_SERVER_URI"):
                host, _, port = variable.decode().rpartition("://")[2].rpartition(":")
                return host, int(port)
            place += 1
        raise PmixError("the library names no address for its clients")

    def look_up(self, task: Process, found: Any, token: int) -> None:
        """`found`, a `Found`, is called once that task has committed its data."""
        self._call("server_dmodex_request", byref(task), found, c_void_p(token))

    def _call(self, name: str, *arguments: object) -> None:
        if (status := getattr(self._library, f"PMIx_{name}")(*arguments)) not in (SUCCESS, DONE):
            raise PmixError(f"PMIx_{name}: {self._library.PMIx_Error_string(status).decode()}")

    def _infos(self, facts: Facts) -> ctypes.Array[_Info]:
        self._kept.append(infos := (_Info * len(facts))())
        for info, (key, fact) in zip(infos, facts, strict=True):
            info.key, value = key.encode(), info.value
            match fact:
                case bool():
                    value.type, value.data.flag = _BOOL, fact
                case str():
                    value.type, value.data.text = _STRING, fact.encode()
                case int():
                    value.type, value.data.number = _UINT32, fact
                case Rank():
                    value.type, value.data.number = _RANK, fact.value
                case ctypes.c_uint16():
                    value.type, value.data.short = _UINT16, fact.value
                case _:
                    array = _Array(_INFO, len(fact), ctypes.addressof(self._infos(fact)))
                    value.type, value.data.array = _ARRAY, ctypes.pointer(array)
        return infos
