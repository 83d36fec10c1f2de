"""Just enough of Cassandra's native protocol, version 4, to log in and run unprepared statements."""

import io
import socket
import struct
from enum import IntEnum

Row = list[bytes | None]


class Consistency(IntEnum):
    ONE = 1
    ALL = 5
    LOCAL_QUORUM = 6


class Opcode(IntEnum):
    ERROR = 0
    STARTUP = 1
    AUTHENTICATE = 3
    QUERY = 7
    AUTH_RESPONSE = 15


class CqlError(Exception):
    """The server refused a request."""


HEADER = struct.Struct(">BBhBi")
ROWS_RESULT = 2
SKIP_METADATA = 2
WARNING_FLAG = 8


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _prefixed(data: bytes, width: int) -> bytes:
    return len(data).to_bytes(width) + data


def _number(body: io.BytesIO, width: int) -> int:
    return int.from_bytes(body.read(width), signed=width == 4)


def _cell(body: io.BytesIO) -> bytes | None:
    length = _number(body, 4)
    return None if length < 0 else body.read(length)


class Session:
    """One connection, with one request in flight. After an OSError it must be closed."""

    def __init__(self, host: str, username: str, password: str, timeout: float) -> None:
        self._socket = socket.create_connection((host, 9042), timeout)
        self._input = self._socket.makefile("rb")
        try:
            options = b"\0\1" + _prefixed(b"CQL_VERSION", 2) + _prefixed(b"3.0.0", 2)
            if self._exchange(Opcode.STARTUP, options)[0] == Opcode.AUTHENTICATE:
                login = f"\0{username}\0{password}".encode()
                self._exchange(Opcode.AUTH_RESPONSE, _prefixed(login, 4))
        except (OSError, CqlError):
            self.close()
            raise

    def close(self) -> None:
        self._input.close()
        self._socket.close()

    def query(
        self, statement: str, consistency: Consistency = Consistency.ONE
    ) -> list[Row]:
        """Returns every row at once, as raw cells."""
        request = _prefixed(statement.encode(), 4) + struct.pack(
            ">HB", consistency, SKIP_METADATA
        )
        _, body = self._exchange(Opcode.QUERY, request)
        if _number(body, 4) != ROWS_RESULT:
            return []
        _flags, columns, rows = (_number(body, 4) for _ in range(3))
        return [[_cell(body) for _ in range(columns)] for _ in range(rows)]

    def texts(self, statement: str) -> list[str]:
        """The first column of each row, which must be text."""
        return [(row[0] or b"").decode() for row in self.query(statement)]

    def _exchange(self, opcode: Opcode, request: bytes) -> tuple[int, io.BytesIO]:
        self._socket.sendall(HEADER.pack(4, 0, 0, opcode, len(request)) + request)
        _, flags, _, answer, length = HEADER.unpack(self._read(HEADER.size))
        body = io.BytesIO(self._read(length))
        if flags & WARNING_FLAG:
            for _ in range(_number(body, 2)):
                body.read(_number(body, 2))
        if answer == Opcode.ERROR:
            _code = _number(body, 4)
            raise CqlError(body.read(_number(body, 2)).decode())
        return answer, body

    def _read(self, length: int) -> bytes:
        data = self._input.read(length)
        if len(data) < length:
            raise ConnectionError("Cassandra closed the connection")
        return data
