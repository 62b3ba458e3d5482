"""The participant level: from whatever derivatives there are to one table a scan."""

import logging
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from jinja2 import Environment, PackageLoader, Template

from bidsfibe import __version__
from bidsfibe.errors import DataError, InvalidDatasetError, NoMatchError, OutputError, did_you_mean
from bidsfibe.extract.discovery import Location, describe_producer, find_participants
from bidsfibe.extract.job import ParticipantResult, aside_folder, extract_participant, retire_tables
from bidsfibe.extract.scans import is_readable
from bidsfibe.extract.state import (
    DatasetIdentity,
    ExtractionRecipe,
    ExtractionState,
    Recipes,
    load_states,
)
from bidsfibe.extract.tables import existing_tables, extracted_labels
from bidsfibe.files import read_json, write_json, write_text
from bidsfibe.parallel.runner import Runner
from bidsfibe.phrases import shortened
from bidsfibe.settings import Settings

logger = logging.getLogger(__name__)

BIDS_VERSION = "1.10.0"
_NOT_IN_BIDS = ("*.html", "*_features.tsv", "*_features.json", "figures", "replaced-*", "group")

_Work = dict[str, tuple[list[Location], ExtractionRecipe]]


def run_participant(settings: Settings, runner: Runner) -> list[str]:
    """Extract the requested participants. Return the labels of those who failed."""
    if settings.features_table and not has_derivatives(settings):
        logger.info("Nothing to extract: the group level reads --features-table itself.")
        return []
    faults: list[DataError] = []
    found = find_participants(settings, faults)
    if not faults:
        _require_labels(settings, found)
    recipes = Recipes(settings, inherit=False)
    dataset = DatasetIdentity.of(settings.bids_dir)
    own, _ = load_states(found, dataset, settings.output_dir)
    work = {
        label: (locations, recipes.after(own[label].recipe if label in own else None))
        for label, locations in found.items()
    }
    results = _extract(work, dataset, settings, runner)
    if faults:
        raise faults[0]
    if all(result.status == "nothing" for result in results.values()):
        raise _nothing_found(settings)
    return [label for label, result in results.items() if result.status == "failed"]


def ensure_extracted(settings: Settings, runner: Runner) -> list[str]:
    """Make the saved tables those of this dataset as it is now. Return who failed."""
    output_dir = settings.output_dir
    if (
        settings.features_table
        and not extracted_labels(output_dir)
        and not has_derivatives(settings)
    ):
        write_dataset_description(settings)
        return []
    dataset = DatasetIdentity.of(settings.bids_dir)
    labels = settings.participant_label or extracted_labels(output_dir)
    own, foreign = load_states(labels, dataset, output_dir)
    faults: list[DataError] = []
    work = _inherited_work(settings, own, faults)
    unverified = [
        label
        for label in foreign
        if existing_tables(output_dir, label) and not (label in work and _has_files(work[label][0]))
    ]
    if unverified:
        raise _other_dataset(unverified, foreign[unverified[0]], settings)
    for label, state in own.items():
        if state.dataset != dataset:
            replace(state, dataset=dataset).save(output_dir / f"sub-{label}")
    results = _extract(work, dataset, settings, runner)
    if faults:
        raise faults[0]
    read = {label for label, result in results.items() if result.status != "nothing"}
    saved = [label for label in labels if label not in read and existing_tables(output_dir, label)]
    # A participant may have files, but none in the requested sessions.
    absent = [label for label in saved if label not in work or not _has_files(work[label][0])]
    kept = sorted(set(saved) - set(_leave_out_removed(absent, own, settings)))
    if kept:
        logger.info("No derivatives found of %s. Using the saved tables.", _listed(kept))
    failed = [label for label, result in results.items() if result.status == "failed"]
    if not settings.features_table and not any(
        existing_tables(output_dir, label) for label in (*kept, *read)
    ):
        if failed:
            raise DataError(f"Nobody could be extracted. {results[failed[0]].error}")
        raise _nothing_found(settings)
    return failed


def has_derivatives(settings: Settings) -> bool:
    faults: list[DataError] = []
    return any(map(_has_files, find_participants(settings, faults).values())) or bool(faults)


def _has_files(locations: list[Location]) -> bool:
    return any(is_readable(location.derivative) for location in locations)


def write_dataset_description(settings: Settings) -> None:
    """Mark the output folder as a BIDS derivative. Every job of an array writes the same."""
    path = settings.output_dir / "dataset_description.json"
    if path.exists() and describe_producer(settings.output_dir)[0] != "bidsfibe":
        raise OutputError(f"{settings.output_dir} holds another dataset. Choose a new OUTPUT_DIR.")
    description = {
        "Name": "bidsfibe features and results",
        "BIDSVersion": BIDS_VERSION,
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "bidsfibe", "Version": __version__}],
        "SourceDatasets": [{"URL": settings.bids_dir.absolute().as_uri()}],
    }
    write_json(path, description)
    write_text(settings.output_dir / ".bidsignore", "\n".join(_NOT_IN_BIDS) + "\n")


def _other_dataset(labels: list[str], source: DatasetIdentity, settings: Settings) -> OutputError:
    return OutputError(
        f"{settings.output_dir} holds tables of {_listed(labels)} from another dataset, "
        f"{source.name or source.path}: its participants.tsv, name or folder is not that of "
        f"{settings.bids_dir}. Choose a new OUTPUT_DIR. If it is the same study, delete "
        f"{settings.output_dir / 'dataset_description.json'} and run again."
    )


def _leave_out_removed(
    labels: list[str], states: dict[str, ExtractionState], settings: Settings
) -> list[str]:
    """Move aside the tables of those whom the derivatives no longer have, and return them."""

    @cache
    def is_there(derivatives: tuple[str, ...]) -> bool:
        folders = settings.derivatives or tuple(map(Path, derivatives))
        everyone = replace(settings, derivatives=folders, participant_label=())
        return all(folder.is_dir() for folder in folders) and has_derivatives(everyone)

    removed = [
        label
        for label in labels
        if is_there(states[label].recipe.derivatives if label in states else ())
    ]
    for label in removed:
        aside = aside_folder(settings.output_dir / f"sub-{label}")
        retire_tables(settings.output_dir, label, aside, sessions=())
        write_participant_page(settings.output_dir, label, "Its derivatives were removed.")
    if removed:
        logger.warning(
            "Left out %s, whose files are no longer in the derivatives. Their tables were moved "
            "aside, as to %s",
            *(_listed(removed), aside),
        )
    return removed


def _inherited_work(
    settings: Settings, states: dict[str, ExtractionState], faults: list[DataError]
) -> _Work:
    @cache
    def found_in(derivatives: tuple[str, ...]) -> dict[str, list[Location]]:
        folders = tuple(map(Path, derivatives))
        if not settings.derivatives and not all(folder.is_dir() for folder in folders):
            return {}  # the participant level had them mounted, and this run has not
        return find_participants(replace(settings, derivatives=folders), faults)

    recipes = Recipes(settings, inherit=True)
    earlier = {label: state.recipe for label, state in states.items()}
    counts = Counter(map(repr, earlier.values()))
    usual = recipes.after(max(earlier.values(), key=lambda one: counts[repr(one)], default=None))
    chosen = dict.fromkeys(found_in(usual.derivatives), usual)
    chosen |= {label: recipes.after(recipe) for label, recipe in earlier.items()}
    return {
        label: (found_in(recipe.derivatives)[label], recipe)
        for label, recipe in sorted(chosen.items())
        if label in found_in(recipe.derivatives)
    }


def _extract(
    work: _Work, dataset: DatasetIdentity, settings: Settings, runner: Runner
) -> dict[str, ParticipantResult]:
    write_dataset_description(settings)
    jobs = [
        partial(extract_participant, label, *work[label], dataset, settings, write_participant_page)
        for label in work
    ]
    finished = runner.run("Extracting features", jobs, resumable=False) if jobs else []
    results = dict(zip(work, finished, strict=True))
    _log(results)
    return results


def _log(results: dict[str, ParticipantResult]) -> None:
    """Say each thing once, for all the participants that it holds for."""
    by_status, by_note, by_error = defaultdict(list), defaultdict(list), defaultdict(list)
    for label, result in results.items():
        by_status[result.status].append(label)
        for note in result.notes:
            by_note[note.replace(f"sub-{label}", "sub-*")].append(label)
        if result.error:
            by_error[result.error.replace(f"sub-{label}", "sub-*")].append(label)
    for first, *others in by_error.values():
        likewise = f" Likewise {_listed(others)}." if others else ""
        logger.error("sub-%s failed: %s%s", first, results[first].error, likewise)
    for note, labels in by_note.items():
        logger.warning("%s: %s", _listed(labels), note)
    if moved := {label: one.moved_to for label, one in results.items() if one.moved_to}:
        logger.warning(
            "The inputs or settings of %s changed. Each one's earlier tables were moved aside, "
            "as to %s",
            _listed(list(moved)),
            next(iter(moved.values())),
        )
    done = [len(by_status[status]) for status in ("extracted", "unchanged", "failed")]
    if any(done):
        logger.info("Participants: %d extracted, %d already up to date, %d failed.", *done)
        if by_status["nothing"]:
            logger.warning("Found nothing to extract for %s.", _listed(by_status["nothing"]))


def _listed(labels: list[str]) -> str:
    return shortened([f"sub-{label}" for label in labels])


def _require_labels(settings: Settings, found: dict[str, list[Location]]) -> None:
    if missing := [label for label in settings.participant_label if label not in found]:
        known = find_participants(replace(settings, participant_label=()))
        if known:
            hint = did_you_mean(missing[0], known)
            raise NoMatchError(f"{_searched(settings)} has no {_listed(missing)}.{hint}")


def _nothing_found(settings: Settings) -> InvalidDatasetError | NoMatchError:
    if has_derivatives(replace(settings, participant_label=())):
        return NoMatchError(
            f"Nothing in {_searched(settings)} gives features with these options. Check "
            "--participant-label, --session-label, --bids-filter-file and --atlas."
        )
    return InvalidDatasetError(
        f"Found no derivatives that bidsfibe reads in {_searched(settings)}. Name the output of "
        "FreeSurfer, FastSurfer, CAT12, fMRIPrep, QSIRecon, pyAFQ or another supported pipeline "
        "with --derivatives, or give the group level a --features-table."
    )


def _searched(settings: Settings) -> str:
    return ", ".join(map(str, settings.derivatives or (settings.bids_dir,)))


def write_participant_page(output_dir: Path, label: str, error: str | None = None) -> None:
    """Write sub-X.html from the saved sidecars, which other sessions' jobs may have written."""
    scans = []
    for session, table in existing_tables(output_dir, label).items():
        try:
            sidecar = read_json(table.with_suffix(".json"))
        except (OSError, ValueError):
            continue
        scans.append(sidecar | {"session": session, "table": table.relative_to(output_dir)})
    page = _template().render(label=label, scans=scans, error=error, version=__version__)
    write_text(output_dir / f"sub-{label}.html", page)


@cache
def _template() -> Template:
    loader = PackageLoader("bidsfibe.report")
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.get_template("participant.html")
