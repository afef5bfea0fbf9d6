import os
import subprocess
import sys

SCRIPT = """
import sys
import numpy as np
from kimbal_dsl.core.kernel import kernel

@kernel
def last(cells):
    return cells[len(cells) - 1]

print(last(np.arange(5)), len(last.stats.cache_hits), "scipy.linalg" in sys.modules)
"""


def test_a_kernel_is_compiled_once_unless_its_file_is_damaged(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}

    def run():
        return subprocess.check_output([sys.executable, script], env=environment, text=True).split()

    assert run()[:2] == ["4", "0"]
    [index] = tmp_path.rglob("*.nbi")
    index.write_bytes(index.read_bytes()[:40])
    assert run()[:2] == ["4", "0"]
    assert run() == ["4", "1", "False"]
