# whywait puts this file on PYTHONPATH as sitecustomize. It steps aside for the real one, and loads
# the observer if the program imports asyncio. Every Python, 2 included, must be able to parse it.
import sys

OBSERVER = "@OBSERVER@"
EXTENSION = "@EXTENSION@"


class AsyncioWatcher:
    """Finds no module itself: it only learns when asyncio has been loaded."""

    done = False

    def find_spec(self, name, path=None, target=None):
        if name != "asyncio" or self.done or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                # Other loaders may be shared between modules.
                if type(spec.loader).__name__ in ("SourceFileLoader", "SourcelessFileLoader"):
                    self.watch(spec.loader)
                return spec
        return None

    def watch(self, loader):
        def exec_module(module):
            del loader.exec_module
            loader.exec_module(module)
            self.done = True
            try:
                from importlib.machinery import SourceFileLoader

                observer = {"__name__": "whywait"}
                exec(SourceFileLoader("whywait", OBSERVER).get_code("whywait"), observer)
                observer["install"](EXTENSION)
            except Exception:
                return  # the recorder notices the silence, and tells the user

        loader.exec_module = exec_module


def step_aside():
    folder = __file__.rpartition("/")[0]
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    sys.path_importer_cache.pop(folder, None)
    if (3, 11) <= sys.version_info[:2] <= (3, 14) and sys.implementation.name == "cpython":
        sys.meta_path.insert(0, AsyncioWatcher())
    # Python 2 empties a module that nothing refers to.
    _alive = sys.modules.pop("sitecustomize")
    # If there is no other, the site module expects this very ImportError.
    __import__("sitecustomize")


step_aside()
