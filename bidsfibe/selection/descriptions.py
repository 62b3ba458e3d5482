"""What a paper's methods section says about a selector, and about confirmed features."""

from bidsfibe.selection.posterior.claims import FALSE_SHARE, MAX_DOUBT

MODEL_REFERENCE = (
    "Zhou X, Carbonetto P, Stephens M (2013). Polygenic modeling with Bayesian sparse linear mixed "
    "models. PLoS Genetics 9:e1003264. doi:10.1371/journal.pgen.1003264"
)
REFERENCES = (
    MODEL_REFERENCE,
    "Newton MA, Noueiry A, Sarkar D, Ahlquist P (2004). Detecting differential gene expression "
    "with a semiparametric hierarchical mixture method. Biostatistics 5:155–176. "
    "doi:10.1093/biostatistics/5.2.155",
)
METHODS_TEXT = (
    "Features were confirmed with a Bayesian linear model in which every standardised imaging "
    "feature has a weak normal effect and a few also have a strong one (after Zhou et al. 2013), "
    "sampled by four Gibbs chains. A feature's certainty is a conservative posterior probability "
    "that it has an effect in the stated direction, given all other features. Single features, and "
    "then sets of up to three correlated ones, were confirmed in order of certainty while that was "
    f"at least {1 - MAX_DOUBT:.0%} and the expected share of false claims stayed within "
    f"{FALSE_SHARE:.0%} (Newton et al. 2004)."
)
