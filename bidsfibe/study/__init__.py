"""Users' tables; features, outcomes and covariates joined by participant."""
