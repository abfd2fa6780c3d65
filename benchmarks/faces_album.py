"""Time the first and the second `faces identify --name` of a directory, as whole commands.

Usage: python benchmarks/faces_album.py DIRECTORY PORTRAIT
"""

import os
import subprocess
import sys
import tempfile
import time


def time_command(home: str, *arguments: str) -> tuple[float, float, bytes]:
    """Run a face command with user directories in `home`; return wall time, CPU time and stdout."""
    environment = os.environ | {f"XDG_{kind}_HOME": home for kind in ("DATA", "CACHE", "STATE")}
    command = [sys.executable, "-m", "visionsub_apps", "faces", *arguments]
    start_time, start_cpu_s = time.perf_counter(), sum(os.times()[2:4])
    output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    return time.perf_counter() - start_time, sum(os.times()[2:4]) - start_cpu_s, output


def main(directory: str, portrait: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        time_command(home, "enroll", "Subject", portrait)
        runs = [time_command(home, "identify", directory, "--name", "Subject") for _ in range(2)]
    for label, (wall_s, cpu_s, output) in zip(("first", "second"), runs, strict=True):
        print(f"{label}: {wall_s:.2f} s, {cpu_s:.2f} s of CPU, {len(output.splitlines())} matches")
    print("identical output:", runs[0][2] == runs[1][2])


if __name__ == "__main__":
    main(*sys.argv[1:])
