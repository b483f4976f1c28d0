"""Which channels hold brain signals, and how they are referenced."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from isotherm.core import check_choice, examples, suggest

_DECORATION = re.compile(r"^(EEG|SEEG|ECOG|POL)\s+|[-_ ]REF\d?$", re.IGNORECASE)
_CONTACT = re.compile(r"(.*?[^\d\s])\s*(\d+)")
_OTHER_SIGNAL = re.compile(
    r"(E[CK]G|EOG|EMG|[HV]EOG)[LR]?(?![A-Z]).*|\$.*|(DC|MKR)\s*\d+\W?|(RESP|TRIG|EVENT|MARK).*"
    r"|STATUS|S[PA]O2|OSAT|PLETH|PULSE|PR|ETCO2|PHOTIC|TEMP|PATIENT EVENT",
    re.IGNORECASE,
)


def plain(name: str) -> str:
    """A name without what recorders add, as in "EEG LA1-Ref"."""
    return _DECORATION.sub("", name.strip())


def is_other_signal(name: str) -> bool:
    """Whether a name is that of the heart, a trigger or the like."""
    return bool(_OTHER_SIGNAL.fullmatch(plain(name)))


def locate(wanted: Sequence[str], names: Sequence[str], where: str) -> list[int]:
    """The positions of these channels. Case and decoration count only to tell two apart."""
    found, keys = [], [plain(name).casefold() for name in names]
    for name in wanted:
        key = plain(name).casefold()
        if name not in names and keys.count(key) != 1:
            raise ValueError(f"There is no channel {name!r} in {where}. {suggest(name, names)}")
        found.append(names.index(name) if name in names else keys.index(key))
    return found


@dataclass(frozen=True, eq=False)
class Derivation:
    """A channel to search: one contact, less another, or less the average of a pool of them."""

    name: str
    contacts: tuple[int, ...]
    pool: tuple[int, ...] = ()


def derivations(montage: str, names: Sequence[str], types: Sequence[str]) -> list[Derivation]:
    """The channels of a montage."""
    check_choice("montage", montage, ["recorded", "bipolar", "average"])
    if montage == "recorded":
        return [Derivation(name, (i,)) for i, name in enumerate(names)]
    if montage == "bipolar":
        return _neighbors(names)
    pools = {kind: tuple(np.flatnonzero(np.equal(types, kind)).tolist()) for kind in set(types)}
    if len(fewest := min(pools.values(), key=len)) < 3:
        raise ValueError(
            "A common average needs 3 good channels of each type, but there are only "
            f"{examples(names[i] for i in fewest)}."
        )
    return [Derivation(name, (i,), pools[types[i]]) for i, name in enumerate(names)]


def _neighbors(names: Sequence[str]) -> list[Derivation]:
    """Contacts of one electrode whose numbers follow each other. A bad one is not bridged."""
    places: dict[tuple[str, int], int] = {}
    for i, name in enumerate(names):
        if found := _CONTACT.fullmatch(plain(name)):
            first = places.setdefault((found[1].casefold(), int(found[2])), i)
            if first != i:
                raise ValueError(f"{names[first]!r} and {name!r} name one contact. Leave one out.")
    pairs = [(i, places[stem, n + 1]) for (stem, n), i in places.items() if (stem, n + 1) in places]
    if not pairs:
        raise ValueError(
            "A bipolar montage needs neighbouring contacts with names such as LA1 and LA2, but "
            f"the channels are {examples(names)}."
        )
    return [Derivation(f"{plain(names[i])}-{plain(names[j])}", (i, j)) for i, j in pairs]
