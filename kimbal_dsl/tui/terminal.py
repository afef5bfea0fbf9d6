"""Textual's driver for a Unix terminal, made to let go of it promptly."""

import os
from codecs import getincrementaldecoder
from select import select

from textual._xterm_parser import XTermParser
from textual.drivers.linux_driver import LinuxDriver

_TICK_SECONDS = 0.02


class Terminal(LinuxDriver):
    def run_input_thread(self) -> None:
        """Textual's own loop holds up quitting by 0.2 s, and ends the program on a byte that is not UTF-8."""
        parser, decode = XTermParser(), getincrementaldecoder("utf-8")("replace").decode
        while not self.exit_event.is_set():
            typed = ""
            if select([self.fileno], [], [], _TICK_SECONDS)[0]:
                if not (chunk := os.read(self.fileno, 4096)):
                    raise EOFError("the terminal has closed")
                typed = decode(chunk)
            for event in [*(parser.feed(typed) if typed else ()), *parser.tick()]:
                self.process_message(event)
