"""Standard output and error, which may be closed without changing a verdict's exit status."""

import errno
import io
import os
import sys
from typing import Any

from flowcert_language.errors import InputError

# The reader has gone, as `head` does. Windows calls that an invalid argument.
READER_GONE = (errno.EPIPE, errno.EINVAL, errno.EBADF)


class _Outlet(io.FileIO):
    """After one failure, all goes to the null device, so that nothing fails again at exit."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            _discard(self.fileno())
            if error.errno not in READER_GONE:
                raise InputError(f"Cannot write the output: {error.strerror}.") from None
            return len(data)


def guard_streams() -> None:
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        stream = getattr(sys, name)
        if stream is None:
            _discard(descriptor)  # Or the next file that is opened would get its number.
        if stream is None or not stream.isatty():
            outlet = io.BufferedWriter(_Outlet(descriptor, "w", closefd=False))
            stream = io.TextIOWrapper(outlet, stream and stream.encoding, line_buffering=True)
            setattr(sys, name, stream)
        stream.reconfigure(errors="backslashreplace")


def _discard(descriptor: int) -> None:
    null = os.open(os.devnull, os.O_WRONLY)
    if null != descriptor:
        os.dup2(null, descriptor)
        os.close(null)
    os.set_inheritable(descriptor, True)
