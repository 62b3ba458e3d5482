import pytest
from bids.layout import parse_file_entities
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsfibe.bids_names import entities_of, session_of
from bidsfibe.extract.scans import entity_keys

NAMES = ["acquisition", "ceagent", "reconstruction", "direction", "space", "desc", "segmentation"]
LABELS = st.from_regex(r"[a-zA-Z][a-zA-Z0-9]{0,6}", fullmatch=True)


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(LABELS, LABELS, st.dictionaries(st.sampled_from(NAMES), LABELS))
def test_entities_are_those_of_pybids(subject, session, others):
    pairs = "".join(f"_{entity_keys()[name]}-{label}" for name, label in others.items())
    path = f"sub-{subject}/ses-{session}/anat/sub-{subject}_ses-{session}{pairs}_T1w.nii.gz"
    theirs = parse_file_entities(f"/{path}")
    names = ["subject", "session", *others]
    assert entities_of(path) == {entity_keys()[name]: theirs[name] for name in names}
    assert session_of(path) == theirs["session"]


@pytest.mark.parametrize(
    ("path", "session"),
    [("sub-1_ses-b.long.sub-1_ses-a", "b"), ("sub-1/ses-a-b/anat", None), ("houses-a", None)],
)
def test_session_of(path, session):
    assert session_of(path) == session
