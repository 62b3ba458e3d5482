"""The participant level on FreeSurfer tables: many participants, and one out of many.

Run as ``python -m benchmarks.extraction [PARTICIPANTS]``. Each subject has every table of a real
recon-all, with made-up values. Commands are timed whole, start-up included.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

from bidsfibe.atlases.regions import ASEG, DESIKAN, DESTRIEUX, WMPARC
from bidsfibe.extract.tables import read_participant_tables
from bidsfibe.files import write_text
from bidsfibe.workflows.demo_formats import aparc_stats, aseg_stats

SECONDS_PER_THOUSAND = 30


def write_subject(stats: Path) -> None:
    row = (1234, 3456, 2.567, 0.123)
    for side in ("lh", "rh"):
        for name, regions in (("", DESIKAN), (".DKTatlas", DESIKAN), (".a2009s", DESTRIEUX)):
            write_text(
                stats / f"{side}.aparc{name}.stats", aparc_stats(dict.fromkeys(regions, row))
            )
        contrast = "".join(f"{region} 25.1234\n" for region in DESIKAN)
        write_text(stats / f"{side}.w-g.pct.stats", f"# ColHeaders StructName Mean\n{contrast}")
    for name, regions in (("aseg", ASEG), ("wmparc", WMPARC)):
        volumes = {f"{side}-{region}": 4321.5 for side in ("Left", "Right") for region in regions}
        write_text(stats / f"{name}.stats", aseg_stats(volumes, 1.5e6))


def write_study(folder: Path, size: int, stats: Path) -> Path:
    for number in range(size):
        subject = folder / f"derivatives/freesurfer/sub-{number:05}"
        subject.mkdir(parents=True)
        (subject / "stats").symlink_to(stats)
    return folder


def participant_level(study: Path, output: str, *options: str) -> float:
    program = Path(sys.executable).with_name("bidsfibe")
    start = perf_counter()
    command = [program, study, study / "derivatives" / output, "participant", *options]
    subprocess.run(command, check=True, capture_output=True)
    return perf_counter() - start


def one_participant(study: Path) -> float:
    options = ("--participant-label", "00005", "--nprocs", "1")
    return min(participant_level(study, f"one-{attempt}", *options) for attempt in range(3))


def main(size: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_subject(folder / "stats")
        study, few, many = (
            write_study(folder / name, count, folder / "stats")
            for name, count in (("study", size), ("few", 10), ("many", 10 * size))
        )
        first, again = (participant_level(study, "out", "--nprocs", "2") for _ in range(2))
        start = perf_counter()
        read_participant_tables(study / "derivatives/out")
        reading = perf_counter() - start
        of_few, of_many = one_participant(few), one_participant(many)
    target = f"{SECONDS_PER_THOUSAND * size / 1000:g} s"
    print("| Job | Seconds | Target |\n|---|---:|---|")
    print(f"| {size:,} FreeSurfer subjects on two cores, pages included | {first:.1f} | {target} |")
    print(f"| The same command again | {again:.1f} | |")
    print(f"| Reading their tables for the group level | {reading:.1f} | |")
    print(f"| One participant out of 10 | {of_few:.2f} | |")
    print(f"| One participant out of {10 * size:,} | {of_many:.2f} | as out of 10 |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
