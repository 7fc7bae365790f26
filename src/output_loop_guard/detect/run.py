"""What every measure reports."""

from dataclasses import dataclass

from .material import Material


@dataclass(frozen=True, kw_only=True, slots=True)
class Run:
    """A repetitive stretch that reaches the end of the text. Whether it is a loop is for the judge to say."""

    measure: str
    """What found it. With `material`, this picks a row of the thresholds."""
    signal: str
    """The name that a user sees."""
    material: Material
    chars: int
    """Its length, with the first copy."""
    distinct_chars: float
    """The length of one copy. If the copies are not exact, what is left once every repeat is removed."""
    density: float = 1
    """How much more a character says here than in a Latin script. It is taken for exact cycles, which trip soonest."""

    @property
    def copies(self) -> float:
        return self.chars / self.distinct_chars

    def fills(self, text: str) -> bool:
        return fills(text, self.chars, self.distinct_chars)


def fills(text: str, chars: int, distinct_chars: float) -> bool:
    """Whether a run of this size may have begun before `text` does. It is seen only from its first whole piece on."""
    return chars >= 2 * distinct_chars and len(text) - chars < min(distinct_chars, len(text) / 8) + 16
