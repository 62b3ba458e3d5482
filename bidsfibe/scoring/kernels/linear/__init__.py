"""Ridge and the lasso family, and which path runs when. A narrow subset has at most 128 columns.

Ridge (`ridge.RidgeScorer`):

- `fused`, on the subset's `axes`, for MAE, MSE and Brier's loss: whole sweeps of additions, and
  the loss and removals of a narrow subset, unless the table is large. It is about 5 times faster
  than the next path.
- `ridge`'s own Cholesky factor, on the `moments`, for any other metric, and on a large table for a
  narrow subset's loss and removals, and for adding a few candidates, as in racing.
- `kernels.penalty`, in closed form, for the loss and removals of a wide subset, for tuning the
  penalty, and for the final model.

Lasso and elastic net (`lasso.LassoScorer`), and least-angle regression (`lasso.LarsScorer`):

- `pivots`, exactly, on the `moments`, for every sweep, and for fitting or tuning a narrow subset.
- `lasso.Descents`, coordinate descent, for fitting or tuning a wide subset, as when FVS ranks
  models on all features. It is about 4 times faster than scikit-learn's.
- scikit-learn, for a least-angle path through more than 600 columns or through dependent ones, and
  for the final model.
"""
