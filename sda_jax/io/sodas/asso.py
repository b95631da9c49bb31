"""The XML files of ASSO, which succeeded SODAS."""

from pathlib import Path
from typing import cast
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import pandas as pd

from sda_jax.io.reading import ReadOptions
from sda_jax.io.sodas.table import ABSENT, Declaration, RawCell, sodas_table
from sda_jax.tables.text.delimited import wrong_encoding

_REQUIRED = ("individus", "variables", "indiv_mat")
_USED = (*_REQUIRED, "contains")


class _WithoutEntities(ElementTree.TreeBuilder):
    """Refuses a DOCTYPE, whose entities could name other files or grow without limit."""

    def doctype(self, *_: object) -> None:
        raise ValueError("it has a DOCTYPE, whose entities are never followed. Remove it.")


def _declaration(element: Element | None) -> Declaration:
    """The number, the code and the label of a unit, a variable or a category."""
    if element is None:
        raise ValueError("a variable has no <ident>.")
    number, code, name = (element.findtext(tag, "").strip() for tag in ("num", "name", "label"))
    return Declaration(number, code, name)


def _variable(element: Element) -> Declaration:
    """A variable, whose type is the tag of its first child after `<ident>`."""
    sodas_type = next((child.tag for child in element if child.tag != "ident"), "")
    categories = [_declaration(x) for x in element.iter("list-nom")]
    return _declaration(element.find("ident"))._replace(
        sodas_type=sodas_type, categories=categories
    )


def _cell(element: Element) -> RawCell:
    """The words of one `<valmat>`."""
    if len(element) and element[0].tag in ABSENT:
        return element[0].tag
    ends = [element.findtext(f"val_interv/{tag}") for tag in ("pmin", "pmax")]
    if any(ends):
        return [cast(list[str], ends)]  # an end that is absent is refused with its unit's name
    return [[text.strip() for text in entry.itertext() if text.strip()] for entry in element]


def read_asso(path: Path, options: ReadOptions) -> pd.DataFrame:
    """The table in an ASSO file. Elements that are not used stay as XML in `attrs["sodas"]`."""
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
    if absent := [tag for tag in _REQUIRED if root.find(tag) is None]:
        raise ValueError(f"it has no <{absent[0]}>, which an ASSO table needs.")
    units = [_declaration(x) for x in root.iterfind("individus/stindiv")]
    variables = [_variable(x) for x in root.iterfind("variables/stvar")]
    rows = [[_cell(x) for x in row.iterfind("valmat")] for row in root.iterfind("indiv_mat/ligmat")]
    return sodas_table(units, variables, rows, notes, options)
