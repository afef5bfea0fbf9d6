"""Textual's driver for Unix terminals, made to survive input that is not UTF-8."""

from contextlib import suppress

from textual.drivers.linux_driver import LinuxDriver


class TolerantDriver(LinuxDriver):
    def run_input_thread(self) -> None:
        """Read keys until told to stop. Input that cannot be decoded is dropped; it would end the app."""
        while not self.exit_event.is_set():
            with suppress(UnicodeDecodeError):
                super().run_input_thread()
