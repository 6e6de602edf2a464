"""The report page, for a command that scores samples itself."""

from bisect import insort
from collections.abc import Mapping, Sequence

from taskkit.files import PathLike
from taskkit.report import page
from taskkit.report.cards import Show, make_card
from taskkit.report.files import checked_file, write_page
from taskkit.report.reviewing import Findings, rank
from taskkit.review import Reviewer, Table, Verdict


class Report:
    """Writes the page of `eval --report`. `ranking` says what makes a sample the worst.

    It shows the `kept` worst, shrunk to `side` pixels. A `path` that cannot be written is refused
    at once.
    """

    def __init__(self, path: PathLike, ranking: str, kept: int = 30, side: int = 1280) -> None:
        self._path = checked_file("--report", path)
        self._reviewer = Reviewer(None, None, None, {})
        self._reviewer.ranking, self._reviewer.kept, self._reviewer.side = ranking, kept, side
        self._findings, self._count = Findings(), 0
        self._worst: list[tuple[tuple[float, int], str, Verdict, Show]] = []

    def add(self, source: str, verdict: Verdict, show: Show) -> None:
        """Count a sample. `show` is called by `write`, if the sample is among the worst."""
        self._findings.note(verdict)
        insort(self._worst, (rank(verdict, self._count), source, verdict, show))
        del self._worst[self._reviewer.kept :]
        self._count += 1

    def write(
        self,
        name: str,
        data: str,
        scores: Mapping[str, float],
        tables: Sequence[Table] = (),
        warnings: Sequence[str] = (),
    ) -> None:
        """`name` is of what was scored, and `data` of what on. The first score is the main one."""
        assert self._path
        cards = [make_card(*entry[1:], self._reviewer.side) for entry in self._worst]
        evaluation = page.Evaluation(data, {**scores, "samples": self._count}, warnings)
        heading = page.Heading(name, next(iter(scores)))
        text = page.compose(heading, evaluation, self._reviewer, self._findings, cards, tables)
        write_page(self._path, text)
