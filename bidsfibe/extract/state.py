"""Record the dataset, settings and files that a participant's tables were made from.

They tell whether saved tables are up to date, and which settings the next run inherits.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from bidsfibe.atlases.lookup import atlas_files, is_table
from bidsfibe.atlases.names import resolve_atlas_name
from bidsfibe.errors import BidsfibeError
from bidsfibe.extract.contract import Participant
from bidsfibe.extract.scans import Filters, read_filters
from bidsfibe.extract.tables import extracted_labels
from bidsfibe.files import read_json, sha256_of, write_json
from bidsfibe.settings import Settings
from bidsfibe.tables.cells import fold, whole

_FILE = ".extraction.json"

# A dataset is recognised by digests of participants.tsv, in blocks: a corrected cell changes one.
_BLOCKS, _BLOCK_ROWS = 3, 10
_MIN_DISTINCT = 5
_MAX_DIGESTS = 15
_DIGITS = 4  # with so many different values and so few digits, a digest reveals no value


@dataclass(frozen=True)
class DatasetIdentity:
    path: str
    name: str | None = None
    # From participants.tsv: digests of "COLUMN IDS", for ten ids, to that of their values.
    digests: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, bids_dir: Path) -> Self:
        if (bids_dir / "manifest.tsv").is_file() and (bids_dir / "bids").is_dir():
            bids_dir /= "bids"  # Nipoppy's root and its bids folder are one dataset
        try:
            name = str(read_json(bids_dir / "dataset_description.json")["Name"])
        except (OSError, ValueError, LookupError, TypeError):
            name = None
        return cls(str(bids_dir.resolve()), name, _digests(bids_dir / "participants.tsv"))

    def is_same(self, now: Self) -> bool:
        """Compare by participants' values, else by name, else by columns and place."""
        if shared := self.digests.keys() & now.digests.keys():
            return any(self.digests[key] == now.digests[key] for key in shared)
        if self.name and now.name:
            return self.name == now.name
        if self.digests and now.digests and self._columns.isdisjoint(now._columns):
            return False
        if self.path == now.path or not Path(self.path).exists():  # moved, or mounted elsewhere
            return True
        tables = [Path(one.path) / "participants.tsv" for one in (self, now)]
        return all(map(Path.is_file, tables)) and tables[0].read_bytes() == tables[1].read_bytes()

    @property
    def _columns(self) -> set[str]:
        return {key.split()[0] for key in self.digests}


def _source_of(output_dir: Path, now: DatasetIdentity) -> DatasetIdentity | None:
    """Return the dataset that an output folder's description names, if it has one."""
    try:
        url = read_json(output_dir / "dataset_description.json")["SourceDatasets"][0]["URL"]
        folder = Path(unquote(url.removeprefix("file://"))).resolve()
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
    return now if str(folder) == now.path else DatasetIdentity.of(folder)


def _digests(path: Path) -> dict[str, str]:
    from bidsfibe.tables.read import read_sheets

    try:
        sheet = read_sheets(path)[0]
    except BidsfibeError:
        return {}
    ids = sheet.text((sheet.find("participant_id") or [0])[0])
    first = sorted(range(len(ids)), key=ids.__getitem__)[: _BLOCKS * _BLOCK_ROWS]
    sheet = replace(sheet, lines=[sheet.lines[row] for row in first])
    ids, digests = [ids[row] for row in first], {}
    for name, cells in zip(sheet.names, sheet.texts(range(len(sheet.names))), strict=True):
        for start in range(0, len(ids), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            values = [whole(fold(cell)) for cell in cells[block]]
            if cells != ids and len(set(values)) >= _MIN_DISTINCT:
                key = f"{_digest(fold(name))[:8]} {_digest(ids[block])[:8]}"
                digests[key] = _digest(values)[:_DIGITS]
    return dict(list(digests.items())[:_MAX_DIGESTS])


def _digest(*content: object) -> str:
    return hashlib.sha256(ascii(content).encode()).hexdigest()


@dataclass(frozen=True)
class AtlasRequest:
    """One atlas that was asked for. Without `values`, it is the readers' default."""

    values: tuple[str, ...]  # as given to --atlas: a name, an image, or an image and its table
    space: str | None
    digest: str  # of the name and the files, so that it is the same wherever they are mounted
    available: bool = field(default=True, compare=False)


@dataclass(frozen=True)
class ExtractionRecipe:
    """The settings that decide a participant's table."""

    derivatives: tuple[str, ...]
    filters: Filters
    atlases: tuple[AtlasRequest, ...]


@dataclass(frozen=True)
class ExtractionState:
    recipe: ExtractionRecipe
    inputs: str | None  # None until every file is written
    sessions: tuple[str, ...]  # that were asked for; none stands for all
    tables: tuple[str, ...]  # below the participant's folder
    dataset: DatasetIdentity | None = None  # 0.2.0 recorded none

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        try:
            saved = read_json(folder / _FILE)
            recipe = saved["recipe"]
            atlases = tuple(
                AtlasRequest(tuple(one["values"]), one["space"], one["digest"])
                for one in recipe["atlases"]
            )
            recipe = ExtractionRecipe(tuple(recipe["derivatives"]), recipe["filters"], atlases)
            dataset = DatasetIdentity(**saved["dataset"]) if saved.get("dataset") else None
            sessions, tables = tuple(saved["sessions"]), tuple(saved["tables"])
            return cls(recipe, saved["inputs"], sessions, tables, dataset)
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def save(self, folder: Path) -> None:
        write_json(folder / _FILE, {"format_version": 1} | asdict(self))

    def matches(self, recipe: ExtractionRecipe, inputs: str) -> bool:
        """Test whether extracting again would give the same values."""
        return self.inputs == inputs and _atlas_keys(self.recipe) == _atlas_keys(recipe)

    def covers(self, sessions: tuple[str, ...], folder: Path) -> bool:
        """Test whether these sessions were asked for, and their tables are still there."""
        asked = not self.sessions or (bool(sessions) and set(sessions) <= set(self.sessions))
        return asked and all((folder / table).is_file() for table in self.tables)

    def extended(self, earlier: "ExtractionState") -> Self:
        """Add the sessions that an earlier job extracted in the same way."""
        both = {*self.sessions, *earlier.sessions} if self.sessions and earlier.sessions else ()
        tables = {*self.tables, *earlier.tables} if self.sessions else self.tables
        return replace(self, sessions=tuple(sorted(both)), tables=tuple(sorted(tables)))


def load_states(
    labels: Iterable[str], dataset: DatasetIdentity, output_dir: Path
) -> tuple[dict[str, ExtractionState], dict[str, DatasetIdentity]]:
    """Return the states of this dataset's participants, and the datasets of the others."""
    described = _source_of(output_dir, dataset)
    own, foreign = {}, {}
    for label in labels:
        state = ExtractionState.load(output_dir / f"sub-{label}")
        source = (state and state.dataset) or described
        # Deleting the description is how a user says that the tables are this dataset's.
        if described and source and not source.is_same(dataset):
            foreign[label] = source
        elif state:
            own[label] = state
    return own, foreign


def _atlas_keys(recipe: ExtractionRecipe) -> set[tuple[str, str | None]]:
    return {(atlas.digest, atlas.space) for atlas in recipe.atlases}


def fingerprint(participant: Participant, *context: object) -> str:
    """Digest the name, size and time of every file, which takes no reading of any."""
    lines = [repr((*context, software_digest()))]
    for derivative in participant.derivatives:
        lines.append(f"{derivative.version}")
        for file in derivative.files:
            status = file.path.stat()
            lines.append(f"{file.relative} {status.st_size} {status.st_mtime_ns}")
    return hashlib.sha256("\n".join(lines).encode(errors="replace")).hexdigest()


@cache
def software_digest() -> str:
    """Digest the code that decides the values, which may change within a version number."""
    package = Path(__file__).parents[1]
    patterns = (
        "extract/**/*.py",
        "atlases/*.py",
        "atlases/region_names/*",
        "bids_names.py",
        "files.py",
    )
    sources = sorted(path for pattern in patterns for path in package.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def checksum(path: Path) -> str:
    return _checksum(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=256)  # an atlas is an input of every participant
def _checksum(path: Path, modified: int) -> str:
    return sha256_of(path)


class Recipes:
    """Atlases add up from run to run. With `inherit`, other options not given are as before."""

    def __init__(self, settings: Settings, inherit: bool) -> None:
        self._settings = settings
        self._inherit = inherit
        self._known: dict[AtlasRequest, AtlasRequest] = {}

    @cached_property
    def given(self) -> ExtractionRecipe:
        settings = self._settings
        atlases = [self._request(values, settings.atlas_space) for values in _split(settings.atlas)]
        return ExtractionRecipe(
            tuple(str(path.absolute()) for path in settings.derivatives),
            read_filters(settings.bids_filter_file),
            tuple(atlases or [AtlasRequest((), settings.atlas_space, "")]),
        )

    def after(self, earlier: ExtractionRecipe | None) -> ExtractionRecipe:
        if earlier is None:
            return self.given
        recipe = self.given
        if self._inherit and not self._settings.derivatives:
            recipe = replace(recipe, derivatives=earlier.derivatives)
        if self._inherit and not self._settings.bids_filter_file:
            recipe = replace(recipe, filters=earlier.filters)
        atlases = list(recipe.atlases if self._settings.atlas else ())
        for atlas in map(self._refreshed, earlier.atlases):
            same = [
                a for a in atlases if a.digest == atlas.digest or a.values[:1] == atlas.values[:1]
            ]
            if not same:
                atlases.append(atlas)
            elif same[0].space is None:  # named again, without saying its space again
                atlases[atlases.index(same[0])] = replace(same[0], space=atlas.space)
        return replace(recipe, atlases=tuple(atlases))

    def _refreshed(self, atlas: AtlasRequest) -> AtlasRequest:
        """Notice that an atlas of an earlier run has changed, or is out of this run's reach."""
        if atlas not in self._known:
            try:
                now = self._request(atlas.values, atlas.space) if atlas.values else atlas
            except (BidsfibeError, OSError):
                now = replace(atlas, available=False)
            self._known[atlas] = now
        return self._known[atlas]

    def _request(self, values: tuple[str, ...], space: str | None) -> AtlasRequest:
        if known := resolve_atlas_name(values[0]):
            return AtlasRequest((known,), space, known)
        digest = hashlib.sha256(Path(values[0]).name.encode())
        for path in atlas_files(values[0], replace(self._settings, atlas=values)):
            digest.update(path.read_bytes())
        values = tuple(str(Path(v).absolute()) if Path(v).is_file() else v for v in values)
        return AtlasRequest(values, space, digest.hexdigest())


def _split(atlas: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Group the values of --atlas, where a table follows its image."""
    groups: list[tuple[str, ...]] = []
    for value in atlas:
        if groups and is_table(value):
            groups[-1] += (value,)
        else:
            groups.append((value,))
    return groups


def passes_of(recipe: ExtractionRecipe, settings: Settings) -> Iterator[Settings]:
    """Give the settings of each pass of the readers: one, unless atlases differ in their space."""
    passes: dict[tuple[bool, str | None], tuple[str, ...]] = {}
    for atlas in recipe.atlases:
        if atlas.available:
            key = (bool(atlas.values), atlas.space)
            passes[key] = passes.get(key, ()) + atlas.values
    derivatives = tuple(map(Path, recipe.derivatives))
    for (_, space), values in (passes or {(False, None): ()}).items():
        yield replace(settings, atlas=values, atlas_space=space, derivatives=derivatives)


def earlier_passes(settings: Settings) -> Iterator[Settings]:
    """Return the settings that the saved tables were extracted with, as for finding an atlas."""
    folder = settings.output_dir
    states = (ExtractionState.load(folder / f"sub-{label}") for label in extracted_labels(folder))
    if state := next(filter(None, states), None):
        yield from passes_of(Recipes(settings, inherit=True).after(state.recipe), settings)
