"""Works out what became of each definition between two releases, without using the product."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from benchmarks.anchors.definitions import Definitions, Place
from benchmarks.processes import BenchmarkError

Kind = Literal["moved", "renamed", "signature", "edited", "removed", "unclear"]
Expected = Place | Literal["removed", "unclear"]
Labels = dict[str, dict[str, str]]  # by path, then by name


class Case(NamedTuple):
    """A definition that changed, and where its anchor should lead afterwards."""

    kind: Kind
    before: Place
    after: Place | None
    is_labelled: bool


def cases_between(old: Definitions, new: Definitions, labels: Labels) -> Iterator[Case]:
    """Yield every definition that changed. One that no rule or label explains is an error."""
    labelled = _parse_labels(labels, old, new)
    old_names, new_names = (
        Counter(place.name for place in old),
        Counter(place.name for place in new),
    )
    unique = {
        place.name: place for place in new if old_names[place.name] == 1 == new_names[place.name]
    }
    for place in old:
        label = _label_of(place, labelled)
        expected = label or (place if place in new else unique.get(place.name))
        if expected in ("removed", "unclear"):
            yield Case(expected, before=place, after=None, is_labelled=True)
        elif expected not in new:
            raise BenchmarkError(f"{place} needs a label.")
        elif expected.short_name != place.short_name:
            yield Case("renamed", before=place, after=expected, is_labelled=True)
        elif expected != place:
            yield Case("moved", before=place, after=expected, is_labelled=bool(label))
        elif old[place].parameters != new[place].parameters:
            yield Case("signature", before=place, after=place, is_labelled=False)
        elif old[place].text != new[place].text:
            yield Case("edited", before=place, after=place, is_labelled=False)


def _parse_labels(labels: Labels, old: Definitions, new: Definitions) -> dict[Place, Expected]:
    expected_by_place: dict[Place, Expected] = {}
    for path, names in labels.items():
        for name, label in names.items():
            other_path, _, other_name = label.rpartition(":")
            place = Place(path, name)
            successor = Place(other_path or path, other_name)
            expected_by_place[place] = label if label in ("removed", "unclear") else successor
            if place not in old or (expected_by_place[place] == successor and successor not in new):
                raise BenchmarkError(f"The label {place} = {label} names something that is absent.")
    return expected_by_place


def _label_of(place: Place, labelled: dict[Place, Expected]) -> Expected | None:
    """Return a definition's label. A member without one goes where its class goes."""
    owner = place.name.rpartition(".")[0]
    if place in labelled or not owner:
        return labelled.get(place)
    expected = _label_of(Place(place.path, owner), labelled)
    return (
        Place(expected.path, f"{expected.name}.{place.short_name}")
        if isinstance(expected, Place)
        else expected
    )
