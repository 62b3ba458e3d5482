"""A small brain of boxes, placed in world coordinates, so that any grid can sample it."""

import json

import h5py
import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, from_matvec

MNI = "MNI152NLin2009cAsym"
SHAPE = (24, 20, 16)
RAS = from_matvec(2 * np.eye(3), [-23, -19, -15])
LAS = from_matvec(np.diag([-2.0, 2, 2]), [23, -19, -15])
LPS = from_matvec(np.diag([-2.0, -2, 2]), [23, 19, -15])

# Cubes of 8 mm, by their lowest corner.
CUBES = {
    2: (-16, -16, -4),
    17: (-16, 0, -4),
    53: (8, 0, -4),
    1001: (-16, -16, 4),
    3001: (-8, -16, 4),
}
CUBE_VOLUME = 512
NAMES = {2: "Left white", 17: "Left deep", 53: "Right deep", 1001: "Left cortex", 3001: "Under"}
VALUES = {2: 0.5, 17: 0.2, 53: 0.3, 1001: 0.1, 3001: 0.4}
LEFT, RIGHT = "toy_L_Left deep", "toy_R_Right deep"


def world(affine=RAS, shape=SHAPE):
    return apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))


def labels_at(points):
    labels = np.zeros(points.shape[:-1], np.int16)
    for label, corner in CUBES.items():
        labels[((points > corner) & (points < np.add(corner, 8))).all(axis=-1)] = label
    return labels


def paint(labels, values=VALUES, scale=1, background=0.0):
    data = np.full(labels.shape, background, np.float32)
    for label, value in values.items():
        data[labels == label] = value * scale
    return data


def save(path, data, affine=RAS):
    path.parent.mkdir(parents=True, exist_ok=True)
    kind = nib.MGHImage if path.suffix == ".mgz" else nib.Nifti1Image
    nib.save(kind(data, affine), path)
    return path


def save_map(path, affine=RAS, scale=1, to_atlas=lambda points: points):
    """Plant VALUES wherever `to_atlas` takes a voxel into a cube, and 0.9 elsewhere."""
    labels = labels_at(to_atlas(world(affine)))
    return save(path, paint(labels, scale=scale, background=0.9 * scale), affine)


def save_labels(path, affine=RAS):
    return save(path, labels_at(world(affine)), affine)


def save_atlas(folder, space=MNI, names=NAMES, affine=RAS, data=None):
    """Write the atlas `toy`, with its table's rows out of order, and give --atlas."""
    path = folder / "atlases" / f"tpl-{space}_atlas-toy_dseg.nii.gz"
    save(path, labels_at(world(affine)) if data is None else data, affine)
    rows = [f"{index}\t{name}\n" for index, name in sorted(names.items(), key=lambda p: p[1])]
    path.with_name("atlas-toy_dseg.tsv").write_text("index\tname\n" + "".join(rows))
    return (str(path),)


def derivative(bids_dir, name, version="1.0.0"):
    root = bids_dir / "derivatives" / name
    root.mkdir(parents=True, exist_ok=True)
    description = {"GeneratedBy": [{"Name": name.partition("-")[0], "Version": version}]}
    (root / "dataset_description.json").write_text(json.dumps(description))
    return root


# A registration whose two parts do not commute: shear by a warp, then turn and shift.
_FLIP = np.array([-1, -1, 1])
_TURN = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
_CENTRE, _SHIFT = np.array([2.0, -2, 0]), np.array([4.0, -2, 2])


def _displacement(lps):
    return np.stack([np.where(lps[..., 2] > 0, 4.0, -2), 0 * lps[..., 1], 0 * lps[..., 2] - 2], -1)


def registered(points):
    """Take RAS points of the participant to the template, as `save_registration` does."""
    lps = points * _FLIP
    return ((lps + _displacement(lps) - _CENTRE) @ _TURN.T + _CENTRE + _SHIFT) * _FLIP


def save_registration(path):
    """Write an ITK composite transform, which is in LPS and applies its last part first."""
    origin, shape = np.array([-31.0, -29, -27]), (32, 30, 28)
    field = _displacement(world(from_matvec(2 * np.eye(3), origin), shape))
    parts = [
        ("CompositeTransform", None, None),
        ("AffineTransform", _CENTRE, [*_TURN.ravel(), *_SHIFT]),
        (
            "DisplacementFieldTransform",
            [*shape, *origin, 2, 2, 2, *np.eye(3).ravel()],
            np.moveaxis(field, -1, 0).ravel(order="F"),
        ),
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for number, (kind, fixed, parameters) in enumerate(parts):
            group = file.create_group(f"TransformGroup/{number}")
            group.create_dataset(
                "TransformType", data=[f"{kind}_double_3_3"], dtype=h5py.string_dtype("ascii")
            )
            if fixed is not None:
                group["TransformFixedParameters"] = np.array(fixed, float)
                group["TransformParameters"] = np.array(parameters, float)
    return path


def save_euler(path, angles, shift, centre=(0, 0, 0)):
    from scipy.io import savemat

    parameters, fixed = np.array([[*angles, *shift]], float).T, np.array([[*centre, 0]], float).T
    path.parent.mkdir(parents=True, exist_ok=True)
    savemat(path, {"Euler3DTransform_double_3_3": parameters, "fixed": fixed}, format="4")
    return path
