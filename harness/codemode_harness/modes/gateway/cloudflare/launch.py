"""Binds workerd's socket, has the kernel confine this process where it can, and becomes workerd.

A script: `python -I -S launch.py SOCKET PORT WORKERD ARGUMENT...`, in the folder that holds the config.
PORT is that of the tools' server. Once the socket listens, it prints its pid and the kernel's layer.
"""

import _socket  # `socket` would take longer to import than all the rest.
import ctypes
import os
import resource
import struct
import sys

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_RULE, _PORT_RULE = 1, 1, 2
_PR_SET_NO_NEW_PRIVS = 38
_EXECUTE, _READ_FILE, _READ_FOLDER = 1, 4, 8
_BIND_TCP, _CONNECT_TCP = 1, 2
_ABSTRACT_SOCKETS, _SIGNALS = 1, 2
_SYSTEM_FILES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/nix/store", "/etc/ld.so.cache", "/dev/urandom")


def main(socket_path: str, port: int, command: list[str]) -> None:
    listener = _socket.socket(_socket.AF_UNIX)
    listener.bind(socket_path)
    listener.listen()
    os.dup2(listener.fileno(), 0)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    layer = _confine(os.path.dirname(command[0]), port) if sys.platform == "linux" else ""  # noqa: PTH120
    print(os.getpid(), layer, flush=True)
    os.dup2(nowhere, 1)  # Code can print there, and a pipe would fill.
    os.execve(command[0], command, {"TZ": "UTC"})  # Deployed Workers keep UTC.


def _confine(install: str, port: int) -> str:
    """Allow only reading its own files, and TCP to one port. Say what this kernel enforces of that."""
    libc = ctypes.CDLL(None, use_errno=True)

    def call(number: int, *arguments: int | bytes | None) -> int:
        wide = [ctypes.c_long(one) if isinstance(one, int) else one for one in (number, *arguments)]
        if (result := int(libc.syscall(*wide))) < 0:
            raise OSError(ctypes.get_errno(), "Landlock failed")
        return result

    try:
        version = call(_CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return ""
    # Each version refuses the rights that came after it.
    files = 2 ** (13 + sum(version >= since for since in (2, 3, 5))) - 1
    network = (_BIND_TCP | _CONNECT_TCP) * (version >= 4)
    handled = struct.pack("QQQ", files, network, (_ABSTRACT_SOCKETS | _SIGNALS) * (version >= 6))
    rules = call(_CREATE_RULESET, handled, len(handled), 0)
    for path in filter(os.path.exists, (install, ".", *_SYSTEM_FILES)):
        rights = _EXECUTE | _READ_FILE | _READ_FOLDER * os.path.isdir(path)  # noqa: PTH112
        call(_ADD_RULE, rules, _PATH_RULE, struct.pack("=Qi", rights, os.open(path, os.O_PATH)), 0)
    if network:
        call(_ADD_RULE, rules, _PORT_RULE, struct.pack("QQ", _CONNECT_TCP, port), 0)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    call(_RESTRICT_SELF, rules, 0)
    return "Landlock on files and TCP" if network else "Landlock on files"


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
