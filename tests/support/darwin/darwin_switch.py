"""Runs muxcore's macOS layer on Linux, on the stand-in kernel of `darwin_kernel.py`.

muxcore itself has no such switch, so its modules are patched as they are imported. The runner
ignores PYTHONPATH, so its patch is written into each launch's script.
"""

import os
import sys
from importlib.machinery import PathFinder

HERE = os.path.dirname(__file__)


def patch_imports():
    sys.meta_path.insert(0, _Patcher)


def patch_runner():
    import libsystem
    import runner

    _patch_libsystem(libsystem)
    runner.IS_LINUX, runner.libsystem = False, libsystem


def _patch_libsystem(libsystem):
    import darwin_kernel

    libsystem._libc = libsystem._select = darwin_kernel


def _patch_processes(processes):
    from muxcore.system import darwin, linux

    # The terminals and the locales are still those of Linux.
    darwin.terminal_path, darwin.UTF8_LOCALE = linux.terminal_path, linux.UTF8_LOCALE
    processes.kernel = darwin


def _patch_folder(folder):
    create = folder.LaunchFolder.create
    patch = f"sys.path.append({HERE!a})\nimport darwin_switch\ndarwin_switch.patch_runner()\n"

    def create_patched(self, *arguments, **options):
        line = create(self, *arguments, **options)
        script = self / folder.SCRIPT
        script.write_text(script.read_text().replace("import runner\n", f"import runner\n{patch}"))
        return line

    folder.LaunchFolder.create = create_patched


_PATCHES = {
    "muxcore.system.libsystem": _patch_libsystem,
    "muxcore.system.processes": _patch_processes,
    "muxcore.launches.folder": _patch_folder,
}


class _Patcher:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name not in _PATCHES or not (spec := PathFinder.find_spec(name, path)):
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module):
            execute(module)
            _PATCHES[name](module)

        spec.loader.exec_module = execute_and_patch
        return spec
