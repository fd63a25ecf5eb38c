"""What became of each definition from one release to the next. Nothing here uses the product."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from benchmarks.anchors.definitions import Definitions, Place
from benchmarks.processes import BenchmarkError

Kind = Literal["moved", "renamed", "signature", "edited", "removed", "unclear"]
Fate = Place | Literal["removed", "unclear"]
Labels = dict[str, dict[str, str]]  # by path, then by name


class Case(NamedTuple):
    kind: Kind
    before: Place
    after: Place | None
    is_labelled: bool


def cases_between(old: Definitions, new: Definitions, labels: Labels) -> Iterator[Case]:
    """Every definition that changed. One that no rule or label accounts for is an error."""
    labelled = _read(labels, old, new)
    old_names, new_names = Counter(p.name for p in old), Counter(p.name for p in new)
    unique = {p.name: p for p in new if old_names[p.name] == 1 == new_names[p.name]}
    for place in old:
        label = _label_of(place, labelled)
        fate = label or (place if place in new else unique.get(place.name))
        if fate in ("removed", "unclear"):
            yield Case(fate, place, None, True)
        elif fate not in new:
            raise BenchmarkError(f"{place} needs a label.")
        elif fate.own_name != place.own_name:
            yield Case("renamed", place, fate, True)
        elif fate != place:
            yield Case("moved", place, fate, bool(label))
        elif old[place].parameters != new[place].parameters:
            yield Case("signature", place, place, False)
        elif old[place].text != new[place].text:
            yield Case("edited", place, place, False)


def _read(labels: Labels, old: Definitions, new: Definitions) -> dict[Place, Fate]:
    fates: dict[Place, Fate] = {}
    for path, names in labels.items():
        for name, label in names.items():
            other_path, _, other_name = label.rpartition(":")
            place, successor = Place(path, name), Place(other_path or path, other_name)
            fates[place] = label if label in ("removed", "unclear") else successor
            if place not in old or (fates[place] == successor and successor not in new):
                raise BenchmarkError(f"The label {place} = {label} names something that is absent.")
    return fates


def _label_of(place: Place, labelled: dict[Place, Fate]) -> Fate | None:
    """A member with no label of its own goes where its class goes."""
    owner = place.name.rpartition(".")[0]
    if place in labelled or not owner:
        return labelled.get(place)
    fate = _label_of(Place(place.path, owner), labelled)
    return Place(fate.path, f"{fate.name}.{place.own_name}") if isinstance(fate, Place) else fate
