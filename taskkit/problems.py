"""A tally of everything that was left out or altered, so that none of it passes in silence."""

from dataclasses import dataclass, field

from taskkit.errors import BadSample, SkipSample, UserError, counted

SHOWN = 3


@dataclass
class Cause:
    count: int = 0
    places: list[str] = field(default_factory=list)
    unreadable: bool = False


class Problems:
    """Counts by cause, each with its first few places."""

    def __init__(self) -> None:
        self.causes: dict[str, Cause] = {}

    def add(self, cause: str, where: str = "", count: int = 1) -> None:
        """Count `cause`, a phrase that says what happened and what to do about it."""
        entry = self.causes.setdefault(cause, Cause())
        entry.count += count
        if where and where not in entry.places and len(entry.places) < SHOWN:
            entry.places.append(where)

    def reject(self, error: SkipSample, where: str = "") -> None:
        """Count a sample that is left out."""
        place = f"{where} ({error.detail})" if where and error.detail else where or error.detail
        self.add(error.cause, place)
        self.causes[error.cause].unreadable = isinstance(error, BadSample)

    def merge(self, other: "Problems") -> None:
        for cause, entry in other.causes.items():
            self.add(cause, count=entry.count)
            self.causes[cause].unreadable = entry.unreadable
            for place in entry.places:
                self.add(cause, place, count=0)

    def line(self, cause: str) -> str:
        entry = self.causes[cause]
        places = f" First: {', '.join(entry.places)}" if entry.places else ""
        return f"{entry.count} x {cause.rstrip('.')}.{places}"

    def lines(self) -> list[str]:
        return [self.line(cause) for cause in self.causes]


def enforce(problems: Problems, split: str, total: int, max_ratio: float) -> None:
    """Refuse when too many of `total` samples are unreadable; one alone is never too many."""
    causes = [cause for cause, entry in problems.causes.items() if entry.unreadable]
    bad = sum(problems.causes[cause].count for cause in causes)
    allowed = max(max_ratio * total, 1) if max_ratio else 0
    if bad > allowed or 0 < total <= bad:
        details = "".join(f"\n  {problems.line(cause)}" for cause in causes)
        remedy = "" if bad >= total else f", or raise Global.max_bad_ratio (now {max_ratio:g})"
        raise UserError(
            f"{bad} of {counted(total, f'{split} sample')} {'is' if bad == 1 else 'are'} faulty:"
            f"{details}\nFix or remove {'it' if bad == 1 else 'them'}{remedy}."
        )
