"""Confirm the features of a user's table, and name them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools, Floats, Ints, take_columns
from bidsfibe.data.encoding import EncodedTable
from bidsfibe.selection.outcome import Selection
from bidsfibe.selection.posterior.claims import confirmed_claims
from bidsfibe.selection.posterior.imputation import imputed
from bidsfibe.selection.posterior.relatives import Relatives
from bidsfibe.selection.posterior.spectrum import Spectrum
from bidsfibe.selection.scaling import Scaling
from bidsfibe.tasks.base import Task

_TYPES = {
    "feature": object,
    "direction": int,
    "certainty": float,
    "effect": float,
    "effect_low": float,
    "effect_high": float,
    "set": "Int64",
    "class": object,
    "level": object,
}


class Confirmed(NamedTuple):
    table: pd.DataFrame
    """Single features and then sets, the most certain first."""
    chains_agree: bool
    features: list[int]
    """The positions of the features that the table names, in its order."""

    def added_to(self, selection: Selection, limit: int | None) -> Selection:
        """Put at most `limit` of the features first in a selection, weighted by certainty."""
        certainty = self.table.groupby("feature", sort=False)["certainty"].max()
        chosen = self.features[:limit]
        return replace(
            selection,
            selected=[*chosen, *selection.selected],
            weights=dict(zip(self.features, certainty, strict=True)),
            cap_hit=len(chosen) < len(self.features),
        )


def confirm_features(
    X: EncodedTable,
    candidates: Bools,
    covariates: Floats,
    task: Task,
    y: np.ndarray,
    groups: Ints | None,
    seed: int,
) -> Confirmed:
    """Confirm some of the `candidates`. The other features and `covariates` are not penalised.

    To spare memory, the values of X are overwritten.
    """
    is_candidate = candidates[X.owners]
    place = np.arange(len(X.owners)) - np.searchsorted(X.owners, X.owners)
    # Of two levels, the first says nothing that the second does not.
    redundant = (np.bincount(X.owners)[X.owners] == 2) & (place == 0)
    columns = np.flatnonzero(is_candidate & ~redundant)
    values = np.column_stack([X.values, covariates]) if covariates.size else X.values
    values = imputed(values, in_place=True)
    unpenalised = np.delete(values, np.flatnonzero(is_candidate), axis=1)
    outcomes = task.as_numbers(y)
    outcomes = Scaling.fit(outcomes).apply(outcomes)
    relatives = Relatives.of(groups, outcomes, unpenalised)
    values = take_columns(values, columns)
    spectrum = Spectrum.of(values, unpenalised, relatives, in_place=True)
    claims, agreed = confirmed_claims(spectrum, outcomes, seed)

    rows, features, n_sets = [], [], 0
    for claim in claims:
        n_sets += len(claim.columns) > 1
        number = n_sets if len(claim.columns) > 1 else None
        about = task.classes[claim.outcome] if task.n_classes > 2 else None
        members = zip(columns[claim.columns], claim.directions, claim.effects, strict=True)
        for column, direction, effects in members:
            features.append(int(X.owners[column]))
            name = X.names[features[-1]]
            level = X.levels[name][place[column]] if name in X.levels else None
            rows.append((name, direction, claim.certainty, *effects, number, about, level))
    table = pd.DataFrame(rows, columns=list(_TYPES), dtype=object).astype(_TYPES)
    needed = {"class": task.n_classes > 2, "level": X.categorical[candidates].any()}
    table = table.drop(columns=[name for name, is_needed in needed.items() if not is_needed])
    return Confirmed(table, agreed, list(dict.fromkeys(features)))
