"""Textual's driver for Unix terminals, made to survive input that is not UTF-8, and a hang-up."""

import os
from contextlib import suppress

from textual.drivers.linux_driver import LinuxDriver


class TolerantDriver(LinuxDriver):
    def run_input_thread(self) -> None:
        """Read keys until told to stop. Input that cannot be decoded is dropped; it would end the app."""
        while not self.exit_event.is_set():
            with suppress(UnicodeDecodeError):
                super().run_input_thread()

    def resume_application_mode(self) -> None:
        """A closed terminal sends SIGCONT too. Resuming would orphan a reader, which then spins for ever."""
        if os.isatty(self.fileno):
            super().resume_application_mode()
