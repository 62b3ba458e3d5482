"""Look for slow corners: every reader from the command line, at a usual size and ten times that.

python -m benchmarks.readers [NAME ...]

Each cell is the CPU time and peak memory of one whole command with --nprocs 1, start-up and the
participants' pages included. The last column is a further job of an array: one participant of the
large study, into the output folder that another's job has begun.
Two readers are measured at a time.
"""

import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from time import perf_counter

from benchmarks import derivatives as made
from bidsfibe.extract.tables import extracted_labels, read_participant_tables

SECONDS_PER_THOUSAND = 30
TIMES = 10
SMALL_TABLES = ("subregions", "added_parcellations", "cerebnet", "synthseg", "xcpd", "clinica")
SMALL_TABLES += ("enigma_dti", "tractseg", "infant_freesurfer", "mcribs")
# Each writer, and the participants of its usual study.
STUDIES = {
    made.freesurfer: 100,
    made.cat12_xml: 20,
    made.qsirecon_tables: 20,
    made.pyafq: 20,
    made.afq_study_table: 50,
    made.tracula_subjects: 20,
    made.tracula_study_tables: 20,
    made.sulcal_depth: 20,
    made.cat12_maps: 5,
    made.modulated: 5,
    made.template_probability: 5,
    made.diffusion_maps: 2,
    made.intensity: 1,
    made.native_probability: 1,
    made.tensor_fit: 1,
    made.drawem_labels: 5,
    made.tbss: 5,
    made.synthseg_study_table: 300,
    made.dhcp_study_table: 300,
    **dict.fromkeys(map(made.conformance_case, SMALL_TABLES), 100),
}
WRITERS = {write.__name__: write for write in STUDIES}
FIXED_SIZE = ("freesurfer", "synthseg_study_table", "dhcp_study_table", *SMALL_TABLES)
# A child's peak memory starts at its parent's, so a small process stands between.
_METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
megabytes = used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
print(f"{used.ru_utime + used.ru_stime:.1f} s, {megabytes:.0f} MB")
"""


def participant_level(study: Path, *options: str, nprocs: int = 1) -> str:
    program = Path(sys.executable).with_name("bidsfibe")
    command = [program, study, study / "out", "participant", "--nprocs", str(nprocs), *options]
    run = subprocess.run([sys.executable, "-c", _METER, *command], capture_output=True, text=True)
    if run.returncode:
        sys.exit(run.stderr)
    return run.stdout.strip()


def whole_study(study: Path, write, count: int, scale: int = 1) -> tuple[str, list[str]]:
    """Return the cost, and the options that the study needs."""
    shutil.rmtree(study, ignore_errors=True)
    options = write(study / "derivatives", count, scale) or []
    cost = participant_level(study, *options)
    assert len(extracted_labels(study / "out")) == count
    return cost, options


def further_job(study: Path, options: list[str]) -> str:
    shutil.rmtree(study / "out")
    participant_level(study, *options, "--participant-label", "00000")
    return participant_level(study, *options, "--participant-label", "00001")


def freesurfer_targets(folder: Path) -> None:
    few, study, many = (folder / str(count) for count in (10, 1000, 10_000))
    for one in (few, study, many):
        made.freesurfer(one / "derivatives", int(one.name), 1)
    everybody = partial(participant_level, study, nprocs=2)
    one_of = {
        one: partial(participant_level, one, "--participant-label", "00005") for one in (few, many)
    }
    jobs = [
        ("1,000 FreeSurfer subjects on two cores", everybody, f"{SECONDS_PER_THOUSAND} s"),
        ("The same command again", everybody, ""),
        (
            "Reading their tables for the group level",
            partial(read_participant_tables, study / "out"),
            "",
        ),
        ("One participant out of 10", one_of[few], ""),
        ("One participant out of 10,000", one_of[many], "as out of 10"),
    ]
    print("\n| Job | Wall seconds | Target |\n|---|--:|---|")
    for name, job, target in jobs:
        start = perf_counter()
        job()
        print(f"| {name} | {perf_counter() - start:.2f} | {target} |", flush=True)


def row(name: str) -> str:
    write, count = WRITERS[name], STUDIES[WRITERS[name]]
    with tempfile.TemporaryDirectory() as scratch:
        study = Path(scratch, "study")
        usual, _ = whole_study(study, write, count)
        larger = "fixed size" if name in FIXED_SIZE else whole_study(study, write, count, TIMES)[0]
        more, options = whole_study(study, write, TIMES * count)
        cells = [usual, larger, more, further_job(study, options)]
    return f"| {name.replace('_', ' ')} | {count} | {' | '.join(cells)} |"


def main(names: list[str]) -> None:
    chosen = names or list(WRITERS)
    columns = f"Usual | {TIMES}× rows or voxels | {TIMES}× participants | One more job"
    print(f"| Reader | Participants | {columns} |\n|---|{'--:|' * 5}", flush=True)
    with ProcessPoolExecutor(2) as pool:
        for line in pool.map(row, chosen):
            print(line, flush=True)
    if "freesurfer" in chosen:
        with tempfile.TemporaryDirectory() as scratch:
            freesurfer_targets(Path(scratch))


if __name__ == "__main__":
    main(sys.argv[1:])
