"""Run the participant level as the command line does, and read back what it wrote."""

import math

from bidsfibe.extract.contract import Participant, Record
from bidsfibe.extract.discovery import find_participants
from bidsfibe.extract.scans import choose, read_participant
from bidsfibe.extract.tables import existing_tables
from bidsfibe.files import read_tsv
from bidsfibe.parallel.runner import Runner
from bidsfibe.settings import Settings
from bidsfibe.workflows.participant import run_participant


def output_of(bids_dir):
    return bids_dir / "derivatives" / "bidsfibe"


def run(bids_dir, output_dir=None, level=run_participant, **settings):
    """Return the labels of the participants who failed."""
    with Runner() as runner:
        return level(Settings(bids_dir, output_dir or output_of(bids_dir), **settings), runner)


def written(output_dir, label):
    """Return {session: {feature: Record}}."""
    return {
        session: {
            row.feature: _record(row)
            for row in read_tsv(path).astype(object).fillna("n/a").itertuples()
        }
        for session, path in existing_tables(output_dir, label).items()
    }


def extract(bids_dir, label, output_dir=None, **settings):
    """Extract one participant, who must not fail."""
    output_dir = output_dir or output_of(bids_dir)
    assert run(bids_dir, output_dir, participant_label=(label,), **settings) == []
    return written(output_dir, label)


def values(bids_dir, label, **settings):
    """Return {feature: value} straight from the readers, whose errors no job catches here."""
    settings, faults = Settings(bids_dir, output_of(bids_dir), **settings), []
    locations = find_participants(settings, faults).get(label, ())
    if faults:
        raise faults[0]
    participant = Participant(label, tuple(location.derivative for location in locations))
    scans = choose(read_participant(participant, settings, {}))
    return {r.name: r.value for found in scans.values() for one in found for r in one.records}


def _record(row):
    value, coverage = (math.nan if x == "n/a" else float(x) for x in (row.value, row.coverage))
    return Record(row.atlas, row.hemisphere, row.region, row.measure, value, row.unit, coverage)
