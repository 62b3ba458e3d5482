"""Ridge and the lasso family, scored from Gram matrices."""
