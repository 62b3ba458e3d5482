"""Choose the label images for a scan, bring them onto its grid, and name their regions."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bidsfibe.atlases import lookup
from bidsfibe.atlases.images import Grid, read_grid
from bidsfibe.atlases.names import resolve_atlas_name
from bidsfibe.atlases.volumes import (
    VolumeAtlas,
    bundled_atlas,
    default_atlases,
    load_atlases,
    open_atlas,
)
from bidsfibe.bids_names import entities_of
from bidsfibe.errors import DataError, MissingInputError
from bidsfibe.extract.contract import Derivative, File
from bidsfibe.extract.voxels.parcels import Parcels, place
from bidsfibe.extract.voxels.scans import (
    ACPC,
    FSNATIVE,
    NATIVE,
    NIFTI,
    OWN_SPACES,
    T1W,
    T2W,
    ScanMaps,
    is_qsi,
)
from bidsfibe.extract.voxels.segmentations import (
    DEEP_GREY_VALUES,
    SEGMENTATIONS,
    Label,
    Regions,
    Segmentation,
    freesurfer_regions,
)
from bidsfibe.extract.voxels.transforms import Route, load_transform
from bidsfibe.features import NOT_APPLICABLE
from bidsfibe.settings import Settings

_DEFAULT_SEGMENTATIONS = {"desikan", "wmparc", "aseg"}
# These resampled their copies of FreeSurfer's labels trilinearly, which invents labels at borders.
_BLURRED_LABELS = re.compile(r"fmriprep 20\.(1\.|2\.[0-4](?!\d))|smriprep 0\.(6\.|7\.[01](?!\d))")

_MAX_WRONG_SIDES = 0.25
_MIN_AGREEMENT = 0.7  # Dice overlap of the deep grey matter in two segmentations of one brain


class Labelling(NamedTuple):
    source: VolumeAtlas | Segmentation
    atlases: tuple[str, ...]  # those to take from it
    route: Route | None = None

    @property
    def files(self) -> list[Path]:
        files = [self.route.path] if self.route else []
        if isinstance(self.source, Segmentation):
            return [self.source.path, *files]
        return (
            files if self.source.is_bundled else [self.source.path, self.source.table_path, *files]
        )


def choose_labels(scan: ScanMaps, settings: Settings) -> list[Labelling]:
    """Return the labels that reach a scan: its own segmentations first, then template atlases."""
    wanted = _DEFAULT_SEGMENTATIONS | {resolve_atlas_name(text) for text in settings.atlas}
    labellings = [
        labelling._replace(atlases=names)
        for labelling in (*_pipeline_segmentations(scan), *_freesurfer_segmentations(scan))
        if (names := tuple(name for name in labelling.atlases if name in wanted))
    ]
    labellings += _pipeline_atlases(scan, settings)
    atlases = load_atlases(settings) or default_atlases(settings)
    direct = [atlas for atlas in atlases if _is_in_space(atlas, scan, settings)]
    labellings += [Labelling(atlas, (atlas.name,)) for atlas in direct]
    for atlas in atlases:
        if route := _template_route(atlas, scan):
            labellings.append(Labelling(atlas, (atlas.name,), route))
        elif atlas not in direct and not atlas.is_bundled:
            scan.refusals[atlas.name] = _refusal(atlas, scan)
    return labellings


def _pipeline_segmentations(scan: ScanMaps) -> Iterator[Labelling]:
    for name, atlases in SEGMENTATIONS.items():
        for derivative, file in scan.related(rf"(_desc-{name}_dseg|(^|/){name}(\.bbr)?){NIFTI}"):
            if not scan.shares_space(derivative, file):
                continue
            if _BLURRED_LABELS.match(f"{derivative.producer} {derivative.version}"):
                scan.notes.append(
                    f"{file.name} was not used: {derivative.producer} {derivative.version} "
                    "interpolated its labels."
                )
            else:
                yield Labelling(Segmentation(file.path, file.path.lstat().st_mtime_ns), atlases)


def _freesurfer_segmentations(scan: ScanMaps) -> Iterator[Labelling]:
    if scan.space not in OWN_SPACES:
        return
    route = _freesurfer_route(scan)
    for name, atlases in SEGMENTATIONS.items():
        file = _freesurfer_volume(scan, name, any_session=route is not None)
        if file is None:
            continue
        on_grid = scan.space == NATIVE and read_grid(file.path).coincides(scan.grid)
        if not (route or on_grid or scan.space in (_freesurfer_space(scan), FSNATIVE)):
            scan.notes.append(
                f"{file.relative} was not used: it is in FreeSurfer's T1w space, {scan.file.name} "
                f"is in {scan.space_in_words}, and no transform between the two was found."
            )
            return
        yield Labelling(Segmentation(file.path, file.path.lstat().st_mtime_ns), atlases, route)


def _freesurfer_space(scan: ScanMaps) -> str:
    """Return the space of the image that the surfaces were made from."""
    return T2W if any(scan.related("_from-fsnative_to-T2w_")) else T1W


def _freesurfer_route(scan: ScanMaps) -> Route | None:
    if scan.space == ACPC:
        return _affine_route(scan, "(anat|T1wNative)", "(ACPC|T1wACPC)")
    return _affine_route(scan, FSNATIVE, scan.space) if scan.space in (T1W, T2W) else None


def _freesurfer_volume(scan: ScanMaps, name: str, any_session: bool) -> File | None:
    """Find a cross-sectional volume. Longitudinal ones lie in the space of their template."""
    found = [
        file
        for derivative in scan.participant.derivatives
        for file in derivative.named(rf"(^|/)mri/{name}\.mgz$")
        if not _is_longitudinal(derivative, file)
    ]
    found.sort(key=lambda file: scan.file.root not in file.root.parents)
    same = [file for file in found if file.session == scan.file.session]
    shared = [file for file in found if file.session is None and any_session]
    return next(iter(same or shared), None)


def _is_longitudinal(derivative: Derivative, file: File) -> bool:
    return (
        ".long." in file.relative
        or (file.path.parents[1] / "base-tps").exists()
        or bool(derivative.named(r"base-tps\.fastsurfer$"))
    )


def _pipeline_atlases(scan: ScanMaps, settings: Settings) -> Iterator[Labelling]:
    """Return atlases that a pipeline, such as QSIRecon, has already brought to the participant."""
    named = {lookup.spelling(text) for text in settings.atlas}
    for derivative, file in scan.related(rf"_(seg|atlas|desc)-[^/]*_dseg{NIFTI}"):
        name = lookup.atlas_name(file.path)
        if re.search(r"_desc-(aseg|aparcaseg|wmparc)_", file.name):
            continue
        if (not named or lookup.spelling(name) in named) and scan.shares_space(derivative, file):
            try:
                table = lookup.table_beside(file.path)
            except MissingInputError:
                continue  # tissue classes and masks come without names
            files = lookup.AtlasFiles(name, file.path, table)
            atlas = open_atlas(files, scan.space, from_pipeline=True)
            yield Labelling(atlas, (name,))


def _is_in_space(atlas: VolumeAtlas, scan: ScanMaps, settings: Settings) -> bool:
    owner = entities_of(atlas.path).get("sub", scan.participant.label)
    if atlas.space is None or (atlas.space in OWN_SPACES and owner != scan.participant.label):
        return False
    if scan.space == NATIVE and settings.atlas_space and read_grid(atlas.path).coincides(scan.grid):
        return True
    return atlas.space.casefold() == scan.space.casefold()


def _template_route(atlas: VolumeAtlas, scan: ScanMaps) -> Route | None:
    if atlas.space is None or atlas.space in OWN_SPACES or scan.space not in (T1W, T2W, ACPC):
        return None
    target = T2W if scan.space == T2W else "(T1w|ACPC)"
    return _route(scan, rf"from-{re.escape(atlas.space)}_to-{target}_mode-image_xfm\.h5")


def _affine_route(scan: ScanMaps, source: str, target: str) -> Route | None:
    ending = r"mode-image_xfm\.(txt|mat)"
    backwards = _route(scan, f"from-{target}_to-{source}_{ending}")
    forwards = _route(scan, f"from-{source}_to-{target}_{ending}")
    return forwards or (backwards and backwards._replace(backwards=True))


def _route(scan: ScanMaps, name: str) -> Route | None:
    """Find a transform of the right pipeline: QSIPrep's to-T1w does not lead to fMRIPrep's T1w."""
    files, is_acpc = scan.related(f"_{name}$"), scan.space == ACPC
    return next((Route(file.path) for one, file in files if is_qsi(one) == is_acpc), None)


def _refusal(atlas: VolumeAtlas, scan: ScanMaps) -> str:
    where = f"is in space {atlas.space}" if atlas.space else "does not name its space"
    if scan.space in (T1W, T2W, ACPC):
        advice = "Name its template with --atlas-space, and keep the pipeline's transform from it."
    else:
        advice = f"Use an atlas in that space, or --atlas-space {scan.space} if this one fits it."
    return (
        f"The atlas {atlas.path.name} {where}, {scan.file.name} is in {scan.space_in_words}, "
        f"and no transform between the two was found. {advice}"
    )


class LabelLayer(NamedTuple):
    labelling: Labelling
    parcels: Parcels
    regions: Regions


def place_layers(scan: ScanMaps, labellings: Sequence[Labelling]) -> list[LabelLayer]:
    layers = []
    for route in dict.fromkeys(labelling.route for labelling in labellings):
        group = [labelling for labelling in labellings if labelling.route == route]
        for labelling, parcels in zip(group, _placed(scan, group), strict=True):
            layers.append(LabelLayer(labelling, parcels, _regions(labelling, parcels)))
            scan.notes += _wrong_sides(labelling.source)
    return layers


def drop_misaligned(scan: ScanMaps, labellings: list[Labelling]) -> list[Labelling]:
    """Check FreeSurfer's labels against QSIPrep's own, where both exist.

    QSIPrep's transform starts from its own copy of the T1w, which it may have merged or
    straightened. So the transform alone does not show that FreeSurfer's labels land right.
    """
    segmentations = [one for one in labellings if isinstance(one.source, Segmentation)]
    own = [one for one in segmentations if one.route is None]
    carried = [one for one in segmentations if one.route]
    if scan.space != ACPC or not own or not carried:
        return labellings
    first, second = (_deep_grey(*_placed(scan, group[:1])) for group in (own, carried))
    total = np.count_nonzero(first) + np.count_nonzero(second)
    agreement = 2 * np.count_nonzero(first[first == second]) / total if total else 1
    if agreement < _MIN_AGREEMENT:
        scan.notes.append(
            f"FreeSurfer's labels were not used for {scan.file.name}: brought from its T1w "
            f"space to QSIPrep's AC-PC space, they overlap QSIPrep's own by only {agreement:.0%}."
        )
        return [one for one in labellings if one not in carried]
    return labellings


def reference_aseg(scan: ScanMaps, labellings: Sequence[Labelling]) -> Parcels | None:
    """Return FreeSurfer's labels on a scan's grid, if no warp has to be read for them."""
    own = [one for one in labellings if isinstance(one.source, Segmentation)]
    bundled = [Labelling(atlas, ()) for atlas in bundled_atlas("aseg") if atlas.space == scan.space]
    return _placed(scan, (own or bundled)[:1])[0] if own or bundled else None


def _deep_grey(parcels: Parcels) -> np.ndarray:
    labels = parcels.as_volume().data
    return np.where(np.isin(labels, DEEP_GREY_VALUES), labels, 0)


def _placed(scan: ScanMaps, group: Sequence[Labelling]) -> list[Parcels]:
    route, grid = group[0].route, scan.grid
    sources = tuple(labelling.source for labelling in group)
    stamp = route and route.path.lstat().st_mtime_ns
    # A warp is read once for all atlases. Other labels are cached singly, to be found again.
    batches = [sources] if route and route.path.suffix == ".h5" else [(one,) for one in sources]
    is_own = scan.space in OWN_SPACES
    placer = _placer_of(scan.participant.label) if is_own else _place_in_template
    try:
        return [parcels for batch in batches for parcels in placer(batch, grid, route, stamp)]
    except DataError as error:
        raise DataError(f"Cannot label {scan.file.path}: {error}") from error


def _place(
    sources: tuple[VolumeAtlas | Segmentation, ...], grid: Grid, route: Route | None, stamp: object
) -> list[Parcels]:
    images = [source.labels for source in sources]
    return place(images, grid, load_transform(route) if route else ())


_place_in_template = lru_cache(maxsize=8)(_place)


@lru_cache(maxsize=1)
def _placer_of(label: str) -> Callable[..., list[Parcels]]:
    """Return a cache for labels in one participant's own space. The next participant frees it."""
    return lru_cache(maxsize=8)(_place)


def _regions(labelling: Labelling, parcels: Parcels) -> Regions:
    """Name the regions that the label image holds; its table may list more."""
    source, named = labelling.source, Regions()
    if isinstance(source, VolumeAtlas):
        for value, (name, hemisphere) in source.regions.items():
            named[Label(source.name, hemisphere, name)] = (value,)
    else:
        for atlas in labelling.atlases:
            named |= freesurfer_regions(atlas, parcels.present)
    held = {label: tuple(parcels.present.intersection(values)) for label, values in named.items()}
    return {label: values for label, values in held.items() if values}


def _wrong_sides(source: VolumeAtlas | Segmentation) -> list[str]:
    # Only a template has its midline at x = 0.
    if isinstance(source, Segmentation) or source.space in OWN_SPACES or not source.wrong_sides:
        return []
    wrong = source.wrong_sides
    message = (
        f"In {source.path.name}, regions named left or right lie in the other hemisphere "
        f"({len(wrong)} in all): {', '.join(wrong[:5])}. Check its table and orientation."
    )
    sided = sum(region.hemisphere != NOT_APPLICABLE for region in source.regions.values())
    if len(wrong) > max(1, _MAX_WRONG_SIDES * sided):  # a mirrored image or a shifted table
        raise DataError(message)
    return [message]
