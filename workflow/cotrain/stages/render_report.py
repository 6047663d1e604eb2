"""Run each notebook with papermill, and join their outputs into one page that opens offline."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jinja2
import nbformat
import papermill
from nbconvert import HTMLExporter
from traitlets.config import Config

from cotrain.errors import UserError
from cotrain.evaluation.reading import REPORT_VARIABLE
from cotrain.pipeline.reconcile import is_published
from cotrain.pipeline.specs import ReportSpec
from cotrain.runtime.context import Context
from cotrain.store.atomic import atomic, write_json

KERNEL = "cotrain-workflow"


def run(spec: ReportSpec, context: Context) -> None:
    exporter = HTMLExporter(
        template_name="basic",
        exclude_input=True,
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
    )
    sections: dict[str, str] = {}
    for name, source in spec.notebooks:
        executed = context.output(f"{name}.ipynb")
        notebook = _execute(context.plan.path(source), executed, context)
        # Cells get random ids, which would make the same tables give another page each time.
        for number, cell in enumerate(notebook.cells):
            cell.id = f"{len(sections)}-{number}"
        if any(cell.get("outputs") or cell.cell_type == "markdown" for cell in notebook.cells):
            sections[name], _ = exporter.from_notebook_node(notebook)
    if not is_published(context.plan, spec.tables.name):
        raise UserError("another run replaced the study's tables meanwhile; start this one again")
    templates = jinja2.Environment(loader=jinja2.PackageLoader("cotrain.stages"), autoescape=True)
    page = templates.get_template("report.html").render(study=spec.study, sections=sections)
    with atomic(context.output("index.html")) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _literal(path: Path) -> str:
    """Escape a path's braces, since papermill takes it for a format string."""
    return str(path).replace("{", "{{").replace("}", "}}")


def _execute(source: Path, executed: Path, context: Context) -> Any:
    # Whatever kernel a notebook names, or the user has installed, it runs in this interpreter.
    with TemporaryDirectory() as jupyter:
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        command.append("--log-level=CRITICAL")  # or it reports the interrupt that shuts it down
        kernel = {"argv": command, "display_name": KERNEL, "language": "python"}
        write_json(Path(jupyter, "kernels", KERNEL, "kernel.json"), kernel)
        os.environ |= {"JUPYTER_PATH": jupyter, REPORT_VARIABLE: str(executed.parent.absolute())}
        # Sockets in a private folder, since other users of a shared node can reach its ports.
        sockets = {"transport": "ipc", "ip": str(Path(jupyter, "kernel"))}
        try:
            notebook = papermill.execute_notebook(
                _literal(source),
                _literal(executed),
                parameters={"study_dir": str(context.plan.folder)},
                kernel_name=KERNEL,
                language="python",
                cwd=context.plan.workdir,
                config=Config(KernelManager=sockets),
                progress_bar=False,
                request_save_on_cell_execute=False,
            )
        except papermill.PapermillExecutionError as error:
            raise UserError(f"{executed} failed with {error.ename}: {error.evalue}") from None
        finally:
            del os.environ["JUPYTER_PATH"], os.environ[REPORT_VARIABLE]
    # That kernel is gone now, so name one that Jupyter can open the notebook with.
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, executed)
    return notebook
