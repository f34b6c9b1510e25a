# The single-file binary. Build it with scripts/build.
import shutil
import subprocess
import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

root = Path(SPECPATH).parent

# Commands, operations, pages and plugins are imported by name, and attrs and trio import parts of
# themselves lazily, so none of these can be found by reading import statements.
by_name = [*collect_submodules("buzznode", on_error="raise"), *collect_submodules("attr"), *collect_submodules("attrs")]

analysis = Analysis(
    [str(root / "buzznode" / "__main__.py")],
    pathex=[str(root)],
    datas=[
        *collect_data_files("buzznode"),
        (str(root / "schema.sql"), "buzznode/store"),
        *copy_metadata("genai-prices"),
    ],
    hiddenimports=[*by_name, "coincurve._cffi_backend"],
    excludes=(Path(SPECPATH) / "excludes.txt").read_text().split(),
)


def stripped(name, source, kind):
    """Every launch unpacks these, so their symbols cost time. strip breaks a wheel's patched libraries."""
    if sys.platform != "linux" or kind == "SYMLINK" or ".libs" in source or name.startswith("PIL"):
        return name, source, kind
    copy = Path(workpath, "stripped", name)
    copy.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["strip", "--strip-unneeded", shutil.copyfile(source, copy)], check=True)
    return name, str(copy), kind


binaries = [stripped(*binary) for binary in analysis.binaries]
EXE(PYZ(analysis.pure), analysis.scripts, binaries, analysis.datas, name="buzznode", upx=False)
