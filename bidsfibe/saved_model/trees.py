"""Store trees as plain arrays, since their libraries' own layouts vary by version."""

import copy
import json
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from bidsfibe.saved_model.privacy import parts_of

_SCHEMA = "schema.json"
_BOOSTER = "_Booster"
_MODEL_KEY = b"L" + (5).to_bytes(8) + b"Model"  # in UBJSON
_NODE_FIELDS = (
    *("left_child", "right_child", "feature", "threshold", "missing_go_to_left"),
    *("impurity", "n_node_samples", "weighted_n_node_samples"),
)
_TREE_MODULES = ("sklearn.tree", "sklearn.ensemble._forest", "sklearn.ensemble._gb")


def with_plain_trees(estimator: Any) -> Any:
    """Return a copy in which each tree is a dictionary: its arrays, or xgboost's portable model."""
    estimator = copy.deepcopy(estimator)
    for part in parts_of(estimator):
        fitted = getattr(part, "__dict__", {})
        if not isinstance(fitted.get("tree_", {}), dict):  # An ensemble may list a tree twice.
            part.tree_ = part.tree_.__getstate__()
        if not isinstance(fitted.get(_BOOSTER, {}), dict):
            fitted[_BOOSTER] = {
                "model": np.frombuffer(part.get_booster().save_raw("ubj"), np.uint8)
            }
    return estimator


def with_old_trees_unwrapped(path: Path) -> bytes:
    """Return a skops file of format 1 or 2, in which each tree is a dictionary too."""

    def unwrapped(node: dict[str, Any]) -> dict[str, Any]:
        is_tree = node.get("__loader__") == "TreeNode" or node.get("__class__") == "Booster"
        return node["content"] if is_tree else node

    changed = BytesIO()
    with ZipFile(path) as old, ZipFile(changed, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == _SCHEMA:
                content = json.dumps(json.loads(content, object_hook=unwrapped)).encode()
            new.writestr(name, content)
    return changed.getvalue()


def rebuild_trees(estimator: Any) -> None:
    """Turn those dictionaries into trees of the installed version, in place."""
    for part in parts_of(estimator):
        if isinstance(saved := getattr(part, "__dict__", {}).get(_BOOSTER), dict):
            setattr(part, _BOOSTER, _booster(saved))
    owners = [one for one in parts_of(estimator) if type(one).__module__.startswith(_TREE_MODULES)]
    if not owners:
        return
    from sklearn.tree import DecisionTreeRegressor

    example = DecisionTreeRegressor().fit([[0], [1]], [0, 1])
    # What later versions add, such as splits on categories, is None where it is not used.
    unused = {name: None for name, value in vars(example).items() if value is None}
    for owner in owners:
        vars(owner).update(unused | vars(owner))
        if isinstance(getattr(owner, "tree_", None), dict):
            owner.tree_ = _rebuilt(owner.tree_, owner.n_features_in_, example.tree_)


def _booster(saved: dict[str, Any]) -> Any:
    from xgboost import Booster

    if "model" in saved:
        model = bytearray(saved["model"])
    else:  # Formats 1 and 2 hold a memory snapshot, whose last entry is the portable model.
        snapshot = bytearray(saved["handle"])
        model = snapshot[snapshot.index(_MODEL_KEY) + len(_MODEL_KEY) : -1]
    return Booster({"nthread": 1}, model_file=model)


def _rebuilt(saved: dict[str, Any], n_features: int, example: Any) -> Any:
    build, (_, _, _, *by_feature), state = example.__reduce__()
    old, (_, n_outputs, n_classes) = saved["nodes"], saved["values"].shape
    if saved["node_count"] != len(old):
        raise ValueError("a tree has the wrong number of nodes")
    # The example's first node is a split and its second a leaf. They supply any new field.
    nodes = state["nodes"][(old["left_child"] == -1).astype(int)]
    for name in _NODE_FIELDS:
        nodes[name] = old[name]
    per_feature = (np.resize(values, n_features) for values in by_feature)
    tree = build(n_features, np.full(n_outputs, n_classes, np.intp), n_outputs, *per_feature)
    tree.__setstate__(saved | {"nodes": nodes})
    return tree
