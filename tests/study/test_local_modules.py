"""A plugin's results belong to the user's modules that it imports, as much as to its own file."""

import importlib
import os
import shutil
import subprocess
import sys
import textwrap

import pytest

import jmsim as api
from jmsim.methods.plugins import loading as plugins
from tests.study.support import SCENARIO, jmsim, rows, run, scenario

pytestmark = pytest.mark.usefixtures("no_workers")

METHOD = "import jmsim\n{top}\n@jmsim.method('a'{files})\ndef mine(data):\n    {inside}\n    return {{'a': {value}}}\n"
INSERT = "import sys, pathlib\nsys.path.insert(0, str(pathlib.Path(__file__).parent / {!r}))\n"


def method(top="", inside="", value="helper.VALUE", files=""):
    return METHOD.format(top=top, inside=inside, value=value, files=files and f", files=[{files!r}]")


# Each has the plugin, the file that holds the value, and any other files.
LAYOUTS = {
    "beside": (method("import helper"), "helper.py", {}),
    "listed under files": (method("import helper", files="helper.py"), "helper.py", {}),
    "inside the function": (method(inside="import helper"), "helper.py", {}),
    "through another": (method("import helper"), "deep.py", {"helper.py": "from deep import VALUE"}),
    "inside another's function": (
        method("import helper", value="helper.get()"),
        "deep.py",
        {"helper.py": "def get():\n    import deep\n    return deep.VALUE"},
    ),
    "package": (method("import helper"), "helper/deep.py", {"helper/__init__.py": "from .deep import VALUE"}),
    "plain folder": (method("from lib import helper"), "lib/helper.py", {}),
    "plain folders inside the function": (method(inside="from lib.more import helper"), "lib/more/helper.py", {}),
    "added to the path": (method(INSERT.format("lib") + "import helper"), "lib/helper.py", {}),
    "above the plugin": (method(INSERT.format("../lib"), inside="import helper"), "../lib/helper.py", {}),
    "by name": (method("import importlib", inside="helper = importlib.import_module('helper')"), "helper.py", {}),
    "by a computed name": (method(inside="helper = __import__('HELPER'.lower())", files="helper.py"), "helper.py", {}),
    "data that a module reads": (
        method("import helper", files="value.txt"),
        "value.txt",
        {"helper.py": "VALUE = int(open(__file__.replace('helper.py', 'value.txt')).read()[-1])"},
    ),
}


def write(folder, layout, value):
    text, holder, others = LAYOUTS[layout]
    for name, content in {"mine.py": text, holder: f"VALUE = {value}", **others}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder / "mine.py"


def estimates(plugin, out, replicates=2):
    options = {"methods": ["mine"], "replicates": replicates, "jobs": 1, "progress": False}
    return api.run(SCENARIO, out=out, plugins=[plugin], **options).estimates()["estimate"].to_pylist()


@pytest.fixture
def importable(tmp_path, monkeypatch):
    """A folder on this process's own path."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield tmp_path
    for name in ("helper", "deep"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_after_a_module_is_edited_every_replicate_comes_from_the_new_code(tmp_path, layout):
    search_path = list(sys.path)
    assert estimates(write(tmp_path / "code", layout, 1), tmp_path) == [1, 1]
    assert estimates(write(tmp_path / "code", layout, 2), tmp_path, replicates=4) == [2, 2, 2, 2]
    assert sys.path == search_path and "helper" not in sys.modules


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_modules_travel_with_the_plugin_and_a_copy_is_the_same_method(tmp_path, layout):
    (plugin,) = plugins.load(write(tmp_path / "project/code", layout, 1)).values()
    shutil.rmtree(tmp_path / "project")
    with plugin.code.opened() as function:
        assert function({}) == {"a": 1}
    assert plugins.load(plugin.code.copy(tmp_path / "copy"))["mine"].digest == plugin.digest


def test_workers_run_the_modules_too(tmp_path, small_tasks):
    file = scenario(tmp_path, methods=["mine"], replicates=60)
    run(file, "--plugin", write(tmp_path / "code", "through another", 3), "--jobs", 2)
    assert rows(tmp_path / "study")["estimate"].to_pylist() == [3] * 60


def test_comments_and_files_that_are_not_imported_run_nothing_again(tmp_path, computed):
    estimates(plugin := write(tmp_path, "beside", 1), tmp_path)
    (tmp_path / "helper.py").write_text("# A comment.\nVALUE  =  1\n")
    (tmp_path / "unrelated.py").write_text("VALUE = 2")
    assert estimates(plugin, tmp_path) == [1, 1] and len(computed) == 2


def test_a_module_that_the_caller_has_imported_is_read_again_and_left_as_it_was(importable):
    write(importable, "beside", 1)
    helper = importlib.import_module("helper")
    assert estimates(write(importable, "beside", 2), importable) == [2, 2]
    assert sys.modules["helper"] is helper and helper.VALUE == 1


def test_a_module_that_cannot_be_foreseen_is_refused_with_a_remedy_that_works(importable):
    plugin, inside = write(importable, "beside", 1), "helper = __import__('HELPER'.lower())"
    file = scenario(importable, methods=["mine"])
    plugin.write_text(method(inside=inside))
    assert "import 'helper' at the top of the plugin" in " ".join(run(file, "--plugin", plugin).stdout.split())
    plugin.write_text(method("import helper", inside=inside))
    assert estimates(plugin, importable) == [1, 1]


def test_an_installed_module_is_not_hidden_by_a_file_beside_the_plugin(tmp_path):
    (tmp_path / "colorsys.py").write_text("ONE_THIRD = 7")
    (tmp_path / "mine.py").write_text(method("import colorsys", value="colorsys.ONE_THIRD"))
    assert estimates(tmp_path / "mine.py", tmp_path) == [1 / 3] * 2


def test_a_function_belongs_to_the_modules_that_it_uses_as_they_are_in_memory(importable):
    write(importable, "through another", 1)
    helper = importlib.import_module("helper")

    @api.method("a")
    def mine(data):
        return {"a": helper.VALUE}

    assert estimates(mine, importable) == [1, 1]
    helper.VALUE = 2
    assert estimates(mine, importable, replicates=3) == [2, 2, 2]


def test_a_function_belongs_to_a_module_that_it_imports_when_called(importable):
    @api.method("a")
    def mine(data):
        import helper

        return {"a": helper.VALUE}

    for value in (1, 2):
        write(importable, "through another", value)
        assert estimates(mine, importable) == [value] * 2


def test_a_function_may_use_a_module_that_cannot_be_pickled(importable):
    @api.method("a")
    def mine(data):
        return {"a": helper.VALUE}

    for value in (1, 2):
        (importable / "helper.py").write_text(f"import threading\nLOCK = threading.Lock()\nVALUE = {value}")
        helper = importlib.reload(importlib.import_module("helper"))
        assert estimates(mine, importable) == [value] * 2


def test_a_module_that_goes_with_a_function_still_shares_its_globals_with_its_own_functions(importable):
    (importable / "helper.py").write_text("VALUE = 1\ndef get(): return VALUE")
    helper = importlib.import_module("helper")

    @api.method("a")
    def mine(data):
        helper.VALUE = 5
        return {"a": helper.get()}

    assert estimates(mine, importable) == [5, 5] and helper.VALUE == 1


def test_a_function_may_use_a_package_that_imports_its_parts_when_called(importable):
    write(importable, "package", 3)
    (importable / "helper/__init__.py").write_text("def get():\n    from . import deep\n    return deep.VALUE")
    helper = importlib.import_module("helper")

    @api.method("a")
    def mine(data):
        return {"a": helper.get()}

    assert estimates(mine, importable) == [3, 3]


def test_a_function_may_use_a_modules_cached_function(importable):
    @api.method("a")
    def mine(data):
        return {"a": get()}

    for value in (1, 2):
        (importable / "helper.py").write_text(f"import functools\n@functools.cache\ndef get(): return {value}")
        get = importlib.reload(importlib.import_module("helper")).get
        assert estimates(mine, importable) == [value] * 2


def test_a_scripts_function_belongs_to_its_globals(tmp_path):
    script = f"""
        import jmsim
        from helper import double

        @jmsim.method("a")
        def mine(data):
            return {{"a": double(VALUE)}}

        for VALUE in (1, 2):
            results = jmsim.run({SCENARIO}, plugins=[mine], methods=["mine"], replicates=1 + VALUE)
            print(*results.estimates()["estimate"].to_pylist())
    """
    (tmp_path / "helper.py").write_text("def double(x): return 2 * x")
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "2.0 2.0\n4.0 4.0 4.0\n", done.stderr


def test_a_package_that_is_installed_for_editing_is_followed_into_its_modules(tmp_path, monkeypatch):
    (info := tmp_path / "site/rival-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: rival\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[jmsim.methods]\nrival = mine:mine\n")
    for value in (1, 2):
        write(tmp_path / "checkout", "through another", value)
        monkeypatch.syspath_prepend(tmp_path / "site")
        monkeypatch.syspath_prepend(tmp_path / "checkout")
        jmsim("run", scenario(tmp_path, methods=["rival"], replicates=2), "--out", tmp_path)
        assert rows(tmp_path / "study")["estimate"].to_pylist() == [value] * 2


REACHED = {
    "registry": ("ALL = []\ndef register(f):\n    ALL.append(f)\n    return f\n@register", "ALL[0]"),
    "by name": ("", "globals()['base']"),
}


@pytest.mark.parametrize("how", REACHED)
def test_a_method_belongs_to_another_that_it_reaches_without_naming_it(tmp_path, how):
    above, base = REACHED[how]
    for value in 1, 2:
        other = f"{above}\n@jmsim.method('a')\ndef base(data): return {{'a': {value}}}"
        (tmp_path / "mine.py").write_text(method(other, value=f"{base}(data)['a']"))
        assert estimates(tmp_path / "mine.py", tmp_path, 2 * value) == [value] * 2 * value


def test_a_method_belongs_to_the_files_of_another_that_it_calls(tmp_path):
    read = "int(open(__file__.replace('mine.py', 'v.txt')).read())"
    other = f"@jmsim.method('a', files=['v.txt'])\ndef base(data): return {{'a': {read}}}"
    (tmp_path / "mine.py").write_text(method(other, value="base(data)['a']"))
    for value in 1, 2:
        (tmp_path / "v.txt").write_text(str(value))
        assert estimates(tmp_path / "mine.py", tmp_path, 2 * value) == [value] * 2 * value


def test_a_function_that_uses_a_set_of_texts_is_the_same_method_in_every_session(tmp_path):
    script = method("NAMES = {'a', 'b', 'c', 'd', 'e'}", value="len(NAMES) + ('f' in {'f', 'g', 'h'})")
    script += "from jmsim.methods.plugins import loading\nprint(loading.load(mine)['mine'].digest)"
    digests = {
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(digests) == 1
