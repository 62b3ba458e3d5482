"""UK Biobank's imaging fields, by number or by the names that its FreeSurfer pipeline gives them.

Each row of ukb.tsv is a run of consecutive fields: for each measure, for each region. `L:a,b` is
left a, then left b; `RL:a` is right a, then left a; `*,-c` is every region of the atlas but c.
"""

import re
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from bidsfibe.atlases.dictionaries import TERMS
from bidsfibe.atlases.names import describe_total
from bidsfibe.atlases.regions import (
    REGIONS,
    find_region,
    listed_regions,
    read_rows,
    spelling_key,
)
from bidsfibe.features import GLOBAL, NOT_APPLICABLE, FeatureParts

_UKB = TERMS["ukb"]
_SPELLINGS = (
    # 25011-2.0 as downloaded, and as R, Stata, SAS, MATLAB, ukbconv and ukbtools rewrite it.
    re.compile(r"(?:[xf]|[fn][._]|\w*_f)?(\d{1,6})[-._](\d)[._](\d{1,3})"),
    # The research platform's, which leaves out an only instance or array index.
    re.compile(r"(?:participant[._])?p(\d{1,6})_i(\d)(?:_a(\d{1,3}))?"),
    re.compile(r"ukb(\d{1,6})()(?:_(\d{1,3}))?"),
)
_PIPELINE_NAME = re.compile(r"([A-Za-z0-9.-]+)_(lh|rh|global)_([a-z.-]+)_(.+)")


class FieldColumn(NamedTuple):
    field: int
    instance: str
    """The visit: 2 and 3 are those with imaging. Empty in a column of each row's own visit."""
    array: int

    @property
    def session_name(self) -> str:
        """The name of the column that holds this field at each row's own visit."""
        return f"ukb{self.field}_{self.array}" if self.array else f"ukb{self.field}"


def parse_field(column: str) -> FieldColumn | None:
    column = column.lower()
    for spelling in _SPELLINGS:
        if match := spelling.fullmatch(column):
            return FieldColumn(int(match[1]), match[2], int(match[3] or 0))
    return None


def describe(column: str) -> FeatureParts | None:
    if found := parse_field(column):
        return _fields().get(found.field) if found.instance in ("", "2", "3") else None
    match = _PIPELINE_NAME.fullmatch(column)
    if not match or not (atlas := _UKB["atlases"].get(spelling_key(match[1]))):
        return None
    side = NOT_APPLICABLE if match[2] == "global" else match[2][0].upper()
    measure = _UKB["measures"].get(spelling_key(match[3]), match[3])
    measure = f"pial_{measure}" if match[1].endswith("pial") else measure
    if region := find_region(atlas, match[4]):
        return atlas, side, region, measure
    name = _UKB["totals"].get(match[4], match[4])
    region = total[1] if (total := describe_total(name)) else find_region(GLOBAL, name)
    return (GLOBAL, side, region, measure) if region else None


@cache
def _fields() -> dict[int, FeatureParts]:
    fields = {}
    for first, atlas, measures, texts in read_rows(Path(__file__).with_suffix(".tsv")):
        run = product(measures.split(), listed_regions(atlas, texts))
        for field, (measure, (side, region)) in enumerate(run, int(first)):
            fields[field] = GLOBAL if region in REGIONS[GLOBAL] else atlas, side, region, measure
    return fields
