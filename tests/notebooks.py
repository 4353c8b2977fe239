"""Run a notebook in a new kernel. As a script, run them all and keep their outputs."""

import os
import sys
import tempfile
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager as KernelManager
from nbclient import NotebookClient

NOTEBOOKS = sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb"))


def executed(path):
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(
            notebook, record_timing=False, resources={"metadata": {"path": folder}}
        )
        client.km = KernelManager(transport="ipc", ip=f"{folder}/kernel")  # it opens no port
        # The kernel is whichever `python` comes first, and must be this one.
        search = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        return client.execute(cleanup_kc=True, env=os.environ | {"PATH": search})


if __name__ == "__main__":
    os.environ["STEPGAP_CALIBRATION"] = "built-in"
    for path in NOTEBOOKS:
        nbformat.write(executed(path), path)
