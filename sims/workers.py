"""Two workers against one on a study of about half a minute, their start included."""

import time

from common import square

import numpy as np

import locmds

if __name__ == "__main__":
    locmds.run(square(0.1, trials=2000), workers=1)
    seconds, rmse = {}, []
    for workers in (1, 2):
        began = time.perf_counter()
        rmse.append(locmds.run(square(0.1, trials=600_000), workers=workers).summary["rmse"])
        seconds[workers] = time.perf_counter() - began
    print(f"{seconds[1]:.1f} s and {seconds[2]:.1f} s: {seconds[1] / seconds[2]:.2f} times")
    print("The same RMSE:", np.array_equal(*rmse))
