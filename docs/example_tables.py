"""Write the guide's synthetic tables into the current folder. They hold no real people."""

import numpy as np
import pandas as pd

from bidsfibe.atlases.regions import DESIKAN

VOLUMES = {"LatVent": 12000, "thal": 7200, "caud": 3500, "put": 4700}
VOLUMES |= {"pal": 1800, "hippo": 3900, "amyg": 1600, "accumb": 500}
AGEING = {"L_superiorfrontal_thickavg": -1, "R_superiortemporal_thickavg": -1, "LLatVent": 1}
PATIENTS_GAP = 5  # years


def cohort(ids: pd.Index, sites: list[str], seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the measures, under ENIGMA's names, and the outcomes."""
    rng, n = np.random.default_rng(seed), len(ids)
    is_patient, site = rng.random(n) < 0.4, rng.choice(sites, n)
    age, education = rng.normal(65, 9, n).round(), rng.integers(8, 21, n)
    typical = {f"{side}_{region}_thickavg": 2.5 for side in "LR" for region in DESIKAN}
    typical |= {side + name: size for side in "LR" for name, size in VOLUMES.items()}
    z = pd.DataFrame(rng.normal(size=(n, len(typical))), ids, list(typical))
    for name, sign in AGEING.items():
        z[name] += sign * (age + PATIENTS_GAP * is_patient - 65) / 9
    z["Lhippo"] -= 1.2 * is_patient
    hippocampus, entorhinal = z["Lhippo"], z["L_entorhinal_thickavg"]

    noise = rng.normal(size=(2, n))
    months = rng.exponential(50 * np.exp(0.9 * entorhinal - (age - 65) / 20))
    last_visit = rng.uniform(24, 72, n)
    outcomes = {
        "age": age,
        "sex": rng.choice(["F", "M"], n),
        "education": education,
        "site": site,
        "diagnosis": np.where(is_patient, "patient", "control"),
        "qc": np.where(rng.random(n) < 0.05, "fail", "pass"),
        "calibration": np.where(~is_patient & (rng.random(n) < 0.4), "yes", "no"),
        "memory": 30 + 3 * hippocampus + 0.6 * education - 0.2 * age + 3 * noise[0],
        "vocabulary": 20 + 2 * education + 5 * noise[1],
        "months": np.minimum(months, last_visit),
        "converted": 1 * (months <= last_visit),
        "decline": 4 - 2 * entorhinal + rng.normal(0, 2, n),
    }
    scanners = pd.DataFrame(rng.normal(0, 0.6, (len(sites), len(typical))), sites)
    measures = (1 + 0.05 * (z + scanners.loc[site].to_numpy())) * pd.Series(typical)
    measures["ICV"] = rng.normal(1.5e6, 1e5, n)
    return measures.round(3), pd.DataFrame(outcomes, ids).round(1)


def write_tables() -> None:
    ids = pd.Index([f"sub-{number:03}" for number in range(1, 401)], name="participant_id")
    measures, outcomes = cohort(ids[:300], ["north", "south", "west"], seed=2)
    later = (outcomes["memory"] - outcomes.pop("decline")).round(1)
    measures.to_csv("features.csv")
    outcomes.to_csv("outcomes.csv")
    first = outcomes[["site", "memory"]]
    visits = pd.concat(
        {"baseline": first, "year2": first.assign(memory=later)}, names=["session_id"]
    )
    visits.swaplevel().sort_index().to_csv("visits.csv")

    measures, outcomes = cohort(ids[300:], ["east"], seed=1)
    measures.to_csv("new-features.csv")
    outcomes.drop(columns="decline").to_csv("new-outcomes.csv")


if __name__ == "__main__":
    write_tables()
