"""Create `.venv` with the Python that `.python-version` names. This runs on any Python from 3.9.

If that Python is not on PATH, it is installed from conda-forge into `.python`.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VERSION = (ROOT / ".python-version").read_text().strip()
VENV_DIRECTORY, PYTHON_DIRECTORY = ROOT / ".venv", ROOT / ".python"
INSTALL_PROGRAM = """
import asyncio, sys, rattler

async def install(specification, prefix):
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [specification], virtual_packages=system)
    await rattler.install(records, target_prefix=prefix, show_progress=False)

asyncio.run(install(*sys.argv[1:]))
"""


def has_required_version(python: Path) -> bool:
    """Return whether `python` runs and has `VERSION`; a version manager's shim may do neither."""
    if not os.access(python, os.X_OK):
        return False
    result = subprocess.run([python, "--version"], capture_output=True, text=True)
    return result.stdout.startswith(f"Python {VERSION}.")


def install_python() -> Path:
    """Install Python with conda's installer library, which pip fetches, and return its path."""
    print(f"Installing Python {VERSION} from conda-forge into {PYTHON_DIRECTORY}", flush=True)
    specification = f"python {VERSION}.* *_cp{VERSION.replace('.', '')}"  # not free-threaded
    with tempfile.TemporaryDirectory() as directory:
        python = Path(directory, "bin/python")
        subprocess.run([sys.executable, "-m", "venv", directory], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "py-rattler"], check=True)
        subprocess.run([python, "-c", INSTALL_PROGRAM, specification, PYTHON_DIRECTORY], check=True)
    return PYTHON_DIRECTORY / "bin/python"


def main() -> None:
    programs = VENV_DIRECTORY / "bin"
    if has_required_version(programs / "python") and (programs / "pip").exists():
        return
    directories = [*map(Path, os.get_exec_path()), PYTHON_DIRECTORY / "bin"]
    candidates = [Path(sys.executable), *(path / f"python{VERSION}" for path in directories)]
    try:
        python = next(filter(has_required_version, candidates), None) or install_python()
        subprocess.run([python.resolve(), "-m", "venv", "--clear", VENV_DIRECTORY], check=True)
    except subprocess.CalledProcessError:
        sys.exit(
            f"{VENV_DIRECTORY} could not be created with Python {VERSION}; the cause is above. "
            f"Install that Python, with its venv module, and run: make PYTHON=python{VERSION}"
        )


if __name__ == "__main__":
    main()
