"""Shows how a long call is going."""

import sys


class Progress:
    """Prints notes on stderr, and in a terminal or a notebook one line that is kept current."""

    def __init__(self, shown: bool) -> None:
        self._shown = shown and sys.stderr is not None
        self._is_live = self._shown and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._status = ""

    def __call__(self, lines: list[str], status: str) -> None:
        status = status if self._is_live else ""
        if not self._shown or not lines and status == self._status:
            return
        erasure = f"\r{' ' * len(self._status)}\r" if self._status else ""
        printable = ("".join(letter if letter.isprintable() else " " for letter in line) for line in lines)
        print(erasure, *(f"{line}\n" for line in printable), status, sep="", end="", file=sys.stderr, flush=True)
        self._status = status
