"""A results folder: results.json, tidy CSV, figures, and one self-contained report.html."""

import base64
import io
import warnings
from pathlib import Path

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined

from anadrome.errors import UserError
from anadrome.reporting import verdicts
from anadrome.reporting.figures import Drawn, draw_all
from anadrome.reporting.plots import STYLE
from anadrome.reporting.spreadsheets import SHEETS, spreadsheets
from anadrome.results import Study, percent
from anadrome.schemas import read_versioned
from anadrome.storage import replacing, write_text

RESULTS, REPORT = "results.json", "report.html"


def read_results(folder: Path) -> Study:
    path = folder if folder.is_file() else folder / RESULTS
    if not path.exists():
        raise UserError(f"{folder} has no {RESULTS}. Give the --out folder of a finished audit or study.")
    return read_versioned(Study, path)


def write_report(study: Study, folder: Path) -> None:
    write_text(folder / RESULTS, study.to_json())
    sheets = spreadsheets(study)
    for name in SHEETS:
        if name in sheets:
            write_text(folder / f"{name}.csv", sheets[name])
        else:
            (folder / f"{name}.csv").unlink(missing_ok=True)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        # The SVG keeps text as text, so a browser shows the scripts that matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figures = [(drawn, _save(drawn, folder / "figures")) for drawn in draw_all(study)]
    pages = Environment(loader=PackageLoader("anadrome.reporting"), autoescape=True, undefined=StrictUndefined)
    pages.filters["percent"] = percent
    write_text(folder / REPORT, pages.get_template(REPORT).render(study=study, figures=figures, verdicts=verdicts))


def _save(drawn: Drawn, folder: Path) -> str:
    """Write the SVG and the PDF, and give the SVG as a data address."""
    svg = io.StringIO()
    drawn.figure.savefig(svg, format="svg", metadata={"Date": None})
    write_text(folder / f"{drawn.name}.svg", svg.getvalue())
    drawn.figure.set_layout_engine("none")
    with replacing(folder / f"{drawn.name}.pdf") as scratch:
        drawn.figure.savefig(scratch, format="pdf", metadata={"CreationDate": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue().encode()).decode()
