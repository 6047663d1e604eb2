"""Run a script for what it prints, as an agent's tool."""

from cotrain.config.sandbox import Sandbox
from cotrain.sandbox.feedback import ending, limit_note, one_line, without_addresses
from cotrain.sandbox.probe import usable_bwrap
from cotrain.sandbox.process import start, supervise


def run_script(source: str, settings: Sandbox) -> str:
    """Run a script, and return its output with a line for any error or limit that ended it."""
    with start(
        "program", "run_script", {"source": source}, settings, usable_bwrap(settings)
    ) as guest:
        limit = supervise(guest, None, settings)
    status, _, error = guest.report.partition(" ")
    if limit or guest.out_of_time:
        note = limit_note(limit or "timeout", settings)
    elif status == "memory":
        note = limit_note("memory", settings)
    else:
        note = one_line(error) or (ending(guest) if guest.process.returncode else "")
    printed = without_addresses(guest.text(guest.printed[: settings.output_kb << 10]))
    if note and printed and not printed.endswith("\n"):
        printed += "\n"
    return printed + note
