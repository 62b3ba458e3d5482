"""A model's folder, as docs/outputs.md lays it out. Loading runs no code from it."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar
from zipfile import BadZipFile

import msgspec
import numpy as np

from bidsfibe import __version__, files
from bidsfibe.data.change import ChangeDesign
from bidsfibe.errors import DataError, MissingInputError
from bidsfibe.evaluation.pipeline import Predictor
from bidsfibe.evaluation.preprocessing.sites import SiteReference
from bidsfibe.evaluation.preprocessing.steps import Preprocessing, SiteEffects
from bidsfibe.features import NOT_APPLICABLE, Feature
from bidsfibe.saved_model.explanations import CalibrationBin, TrainingGroup
from bidsfibe.saved_model.norms import Covariates, Norms
from bidsfibe.saved_model.privacy import check_trees, holds_rows
from bidsfibe.saved_model.recognition import Fingerprints, Sketch
from bidsfibe.saved_model.training_cohort import InputRange, TrainingCohort
from bidsfibe.saved_model.trees import rebuild_trees, with_old_trees_unwrapped, with_plain_trees
from bidsfibe.scoring.kernels.final_model import FinalModel
from bidsfibe.selection.curved import Bend, CurvedModel, Splines, Taming, Waves
from bidsfibe.selection.scaling import Scaling
from bidsfibe.tasks.base import Estimate, GapTrend

FORMAT_VERSION = 3
_CARD, _PIPELINE = "model.json", "pipeline.skops"
# What the catalogue's models hold beyond the types that skops trusts by itself.
_TRUSTED = (
    "sklearn.gaussian_process.kernels.RBF",
    "sklearn.utils._bunch.Bunch",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRegressor",
)

T = TypeVar("T")


def write_model(folder: Path, fields: dict[str, Any]) -> None:
    """Write the fields of a `TrainedModel`: the arrays with skops, and the rest as JSON."""
    import skops.io

    card = dict(fields)
    predictor, reference, training = map(card.pop, ("predictor", "reference", "training"))
    norms = card.pop("norms")
    parts = {
        "preprocessing": asdict(predictor.preprocessing),
        "model": vars(predictor.model) | {"estimator": _plain(predictor.model.estimator)},
        "reference": reference and asdict(reference),
        "norms": norms and asdict(norms),
        "fingerprints": training.fingerprints and asdict(training.fingerprints),
        "sketch": training.sketch and asdict(training.sketch),
    }
    with files.atomic(folder / _PIPELINE) as scratch:
        skops.io.dump(parts, scratch)
    card["training"] = {key: vars(training)[key] for key in ("ranges", "outcome", "units")}
    card = msgspec.to_builtins(card, enc_hook=files.builtin)
    files.write_json(
        folder / _CARD, {"format_version": FORMAT_VERSION, "version": __version__, **card}
    )


def _plain(estimator: Any) -> Any:
    return asdict(estimator) if isinstance(estimator, CurvedModel) else with_plain_trees(estimator)


def _curved_model(saved: dict[str, Any], n_columns: int) -> CurvedModel:
    kinds = {"taming": Taming, "kept_curves": Splines, "smooth": Waves, "bend": Bend}
    saved["bend"]["splines"] = Splines(**saved["bend"]["splines"])
    model = CurvedModel(**saved | {name: kind(**saved[name]) for name, kind in kinds.items()})
    model.predict(np.zeros((1, n_columns)))  # Raises if the arrays do not fit together.
    return model


def read_model(folder: Path, build: Callable[..., T]) -> T:
    for name in (_CARD, _PIPELINE):
        if not (folder / name).is_file():
            raise MissingInputError(
                f"{folder} has no {name}. Give a folder such as group/NAME/TARGET/METHOD/model."
            )
    try:
        card = files.read_json(folder / _CARD)
        format_version, version = card.pop("format_version"), card.pop("version")
        if format_version > FORMAT_VERSION:
            raise DataError(f"{folder} was saved by a later bidsfibe ({version}).")
        card["features"] = [Feature(**feature) for feature in card["features"]]
        parts = _read_pipeline(folder / _PIPELINE, format_version)
        predictor = _predictor(parts)
        card |= _from_version_1(card, predictor) if format_version == 1 else _training(card, parts)
        return build(predictor=predictor, **card)
    except DataError:
        raise
    except (
        BadZipFile,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        raise DataError(f"The model in {folder} is damaged ({error}). Copy it again.") from None


def _read_pipeline(path: Path, format_version: int) -> dict[str, Any]:
    import skops.io

    content = with_old_trees_unwrapped(path) if format_version < 3 else path.read_bytes()
    found = skops.io.get_untrusted_types(data=content)
    if foreign := sorted(set(found) - set(_TRUSTED)):
        raise DataError(f"{path} holds types that could run code, {foreign}, and was not loaded.")
    return dict(skops.io.loads(content, trusted=found))


def _predictor(parts: dict[str, Any]) -> Predictor:
    steps = parts["preprocessing"]
    preprocessing = Preprocessing(
        confound_scaling=Scaling(**steps["confound_scaling"]),
        sites=SiteEffects(**sites)
        if (sites := steps.get("sites") or steps.get("combat"))
        else None,
        confound_slopes=steps["confound_slopes"],
        scaling=Scaling(**steps["scaling"]),
    )
    if isinstance(saved := parts["model"]["estimator"], dict):
        parts["model"]["estimator"] = _curved_model(saved, len(preprocessing.scaling.mean))
    model = FinalModel(**parts["model"])
    rebuild_trees(model.estimator)
    check_trees(model.estimator, len(preprocessing.scaling.mean))
    return Predictor(preprocessing, model)


def _training(card: dict[str, Any], parts: dict[str, Any]) -> dict[str, Any]:
    saved, prints, reference = card["training"], parts["fingerprints"], parts["reference"]
    training = TrainingCohort(
        ranges=msgspec.convert(saved["ranges"], dict[str, InputRange]),
        outcome=saved["outcome"] and msgspec.convert(saved["outcome"], InputRange),
        units=saved["units"],
        fingerprints=prints and Fingerprints(**prints),
        sketch=Sketch(**sketch) if (sketch := parts.get("sketch")) else None,
    )
    if reference:
        reference = SiteReference(**reference | {"scaling": Scaling(**reference["scaling"])})
    if norms := parts.get("norms"):
        norms = Norms(**norms | {"covariates": Covariates(**norms["covariates"])})
    return {
        "training": training,
        "norms": norms,
        "reference": reference,
        "change": msgspec.convert(card.get("change"), ChangeDesign | None),
        "gap_trend": msgspec.convert(card.get("gap_trend"), GapTrend | None),
        "groups": msgspec.convert(card.get("groups", []), list[TrainingGroup]),
        "calibration": msgspec.convert(card.get("calibration", []), list[CalibrationBin]),
        "scores": msgspec.convert(card.get("scores", {}), dict[str, Estimate]),
    }


def _from_version_1(card: dict[str, Any], predictor: Predictor) -> dict[str, Any]:
    """Estimate the inputs' ranges from their stored means and spreads, and correct the flag."""
    steps, features = predictor.preprocessing, card["features"]
    # The features' spreads were taken after confounds and sites had been removed.
    variance = steps.scaling.spread**2 + np.abs(steps.confound_slopes).sum(axis=0) ** 2
    if steps.sites:
        variance += (steps.sites.shift**2).max(axis=0)
    names = [*(feature.name for feature in features), *card["confounds"]]
    owners = [name for name in names for _ in card["levels"].get(name) or [None]]
    means = np.append(steps.scaling.mean, steps.confound_scaling.mean)
    spreads = np.append(np.sqrt(variance), steps.confound_scaling.spread)
    ranges = {
        name: InputRange.normal(mean, spread)
        for name, mean, spread in zip(owners, means.tolist(), spreads.tolist(), strict=True)
        if name not in card["levels"]
    }
    units = {one.name: one.unit for one in features if one.unit != NOT_APPLICABLE}
    return {
        "task_name": "classification" if card["classes"] else "regression",
        "training": TrainingCohort(ranges, units=units),
        "holds_training_rows": holds_rows(predictor.model.estimator),
    }
