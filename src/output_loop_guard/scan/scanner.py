"""Scans one file: reads it, replays it, and says what went wrong."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..detect import Channel
from ..errors import GuardError
from ..settings import Settings
from .files import Job
from .log import Log
from .replay import Draw, Replay
from .report import Report
from .skips import NotALog
from .source import open_chunks


@dataclass(frozen=True, kw_only=True)
class Scanner:
    settings: Settings
    fields: Sequence[str] = ()
    """The fields that hold the output, if the user has named them."""
    channel: Channel = "text"
    """What those fields hold, and what a plain text file holds."""
    draw: Draw | None = None

    def scan(self, job: Job, advance: Callable[[int], object] = lambda count: None) -> Report:
        report = Report(file=job.file)
        replay = Replay(self.settings, report, self.draw)
        try:
            with open_chunks(job.file, report.warnings.append, advance) as chunks:
                for item in Log(job, report, self.fields, self.channel).read(chunks):
                    replay.add(item)
        except OSError as error:
            report.error = error.strerror or str(error)
        except GuardError as error:
            report.error = str(error)
            # A log that was just begun may hold nothing whole yet.
            if isinstance(error, NotALog) and not report.calls and (not job.named or report.warnings):
                report.passed_over = "harmless" if error.harmless or job.in_home else "unread"
        replay.finish()
        return report
