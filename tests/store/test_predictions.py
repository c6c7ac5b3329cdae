import subprocess
import sys

SCRIPT = """
import numpy as np, psutil
from drsweep.hub import parquet
from drsweep.store.predictions import Predictions, decode_predictions, encode_predictions
threads = psutil.Process().num_threads()
ids, grades = np.array(["a", "b"]), np.array([0, 1])
content = encode_predictions({"val": Predictions(ids, ids, ids, grades, grades, np.eye(2, dtype="f4"))})
assert decode_predictions(content, "val", "").photo.tolist() == parquet.decode(content)["photo"].to_pylist()
assert psutil.Process().num_threads() == threads
"""


def test_reading_parquet_starts_no_thread_that_could_abort_python_at_exit():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
