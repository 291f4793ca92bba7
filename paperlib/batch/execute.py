"""Running one notebook through papermill, on a kernel of this interpreter."""

import io
import logging
import os
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpecManager
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from paperlib.batch.plan import OUT, Job

# A kernel logs its own shutdown as an error, and so at times does its event loop, with a traceback.
QUIET = "__import__('logging').getLogger('tornado').setLevel('CRITICAL')"


class NotebookFailed(RuntimeError):
    """A cell raised an exception, or the kernel died. The message names the notebook, the cell and the cause."""

    def __init__(self, message: str, error_type: str = "", error_message: str = "") -> None:
        super().__init__(message)
        self.error_type, self.error_message = error_type, error_message  # of the cell's exception, if it raised one


def execute_notebook(
    source: Path, parameters: Mapping[str, Any], cwd: Path, env: Mapping[str, str] | None = None, skip: str = ""
) -> NotebookNode:
    """The executed notebook, without the clock times and paths that papermill adds, or the cells tagged `skip`."""
    notebook = nbformat.read(source, nbformat.NO_CONVERT)
    notebook.cells = [cell for cell in notebook.cells if skip not in cell.metadata.get("tags", [])]
    # papermill's own `cwd` changes the folder of the whole process, in which other notebooks may be running, and it
    # would use any "python3" kernel that the user has installed. So the kernel is started here.
    with tempfile.TemporaryDirectory() as folder:

        class OwnKernel(AsyncKernelManager):
            async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
                self.kernel_spec_manager = KernelSpecManager(kernel_dirs=[])
                self.connection_file = str(Path(folder, "kernel.json"))
                if os.name == "posix":  # two kernels that start together can race for a TCP port
                    self.transport, self.ip = "ipc", str(Path(folder, "kernel"))
                variables = os.environ | dict(env or {})
                if os.name == "posix" and os.isatty(2):  # nobody sees the cells' bars, so their notices go here
                    variables["PAPERLIB_TERMINAL"] = os.ttyname(2)
                await super().start_kernel(**options | {"cwd": str(cwd), "env": variables})

        logging.getLogger("papermill").setLevel(logging.CRITICAL)  # the parameters have been checked already
        begun: list[str] = []
        try:
            notebook = papermill.execute_notebook(
                notebook,
                None,
                dict(parameters),
                # The notebook's own name for its kernel means something only where it was saved.
                kernel_name=NATIVE_KERNEL_NAME,
                language="python",
                progress_bar=False,
                request_save_on_cell_execute=False,
                autosave_cell_every=0,
                start_timeout=300,
                extra_arguments=["--IPKernelApp.log_level=CRITICAL", f"--IPKernelApp.exec_lines={QUIET}"],
                kernel_manager_class=OwnKernel,
                on_cell_execute=lambda cell, cell_index: begun.append(cell.source),
            )
        except papermill.PapermillExecutionError as error:
            message = f"{_failed_in(source, error.exec_count, error.source)}: {error.ename}: {error.evalue}"
            raise NotebookFailed(message, error.ename, error.evalue) from None
        except DeadKernelError:
            message = f"{_failed_in(source, len(begun), begun[-1])}: the kernel died, perhaps for lack of memory"
            raise NotebookFailed(message) from None
    del notebook.metadata["papermill"]
    for number, cell in enumerate(notebook.cells):
        cell.id, cell.metadata = f"cell-{number}", {"tags": cell.metadata.get("tags", [])}
        if "outputs" in cell:  # a progress bar leaves an empty output, but only if its cell happened to be slow
            cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
    return notebook


def _failed_in(source: Path, number: int, code: str) -> str:
    first_line = code.strip().partition("\n")[0]
    return f"{source.name} failed in cell [{number}] ({first_line})"


def run_job(job: Job) -> bytes:
    """Run a job in a temporary folder and return its output as a zip, so that a worker needs no shared folder."""
    with tempfile.TemporaryDirectory() as folder:
        cwd = Path(folder)
        for path, content in job.inputs.items():
            (cwd / path).parent.mkdir(parents=True, exist_ok=True)
            (cwd / path).write_bytes(content)
        # Jobs run side by side, so each keeps to one thread.
        env = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1") | {"PAPERLIB_DATA": str(cwd / "data")}
        executed = execute_notebook(cwd / job.notebook, job.parameters, cwd, env)
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr(zipfile.ZipInfo(job.executed), nbformat.writes(executed))
            for file in sorted(filter(Path.is_file, (cwd / OUT).rglob("*"))):
                archive.writestr(zipfile.ZipInfo(file.relative_to(cwd / OUT).as_posix()), file.read_bytes())
        return packed.getvalue()
