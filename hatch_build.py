"""Compile each module that has a .pxd beside it. In a clone, run this file after changing one.

The modules are plain Python, and a .pxd only gives their variables C types. So where there is no
C compiler they run as they are.
"""

import os
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from Cython.Build import cythonize
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension
from setuptools.errors import CCompilerError, PlatformError

DIRECTIVES = {
    "annotation_typing": False,  # or `int` would mean Python's own
    "infer_types": True,
    "initializedcheck": False,
    "overflowcheck": True,  # A number never wraps where Python's would have grown.
}


def compile_modules(folder: str, in_place: bool) -> dict[str, str]:
    """Gives each library's file, and its path in a wheel. What is up to date is left alone."""
    modules, packages = [], {}
    for pxd in sorted(Path().glob("plugins/*/rota_*/**/*.pxd")):
        parts = pxd.with_suffix("").parts
        packages[parts[2]] = os.path.join(*parts[:3])
        source = pxd.with_suffix(".pyx" if pxd.with_suffix(".pyx").exists() else ".py")
        flags = ["-O2", "-g0"]
        modules.append(Extension(".".join(parts[2:]), [str(source)], extra_compile_args=flags))
    modules = cythonize(
        modules,
        include_path=[os.path.dirname(package) for package in packages.values()],
        build_dir=folder,
        compiler_directives=DIRECTIVES,
        quiet=True,
    )
    distribution = Distribution({"ext_modules": modules, "package_dir": packages})
    distribution.get_command_obj("build").build_base = folder
    build = distribution.get_command_obj("build_ext")
    build.inplace, build.parallel = in_place, os.cpu_count()
    build.ensure_finalized()
    build.run()
    return {build.get_ext_fullpath(m.name): build.get_ext_filename(m.name) for m in modules}


class CompileHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = TemporaryDirectory()
        try:
            libraries = compile_modules(self._folder.name, in_place=version == "editable")
        except (CCompilerError, PlatformError) as error:
            self.app.display_warning(f"rota is not compiled, so replays will be slower: {error}")
            return
        if version != "editable":
            build_data["force_include"].update(libraries)
            build_data["pure_python"], build_data["infer_tag"] = False, True

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()


if __name__ == "__main__":
    with chdir(Path(__file__).parent):
        compile_modules("build", in_place=True)
