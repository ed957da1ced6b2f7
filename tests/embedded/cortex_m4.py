"""Build exported C for a Cortex-M4, and run its self-test under QEMU."""

import re
import subprocess

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wdouble-promotion", "-Werror"]
_GCC = [
    "arm-none-eabi-gcc",
    "-mcpu=cortex-m4",
    "-mthumb",
    "-mfloat-abi=hard",
    "-mfpu=fpv4-sp-d16",
    "-Os",
]
_QEMU = ["qemu-system-arm", "-M", "mps2-an386", "-nographic", "-semihosting", "-kernel", "test.elf"]
_START = """
extern void _start(void);
static void reset(void) {
    *(volatile unsigned *)0xE000ED88 |= 0xF << 20; /* switch the FPU on */
    _start();
}
__attribute__((section(".vectors"), used)) static void *const vectors[] = {(void *)0x20010000, reset};
"""


def run(folder, *command):
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, timeout=120, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build(folder):
    """The bytes of code and constants, and of stack if every function were live at once."""
    run(folder, *_GCC, *STRICT, "-fstack-usage", "-c", "locmds.c")
    (folder / "start.c").write_text(_START)
    link = ["--specs=rdimon.specs", "-Wl,--section-start=.vectors=0", "-lm", "-o", "test.elf"]
    run(folder, *_GCC, "start.c", "selftest.c", "locmds.o", *link)
    code, data = map(int, run(folder, "arm-none-eabi-size", "locmds.o").split()[6:8])
    return code + data, sum(
        map(int, re.findall(r"\t(\d+)\tstatic", (folder / "locmds.su").read_text()))
    )


def selftest(folder, *options):
    return run(folder, *_QEMU, *options)
