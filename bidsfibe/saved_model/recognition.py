"""Recognise a model's training scans: by short hashes of their measures, and by its analysis.

A hash is far shorter than the values that it is made from, so very many sets of values give the
same one. It can confirm a scan that someone already holds, and cannot give one back.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from bidsfibe import files
from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.data.columns import PARTICIPANT
from bidsfibe.data.data import AnalysisData
from bidsfibe.evaluation.preprocessing.steps import Inputs, Preprocessing
from bidsfibe.notes import note

_NUMBERED = re.compile(r"(site|cent(re|er)|scanner|s)?[\W_]*(\d+|[a-z])", re.IGNORECASE)
_USUAL_SITE_SIZE = 20
_MAX_COLUMNS = 32
_FALSE_MATCH_BITS = 20  # one new scan in a million matches by chance
_HIDING_BITS = 12  # by which a row must exceed its hash, so that thousands of others share that


@dataclass(frozen=True, eq=False)
class Fingerprints:
    columns: list[str]
    information: Floats
    """In bits, how hard a value of each column is to guess."""
    bits: int
    hashes: NDArray[np.uint64]
    """Sorted, so that they keep nothing of the rows' order."""

    @classmethod
    def of(cls, X: Floats, names: Sequence[str], preferred: Ints, others: Ints) -> Self | None:
        """Hash the `preferred` columns, which every new cohort has, and `others` only as needed."""
        bits = len(X).bit_length() + _FALSE_MATCH_BITS
        chosen: dict[int, int] = {}
        in_row = np.zeros(len(X), dtype=np.intp)
        for at, column in enumerate([*preferred, *np.setdiff1d(others, preferred)]):
            enough = (in_row >= bits + _HIDING_BITS).mean() >= 0.95
            if len(chosen) == _MAX_COLUMNS or (enough and at >= len(preferred)):
                break
            telling = _telling(X[:, column])
            if information := _information(X[telling, column]):
                chosen[column] = information
                in_row += information * telling
        rows = np.flatnonzero(in_row >= bits + _HIDING_BITS)
        if not rows.size:
            return None
        hashes = np.unique(_hashes(X[:, list(chosen)][rows], bits))
        return cls([names[at] for at in chosen], np.array([*chosen.values()], float), bits, hashes)

    def match(self, X: Floats) -> Bools:
        """Mark the training scans among rows of `columns`.

        A row with too few values to tell is marked if most of the other rows are training scans.
        """
        hashed = _telling(X) @ self.information >= self.bits + _HIDING_BITS
        matches = hashed & np.isin(_hashes(X, self.bits), self.hashes)
        return np.where(hashed, matches, 2 * matches.sum() > hashed.sum())


def _information(values: Floats) -> int:
    """Return the bits needed to count twice the interquartile range in the smallest steps."""
    ordered = np.sort(values.astype(np.float32)).astype(float)
    steps = np.diff(ordered)
    if np.count_nonzero(steps) < 4:
        return 0
    middle = ordered[3 * len(ordered) // 4] - ordered[len(ordered) // 4]
    return int(np.log2(1 + 2 * middle / steps[steps > 0].min()).clip(max=20))


def _telling(values: Floats) -> Bools:
    return np.asarray(~np.isnan(values) & (values != 0))


def _hashes(X: Floats, bits: int) -> NDArray[np.uint64]:
    # Single precision, so that a table matches whichever program parsed or stored its numbers.
    rows = np.ascontiguousarray(np.where(_telling(X), X, 0.0), dtype="<f4")
    digests = b"".join(blake2b(row.tobytes(), digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, "<u8") >> np.uint64(64 - bits)


_PEOPLE_PER_SUM = 20  # so that the sums hold at most a twentieth of anyone's variance
_MAX_SUMS = 64
_SHRINKAGE = 0.3
_SURE = 4.0  # standard errors


@dataclass(frozen=True, eq=False)
class Sketch:
    """Sums of the training people's z-scores, with signs that are drawn from each one's id.

    The same sums of a new cohort agree with these only if many people have both the id and the
    measures of one who trained the model. They cannot say who.
    """

    columns: list[str]
    sums: Floats

    @classmethod
    def of(
        cls, X: Floats, ids: pd.Index, names: Sequence[str], preferred: Ints, others: Ints
    ) -> Self | None:
        chosen = [*preferred, *np.setdiff1d(others, preferred)][:_MAX_COLUMNS]
        signs, scores = _signs_and_scores(pd.DataFrame(X[:, chosen], ids))
        sums = signs[:, : len(signs) // _PEOPLE_PER_SUM].T @ scores
        return cls([names[at] for at in chosen], sums) if sums.size else None

    def matches(self, X: pd.DataFrame) -> bool:
        signs, scores = _signs_and_scores(X.reindex(columns=self.columns))
        agreement = (signs[:, : len(self.sums)] @ self.sums * scores).sum(axis=1)
        return bool(agreement.sum() > _SURE * np.linalg.norm(agreement))


def _signs_and_scores(X: pd.DataFrame) -> tuple[Floats, Floats]:
    """Return one row a participant. Z-scores are the cohort's own, which reprocessing leaves."""
    people = X.groupby(X.index.get_level_values(0).astype(str)).mean()
    scores = ((people - people.mean()) / people.std()).fillna(0.0).clip(-3, 3).to_numpy()
    # Decorrelate, or one common factor such as head size would count as all the columns.
    variances, axes = np.linalg.eigh(scores.T @ scores / len(scores))
    scores = scores @ (axes / np.sqrt(variances + _SHRINKAGE)) @ axes.T
    digests = b"".join(
        blake2b(one.encode(), digest_size=_MAX_SUMS).digest() for one in people.index
    )
    signs = np.where(np.frombuffer(digests, np.uint8) % 2, 1.0, -1.0)
    return signs.reshape(-1, _MAX_SUMS), scores


_FEW_VALUES = 20  # which namesakes could share by chance
_FEW_PEOPLE = 5
_MOST_COMPARED = 500


def numeric_table(data: AnalysisData) -> pd.DataFrame:
    X = pd.DataFrame(data.table.as_codes(), data.ids, data.table.names, copy=False)
    return X.loc[:, ~X.columns.duplicated() & ~data.table.categorical]


def lies_in_analysis(model_folder: Path) -> bool:
    analysis = (model_folder / "../../..").resolve()
    return all((analysis / name).is_file() for name in ("features.tsv", "left_out.tsv"))


def training_scans(
    X: pd.DataFrame,
    target: str,
    prints: Fingerprints | None,
    steps: Preprocessing,
    inputs: Inputs,
    model_folder: Path | None,
) -> Bools | None:
    """Mark the rows of a new cohort that trained the model. Return None if there is no telling."""
    if prints is not None and set(prints.columns) <= set(X):
        marks = [prints.match(X[prints.columns].to_numpy())]
    else:  # The whole cohort still shows by its means, unless those are all 0.
        offset = np.abs(steps.apply(inputs).mean(axis=0) - steps.scaling.level)
        is_telling = (np.abs(steps.scaling.mean) * steps.scaling.gain > 1e-6).any()
        marks = [np.ones(len(X), dtype=bool)] if is_telling and (offset < 1e-9).all() else []
    if model_folder and (by_id := _in_analysis(model_folder, target, X)) is not None:
        marks.append(by_id)
    return np.any(marks, axis=0) if marks else None


def forget_namesake_sites(
    steps: Preprocessing, inputs: Inputs, sites: list[str], sizes: list[int]
) -> list[str]:
    """Take as new, in place, the sites that only share their name with a training site. Say so."""
    assert inputs.site is not None
    named, n_trained = np.setdiff1d(inputs.site, -1), sizes or [_USUAL_SITE_SIZE] * len(sites)
    other = [code for code in named if _is_other_site(steps, inputs, code, n_trained[code])]
    if any(_NUMBERED.fullmatch(sites[code]) for code in other):
        # Another study's numbers, some of which fit by chance.
        other = [code for code in named if code in other or _NUMBERED.fullmatch(sites[code])]
    if not other:
        return []
    # Models from before sites had sizes predict as they always did.
    if renamed := bool(sizes):
        inputs.site[np.isin(inputs.site, other)] = -1
    return [note("other_sites", sites=[sites[code] for code in other], renamed=renamed)]


def _is_other_site(steps: Preprocessing, inputs: Inputs, code: int, n_trained: int) -> bool:
    """Say whether a site's correction moves its namesake's scans away from the training mean."""
    here = inputs.site == code
    X, confounds, n = inputs.X[here], inputs.confounds[here], int(np.sum(here))
    unit = np.where(steps.scaling.gain > 0, steps.scaling.gain * steps.scaling.spread, np.inf)
    corrected, as_new = (
        (steps.apply(Inputs(X, confounds, np.full(n, site))).mean(axis=0) - steps.scaling.level)
        / unit
        for site in (code, -1)
    )
    # Both means are noisy, so the right correction can do so too, by up to about this much.
    noise = 2 * len(unit) / n_trained + 8 * len(unit) ** 0.5 / min(n, n_trained)
    return bool(corrected @ corrected - as_new @ as_new > noise)


def _in_analysis(model_folder: Path, target: str, X: pd.DataFrame) -> Bools | None:
    """While a model lies in its analysis, mark its people's later or reprocessed scans too.

    Ids recur between studies, so a participant must have like measures too.
    """
    if not lies_in_analysis(model_folder):
        return None
    analysis = (model_folder / "../../..").resolve()
    new = X.set_axis(X.index.get_level_values(PARTICIPANT))
    wanted = {PARTICIPANT, *new}
    old = pd.read_csv(analysis / "features.tsv", sep="\t", usecols=wanted.__contains__, dtype=str)
    telling = [name for name in new if name in old and old[name].nunique() > _FEW_VALUES]
    if not telling:
        return None
    old = old.set_index(PARTICIPANT)[telling].astype(float).copy()  # One block, or pandas warns.
    old = old[old.index.isin(_trained(analysis, model_folder, target, old.index))]
    same = pd.Index(old.reset_index().merge(new[telling].reset_index())[PARTICIPANT])
    shared = new.index.intersection(old.index).difference(same)
    is_rescanned = _are_the_same_people(old, new[telling], shared)
    return new.index.isin(same) | (new.index.isin(shared) & is_rescanned)


def _trained(analysis: Path, model_folder: Path, target: str, ids: pd.Index) -> pd.Index:
    left_out = files.read_tsv(analysis / "left_out.tsv")
    unused = [left_out.loc[left_out["target"] == target, PARTICIPANT]]
    if (path := (model_folder / "../predictions.tsv").resolve()).is_file():
        predictions = files.read_tsv(path).query("repeat == '1'")
        if "scored" in predictions:  # The rows outside --train-on.
            unused.append(predictions.loc[predictions["scored"] == "0", PARTICIPANT])
    scans = ids.value_counts().sub(pd.concat(unused).value_counts(), fill_value=0)
    return scans.index[scans > 0]


def _are_the_same_people(old: pd.DataFrame, new: pd.DataFrame, shared: pd.Index) -> bool:
    """Say if most shared ids lie nearer to their own earlier scan than to nearly any other."""
    if shared.empty:
        return False
    if len(shared) < _FEW_PEOPLE:  # Too few to centre, so each must be nearest of all in training.
        ours, theirs = (
            ((one - old.mean()) / old.std()).fillna(0.0) for one in (old, new.loc[shared])
        )
        return bool((old.index[cdist(theirs, ours).argmin(axis=1)] == theirs.index).all())
    people = shared[:_MOST_COMPARED]
    # Each side is centred on its own, since reprocessing may shift every value.
    ours, theirs = (table.groupby(level=0).first().loc[people] for table in (old, new))
    ours, theirs = (((one - one.mean()) / old.std()).fillna(0.0) for one in (ours, theirs))
    distances = cdist(theirs, ours)
    nearer = (distances < np.diag(distances)[:, None]).sum(axis=1) / (len(people) - 1)
    return bool(np.median(nearer) < 0.1)
