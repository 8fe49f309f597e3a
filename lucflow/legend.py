"""The land-use classes of a study. Arrays hold legend indices; files hold the user's codes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from lucflow.core.colors import choose_default_color
from lucflow.core.errors import StudyError

MAX_CLASSES = 100
MAX_CODE = 65534


class Transition(NamedTuple):
    """A change from one class to another, as legend indices."""

    source: int
    target: int


class LandClass(NamedTuple):
    code: int
    name: str
    color: str


@dataclass(frozen=True)
class Legend:
    """The ordered classes of a study, each with a code, a name and a "#rrggbb" colour."""

    classes: tuple[LandClass, ...] = ()

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.classes]

    @property
    def codes(self) -> list[int]:
        return [entry.code for entry in self.classes]

    @property
    def colors(self) -> list[str]:
        return [entry.color for entry in self.classes]

    def get_index(self, name: str) -> int:
        """Return the index of the class `name`, or raise StudyError if there is none."""
        if name not in self.names:
            raise StudyError(
                f"No cell of the maps is of class '{name}'. Use one of: {', '.join(self.names)}."
            )
        return self.names.index(name)

    def parse_transition(self, text: str) -> Transition:
        """Parse `text` of the form "forest -> crops"."""
        source, target = text.split(" -> ")
        return Transition(self.get_index(source), self.get_index(target))

    def format_transition(self, transition: Transition) -> str:
        """Return text of the form "forest -> crops"."""
        return " -> ".join(self.classes[index].name for index in transition)

    def get_transition_key(self, transition: Transition) -> str:
        """Return the identifier used in file names: the two class codes, such as "1-3"."""
        return "-".join(str(self.classes[index].code) for index in transition)

    def get_transition_columns(self, transition: Transition) -> dict[str, str]:
        """Return the class names under "from" and "to", for a table row."""
        return {"from": self.names[transition.source], "to": self.names[transition.target]}

    def with_classes(self, codes: Iterable[int], names: Mapping[int, str]) -> Legend:
        """Return a copy with the classes of `codes` appended; existing indices and colours stay.

        Codes that have the same name in `names` merge into one class, with the smallest code.
        """
        classes = list(self.classes)
        for code in sorted(codes):
            name = get_class_name(code, names)
            if name not in [entry.name for entry in classes]:
                merged_codes = [other for other in names if names[other] == name]
                color = choose_default_color(name, [entry.color for entry in classes])
                classes.append(LandClass(min(merged_codes, default=code), name, color))
        if len(classes) > MAX_CLASSES:
            raise StudyError(
                f"The maps hold {len(classes)} classes; the limit is {MAX_CLASSES}. "
                "Merge some by giving their codes one name under land_use.classes."
            )
        return Legend(tuple(classes))

    def with_colors(self, colors: Mapping[str, str]) -> Legend:
        """Return a copy with the user's `colors`, which are keyed by class name.

        Every other class gets a default colour that no preceding class uses.
        """
        classes: list[LandClass] = []
        for code, name, _ in self.classes:
            used_colors = [entry.color for entry in classes]
            color = colors.get(name) or choose_default_color(name, used_colors)
            classes.append(LandClass(code, name, color))
        return Legend(tuple(classes))


def get_class_name(code: int, names: Mapping[int, str]) -> str:
    """Return `names[code]`, or `code` as text if `names` is empty."""
    return names[code] if names else str(code)
