"""Checks that the compiler kept the sums of each x86 matrix micro-kernel in place, in their registers.

Nothing else shows it when g++ shuffles or spills them: the results are right, and a twentieth slower.

Usage: check_inner_loops.py LIBRARY
"""

import platform
import re
import subprocess
import sys
from collections.abc import Iterator

# Tiles of three rows or fewer serve only products that short, which wait for their weights.
KERNEL = re.compile(r"avx(2|512)::.*multiply_tiles<[4-9],[^>]*>")
JUMP = re.compile(r"j\w+ +([0-9a-f]+)")
WASTE = re.compile(r"vmov[au]ps +%[yz]mm\d+,|\(%rsp\).*%[yz]mm")


def unrolled_loops(function: str) -> Iterator[list[str]]:
    """The innermost loops that prefetch, from a function as objdump prints it."""
    fields = (line.split(":\t") for line in function.splitlines()[1:])
    code = [(int(address, 16), text) for address, text in fields]
    for address, text in code:
        if jump := JUMP.match(text):
            body = [each for at, each in code if int(jump[1], 16) <= at < address]
            if any("prefetch" in each for each in body) and not any(JUMP.match(each) for each in body):
                yield body


def problems(disassembly: str) -> list[str]:
    found, loops = [], 0
    for function in disassembly.split("\n\n"):
        if name := KERNEL.search(function.partition("\n")[0]):
            for body in unrolled_loops(function):
                loops += 1
                if waste := sum(bool(WASTE.search(each)) for each in body):
                    found.append(f"{name[0]}: {waste} of {len(body)} instructions move or spill a vector")
    return found if loops else ["found no loop of a micro-kernel"]


def main() -> int:
    if platform.machine() != "x86_64":
        print("only x86-64 has micro-kernels to check")
        return 0
    command = ["objdump", "--disassemble", "--demangle", "--no-show-raw-insn", sys.argv[1]]
    found = problems(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    for problem in found:
        print(problem, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
