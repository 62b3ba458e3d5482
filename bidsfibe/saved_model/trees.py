"""Load scikit-learn's trees as arrays and rebuild them, since their layout varies by version."""

import json
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from bidsfibe.saved_model.privacy import parts_of

_SCHEMA = "schema.json"
_NODE_FIELDS = (
    *("left_child", "right_child", "feature", "threshold", "missing_go_to_left"),
    *("impurity", "n_node_samples", "weighted_n_node_samples"),
)
_TREE_MODULES = ("sklearn.tree", "sklearn.ensemble._forest", "sklearn.ensemble._gb")


def with_trees_as_arrays(path: Path) -> bytes:
    """Return a skops file in which each `Tree` is the dictionary of its arrays."""

    def unwrapped(node: dict[str, Any]) -> dict[str, Any]:
        return node["content"] if node.get("__loader__") == "TreeNode" else node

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
