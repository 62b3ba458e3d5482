"""Rework matplotlib's SVG: names on hover, and a compact form to put inside the page."""

import hashlib
import re
from functools import lru_cache
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

_SVG, _XLINK = "http://www.w3.org/2000/svg", "http://www.w3.org/1999/xlink"
_HREF = f"{{{_XLINK}}}href"
_SPARE_DIGITS = re.compile(r"(?<=\.\d\d)\d+| (?=[\nMLCQz])|(?<=[MLCQ]) |\n")
_WORTH_SHARING = 120  # characters of path data

ElementTree.register_namespace("", _SVG)
ElementTree.register_namespace("xlink", _XLINK)


def standalone(drawn: bytes) -> Element:
    """Figures give an artist its hover text as its URL, the one text that matplotlib passes on."""
    root = ElementTree.fromstring(drawn)
    for link in list(root.iter(_tag("a"))):
        title = Element(_tag("title"))
        title.text = link.get(_HREF)
        link.tag, link.attrib = _tag("g"), {}
        link.insert(0, title)
    for path in root.iter(_tag("path")):
        path.set("d", _compact(path.get("d", "")))
    for image in root.iter(_tag("image")):
        image.set("pointer-events", "none")
    for element in root.iter():
        element.tail = None
        if len(element):
            element.text = None
    return root


def inline(root: Element, label: str) -> tuple[str, dict[str, str]]:
    """Turn a figure into markup, and definitions by id that the page holds once for all figures.

    Every map of an atlas has the same outlines and shading, so each further one costs little.
    """
    shared: dict[str, str] = {}
    for parent in list(root.iter()):
        for definitions in parent.findall(_tag("defs")):
            parent.remove(definitions)
            shared |= {item.attrib["id"]: _markup(item) for item in definitions if item.get("id")}
    for element in root.iter():
        element.attrib.pop("id", None)
        if element.tag == _tag("image"):
            shared |= _share(element, list(element.attrib))
        elif len(element.get("d", "")) > _WORTH_SHARING:
            element.set("d", _for_screen(element.attrib["d"]))
            shared |= _share(element, ["d"])
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": label}
    return _markup(root), shared


def as_text(root: Element) -> str:
    return ElementTree.tostring(root, encoding="unicode")


@lru_cache(maxsize=2048)  # The outlines of an atlas recur on each of its maps.
def _compact(outline: str) -> str:
    return _SPARE_DIGITS.sub("", outline)


@lru_cache(maxsize=2048)
def _for_screen(outline: str) -> str:
    """A tenth of a point is less than a pixel."""
    return re.sub(r"(?<=\.\d)\d| (?=L)", "", outline)


def _share(element: Element, attributes: list[str]) -> dict[str, str]:
    """Move attributes to a definition named after them, and make the element a use of it."""
    moved = {name: element.attrib.pop(name) for name in attributes if name != "id"}
    key = "s" + hashlib.sha256(repr(moved).encode()).hexdigest()[:12]
    definition = Element(element.tag, moved, id=key)
    element.tag = _tag("use")
    element.set("href", f"#{key}")
    return {key: _markup(definition)}


def _markup(element: Element) -> str:
    """HTML needs no namespace declarations, which all stand in the first tag."""
    opening, _, rest = as_text(element).partition(">")
    for declaration in (f' xmlns="{_SVG}"', f' xmlns:xlink="{_XLINK}"'):
        opening = opening.replace(declaration, "", 1)
    return f"{opening}>{rest}"


def _tag(name: str) -> str:
    return f"{{{_SVG}}}{name}"
