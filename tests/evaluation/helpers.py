import numpy as np
import pandas as pd

import bidsfibe
from bidsfibe.data.assemble import assemble
from bidsfibe.data.data import AnalysisData, Role, Sites
from bidsfibe.data.encoding import aligned_column, as_frame, encode_labels, encode_table
from bidsfibe.settings import Question
from bidsfibe.study.sources import FrameColumns
from bidsfibe.tasks.target import encode_target


def unchecked_data(X, y, role=Role.IMAGING, groups=None, site=None):
    """Return AnalysisData of any size. `role` is one for all columns, or one for each."""
    table = encode_table(X)
    y, task = encode_target(aligned_column(y, X, "y"))
    sites = None if site is None else Sites("site", *encode_labels(site, "site")[::-1])
    roles = np.resize(role, len(table.names))
    return AnalysisData(as_frame(X).index, "y", task, y, table, roles, sites, groups)


def evaluate(*inputs, permutations=0, **options):
    """Evaluate without shuffles, unless a test is about them."""
    return bidsfibe.evaluate(*inputs, permutations=permutations, **options)


def applied(model, X, confounds, site):
    """Return what a model makes of new rows, with the marks that `predict` leaves out."""
    table = pd.concat([X, confounds.drop(columns=X.columns, errors="ignore")], axis=1)
    table, question = table.assign(site=site).reset_index(drop=True), model.question(Question())
    return model.apply(assemble(FrameColumns(table, question), None, question, like=model))
