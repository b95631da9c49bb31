"""The XML files of ASSO, which succeeded SODAS."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import pandas as pd

from sda_jax.io.reading import ReadOptions
from sda_jax.io.sodas_table import ABSENT, Named, sodas_table
from sda_jax.tables.text.delimited import wrong_encoding

_USED = ("individus", "variables", "indiv_mat", "contains")


class _WithoutEntities(ElementTree.TreeBuilder):
    def doctype(self, *_: Any) -> None:
        raise ValueError("it has a DOCTYPE, whose entities are never followed. Remove it.")


def _named(element: Element | None) -> Named:
    if element is None:
        raise ValueError("a variable has no <ident>.")
    number, code, name = (element.findtext(tag, "").strip() for tag in ("num", "name", "label"))
    return Named(number, code, name)


def _variable(element: Element) -> Named:
    kind = next((child.tag for child in element if child.tag != "ident"), "")
    categories = [_named(x) for x in element.iter("list-nom")]
    return _named(element.find("ident"))._replace(kind=kind, categories=categories)


def _cell(element: Element) -> Any:
    if len(element) and element[0].tag in ABSENT:
        return element[0].tag
    ends = [element.findtext(f"val_interv/{tag}") for tag in ("pmin", "pmax")]
    if any(ends):
        return [ends]
    return [[text.strip() for text in entry.itertext() if text.strip()] for entry in element]


def read_asso(path: Path, options: ReadOptions) -> pd.DataFrame:
    """The table. Elements that it does not use are kept as XML in `attrs["sodas"]`."""
    # Unless another encoding is given, the file's own declaration holds.
    parser = ElementTree.XMLParser(target=_WithoutEntities())
    try:
        parser.feed(
            path.read_bytes() if options.encoding == "utf-8" else path.read_text(options.encoding)
        )
        root = parser.close()
        notes = {
            x.tag: ElementTree.tostring(x, "unicode").strip() for x in root if x.tag not in _USED
        }
    except UnicodeError as error:
        raise wrong_encoding(path, options.encoding, error) from None
    except ElementTree.ParseError as error:
        raise ValueError(f"it is not XML: {error}. It may be cut off, or need encoding=.") from None
    except RecursionError:
        raise ValueError("its elements are nested too deeply.") from None
    if absent := [tag for tag in _USED[:3] if root.find(tag) is None]:
        raise ValueError(f"it has no <{absent[0]}>, which an ASSO table needs.")
    units = [_named(x) for x in root.iterfind("individus/stindiv")]
    variables = [_variable(x) for x in root.iterfind("variables/stvar")]
    rows = [[_cell(x) for x in row.iterfind("valmat")] for row in root.iterfind("indiv_mat/ligmat")]
    return sodas_table(units, variables, rows, notes, options)
