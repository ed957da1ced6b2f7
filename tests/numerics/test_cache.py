import shutil
import subprocess
import sys

from locmds import arrays

CALLEE = "from locmds.arrays import formula\n@formula\ndef number(): return {}\n"
CALLER = """\
from locmds.arrays import kernel
from locmds.callee import number
@kernel
def answer(): return number()
print(answer(), len(answer.stats.cache_hits))
"""


def test_compiled_code_is_reused_until_a_callee_in_another_file_changes(tmp_path):
    package = tmp_path / "locmds"
    package.mkdir()
    (package / "__init__.py").touch()
    shutil.copy(arrays.__file__, package)
    (package / "caller.py").write_text(CALLER)
    printed = []
    for number in (1, 1, 22):
        (package / "callee.py").write_text(CALLEE.format(number))
        command = [sys.executable, "-c", "import locmds.caller"]
        printed.append(subprocess.check_output(command, cwd=tmp_path, text=True).split())
    assert printed == [["1", "0"], ["1", "1"], ["22", "0"]]
