"""Measure a reader's maps in every atlas that reaches them, reading each map once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from bidsfibe.atlases.images import read_volume
from bidsfibe.atlases.regions import REGIONS
from bidsfibe.atlases.volumes import VolumeAtlas
from bidsfibe.extract.contract import BINARY_MAPS, Extraction, File, Preview, ReaderInput
from bidsfibe.extract.voxels.labelling import (
    LabelLayer,
    Labelling,
    choose_labels,
    drop_misaligned,
    place_layers,
    reference_aseg,
)
from bidsfibe.extract.voxels.parcels import draw_labels
from bidsfibe.extract.voxels.scans import Kind, Map, ScanMaps, group_scans
from bidsfibe.extract.voxels.summaries import (
    GREY_MATTER_KINDS,
    check_grey_matter,
    contrasts,
    is_binary,
    is_skeleton,
    low_coverage_notes,
    summarise,
)
from bidsfibe.settings import Settings

Wanted = Callable[[Labelling, str], bool]
"""Whether to measure one atlas of a label image."""


def measure(
    maps: Iterable[Map], given: ReaderInput, wanted: Wanted | None = None
) -> Iterator[Extraction]:
    """Take each measure of each atlas from the first scan of its session that the atlas reaches."""
    sessions: dict[str | None, list[ScanMaps]] = defaultdict(list)
    for scan in group_scans(maps, given.derivative, given.participant):
        sessions[scan.file.session].append(scan)
    for found in sessions.values():
        session = _Session(given.settings, wanted or (lambda labelling, atlas: True))
        extractions = [extraction for scan in found for extraction in session.measure(scan)]
        extractions[0].refusals = session.unresolved
        extractions[0].notes += session.unresolved.values()
        if not session.reached and not session.unresolved and wanted is None:
            extractions[0].notes.append(
                f"No atlas reaches {found[0].file.name}, which is in {found[0].space_in_words}. "
                f"Name one that fits it with --atlas FILE --atlas-space {found[0].space}."
            )
        yield from extractions


def measure_volumes(spaces: Mapping[File, str | None], given: ReaderInput) -> Iterator[Extraction]:
    """Sum native or modulated grey-matter maps, each in its space (None: as its name says)."""
    maps = [Map(file, "volume", Kind.AMOUNT, "mm³", space) for file, space in spaces.items()]
    # FreeSurfer's own volumes are used for its atlases, where it has measured them.
    if any(other.named(r"stats/aseg\.stats$") for other in given.participant.derivatives):
        return measure(maps, given, lambda labelling, atlas: atlas not in REGIONS)
    return measure(maps, given)


@dataclass
class _Session:
    settings: Settings
    wanted: Wanted
    used: dict[tuple[str, str], Map] = field(default_factory=dict)  # by atlas and measure
    refusals: dict[str, str] = field(default_factory=dict)

    @property
    def reached(self) -> set[str]:
        return {atlas for atlas, _ in self.used}

    @property
    def unresolved(self) -> dict[str, str]:
        return {atlas: why for atlas, why in self.refusals.items() if atlas not in self.reached}

    def measure(self, scan: ScanMaps) -> list[Extraction]:
        offered = drop_misaligned(scan, choose_labels(scan, self.settings))
        self.refusals = scan.refusals | self.refusals
        labellings = self._first_of_each_atlas(offered)
        tasks = self._pair_with_maps(scan, labellings)
        needed = [one for one in labellings if any(one in task for _, task in tasks)]
        return _measure_scan(scan, tasks, place_layers(scan, needed), offered)

    def _first_of_each_atlas(self, offered: list[Labelling]) -> list[Labelling]:
        taken: set[str] = set()
        labellings = []
        for one in offered:
            atlases = tuple(a for a in one.atlases if a not in taken and self.wanted(one, a))
            taken.update(atlases)
            if atlases:
                labellings.append(one._replace(atlases=atlases))
        return labellings

    def _pair_with_maps(
        self, scan: ScanMaps, labellings: list[Labelling]
    ) -> list[tuple[Map, list[Labelling]]]:
        """Pair each map with the labels in which its measure is still lacking."""
        tasks, passed_over = [], []
        for one in scan.maps:
            task = [
                labelling
                for labelling in labellings
                if one in [self.used.setdefault((a, one.measure), one) for a in labelling.atlases]
            ]
            if task:
                tasks.append((one, task))
            elif labellings:
                passed_over.append(one)
        if passed_over:
            first = self.used[labellings[0].atlases[0], passed_over[0].measure]
            more = f" or {len(passed_over) - 1} more like it" if passed_over[1:] else ""
            scan.notes.append(f"Used {first.file.name}, and not {passed_over[0].file.name}{more}.")
        return tasks


def _measure_scan(
    scan: ScanMaps,
    tasks: list[tuple[Map, list[Labelling]]],
    layers: list[LabelLayer],
    offered: list[Labelling],
) -> list[Extraction]:
    source = scan.derivative.producer
    # A bundled atlas has the region names of a participant's own segmentation, but not its values.
    own, bundled = (Extraction(s, scan.file.session, [], []) for s in (source, f"{source}+bundled"))
    own.notes = scan.notes
    mask = scan.brain_mask() if any(one.kind is not Kind.AMOUNT for one, _ in tasks) else None
    brain = read_volume(mask.path).data > 0.5 if mask else None
    fitted, on_skeleton = None, False
    drawn: set[Labelling] = set()
    for one, labellings in sorted(tasks, key=lambda task: task[0].kind is Kind.FRACTION):
        volume = one.load()
        if one.kind in GREY_MATTER_KINDS:
            check_grey_matter(one.file, volume, reference_aseg(scan, offered))
            if is_binary(volume.data):
                version = f"{scan.derivative.version or 'unknown'} {BINARY_MAPS}"
                own.version = bundled.version = version
        elif one.kind is not Kind.INTENSITY and not drawn:
            on_skeleton = one.kind is Kind.SKELETON or is_skeleton(volume.data, layers[0].parcels)
        inside = None if one.kind is Kind.AMOUNT else brain
        if any(other.kind is Kind.FRACTION for other, _ in tasks):
            fitted = (volume.data != 0) | (False if fitted is None else fitted)
            inside = _both(inside, fitted) if one.kind is Kind.FRACTION else inside
        for layer in (layer for layer in layers if layer.labelling in labellings):
            image = layer.labelling.source
            into = bundled if isinstance(image, VolumeAtlas) and image.is_bundled else own
            records = summarise(one, volume.data, inside, layer, on_skeleton)
            own.notes += low_coverage_notes(one, image.path, records)
            into.records += records
            into.files += [one.file.path, *one.other_files, *layer.labelling.files]
            into.files += [mask.path] if mask else []
            if layer.labelling not in drawn:
                drawn.add(layer.labelling)
                caption = f"{image.path.name} over the {one.measure} of {one.file.name}"
                into.previews.append(Preview(caption, draw_labels(volume, layer.parcels)))
    # FastSurfer has its DKT labels under two file names.
    own.records = list({record[:4]: record for record in own.records}.values())
    own.records += list(contrasts(own.records))
    for extraction in (own, bundled):
        extraction.files = list(dict.fromkeys(extraction.files))
        extraction.source += "+skeleton" if on_skeleton else ""  # never pooled with whole regions
    return [own, bundled] if bundled.records else [own]


def _both(mask: np.ndarray | None, other: np.ndarray) -> np.ndarray:
    return other if mask is None else mask & other
