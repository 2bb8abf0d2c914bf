"""A command replaces its own earlier output, and no other file."""

import io
import os
import shlex
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

from jmsim.cli.main import main
from jmsim.study.store import files

pytestmark = pytest.mark.usefixtures("bare_figures")

CONFIGS = Path(__file__).parents[2] / "configs"
PREDICT = "predict fit.json d.csv --landmark 1 --id 1 --draws 0"
POWER = "power s.yaml --parameter death.coef.arm --methods logrank --set truth.death.coef.arm=-2 --mcse 0.1 --jobs 1"
COX = "--set model.events.death.baseline=unspecified"
TEXTS = ("txt", "md", "tex", "csv")
# A command, an option that changes what it writes, and the file's ending.
COMMANDS = [
    *(("simulate s.yaml --out", "--set model.markers.z.response=y", end) for end in ("csv", "parquet")),
    ("fit s.yaml d.csv --out", "--method jm,nts", "json"),
    ("fit s.yaml d.csv --method jm,nts --out", "--method jm", "json"),
    (f"fit s.yaml d.csv {COX} --baseline", "--method cox", "csv"),
    ("fit centres.yaml centres.csv --clusters", "--set level=0.9", "csv"),
    *((f"{PREDICT} --times 2 --out", "--times 3", end) for end in ("txt", "csv", "parquet")),
    (f"{PREDICT.replace('fit.json', 'mixed.json')} --times 2 --out", "--times 3", "csv"),
    *((f"{PREDICT} --times 2 --plot", "--times 3", end) for end in ("png", "pdf", "svg")),
    *(("report results/s --out", "--method jm", end) for end in (*TEXTS, "html")),
    *(("report results/s --common --reference jm --out", "--parameter sigma", end) for end in TEXTS),
    *(("report results/unfinished --out", "--format text", end) for end in TEXTS[1:]),
    *(("report results/s --compare paper.csv --out", "--format text", end) for end in (*TEXTS[1:], "html")),
    *(("summarize results/s/estimates --out", "--method jm", end) for end in TEXTS),
    ("summarize results/s/estimates --common --reference jm --out", "--measures bias", "txt"),
    ("diagnose fit.json --out", "--seed 2", "html"),
    ("diagnose fit.json --residuals", "--seed 2", "csv"),
    ("diagnose fit.json --curves", "--level 0.9", "parquet"),
    ("explore s.yaml d.csv --plot", "--width 2", "svg"),
    (f"{POWER} --out", "--target 0.8", "json"),
    (f"{POWER} --figure", "--target 0.8", "pdf"),
]


def run(command, code=0):
    result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def refused(command, path):
    before = path.read_bytes()
    return "--force" in run(f"{command} {path}", code=2).stderr and path.read_bytes() == before


def users_own(ending):
    buffer = io.BytesIO()
    if ending == "parquet":
        pq.write_table(pa.table({"id": [1], "t": [0.0], "z": [1.5]}), buffer)
    elif ending in ("png", "pdf", "svg"):
        Figure().savefig(buffer, format=ending, dpi=300)
    return buffer.getvalue() or b"id,t,z\n1,0.0,1.5\n"


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("outputs"))
        shutil.copy(CONFIGS / "phmm_centres.yaml", "centres.yaml")
        Path("paper.csv").write_text("parameter,method,estimate,replicates\nvalue(z),jm,0.7,500\n")
        run("init s.yaml")
        run("simulate s.yaml --set design.N=60 --out d.csv")
        run("simulate centres.yaml --out centres.csv")
        run("fit s.yaml d.csv --out fit.json")
        run("fit s.yaml d.csv --method mixed --out mixed.json")
        run("run s.yaml --replicates 3 --jobs 1")
        run("run s.yaml --replicates 4 --jobs 1 --set name=unfinished --shard 1/2")
        yield


@pytest.mark.parametrize(("command", "change", "ending"), COMMANDS)
def test_a_users_file_is_replaced_only_by_force_and_the_commands_own_freely(command, change, ending, tmp_path):
    path = tmp_path / f"mine.{ending}"
    path.write_bytes(users_own(ending))
    assert refused(command, path)
    run(f"{command} {path} --force")
    first = path.read_bytes()
    run(f"{command} {path} {change}")
    assert path.read_bytes() != first


def test_data_are_kept_however_like_simulated_ones_they_look(tmp_path):
    run(f"simulate s.yaml --out {(path := tmp_path / 'pilot.csv')}")
    path.write_text(run("simulate s.yaml --replicate 2").stdout)
    assert refused("simulate s.yaml --out", path)
    run(f"simulate s.yaml --replicate 2 --out {path}")  # Nothing is lost by writing the same again.
    run(f"simulate s.yaml --replicate 3 --out {path}")


def test_output_of_another_kind_is_kept():
    assert refused("report results/s --out", Path("d.csv"))
    assert refused(f"{POWER} --out", Path("fit.json"))
    assert refused("report results/s --out", Path("fit.json"))


@pytest.mark.parametrize(("command", "change", "ending"), COMMANDS[::5])
def test_output_that_was_edited_by_one_byte_is_the_users(command, change, ending, tmp_path):
    run(f"{command} {(path := tmp_path / f'out.{ending}')}")
    path.write_bytes(path.read_bytes() + b" ")
    assert refused(command, path)


def test_a_copy_of_output_is_the_users(tmp_path):
    run(f"fit s.yaml d.csv --out {tmp_path / 'fit.json'}")
    assert refused("fit s.yaml d.csv --method nts --out", shutil.copy(tmp_path / "fit.json", tmp_path / "final.json"))


def test_output_that_is_open_in_another_program_is_kept_and_the_new_is_saved_beside_it(tmp_path, monkeypatch):
    run(f"fit s.yaml d.csv --out {(path := tmp_path / 'fit.json')}")
    before, replace = path.read_bytes(), os.replace

    def as_on_windows(source, target):
        if target == path:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    monkeypatch.setattr(files, "PAUSES", ())
    result = run(f"fit s.yaml d.csv --method nts --format json --out {path}", code=1)
    assert f"{path} is open in another program" in result.stderr and str(tmp_path / "fit-2.json") in result.stderr
    assert (path.read_bytes(), (tmp_path / "fit-2.json").read_text()) == (before, result.stdout)


@pytest.mark.parametrize("ending", ["txt", "md", "tex"])
@pytest.mark.parametrize("text", ["Results\n=======\n\n{}", "## Results\n\n{}", "{}\nWe conclude.\n"])
def test_a_manuscript_that_quotes_a_report_is_kept(ending, text, tmp_path):
    run(f"report results/s --out {(path := tmp_path / f'paper.{ending}')}")
    path.write_text(text.format(path.read_text()))
    assert refused("report results/s --out", path)


def test_an_edited_figure_in_the_folder_of_figures_is_kept(tmp_path):
    command = f"report results/s --parameter sigma --figure-format svg --figures {tmp_path}"
    run(command)
    run(f"{command} --method jm")
    (edited := next(tmp_path.iterdir())).write_bytes(content := users_own("svg"))
    assert "--force" in run(command, code=2).stderr
    assert edited.read_bytes() == content


def test_an_empty_file_such_as_mktemp_makes_is_filled(tmp_path):
    (path := tmp_path / "tmp.x7Qe").touch()
    run(f"fit s.yaml d.csv --out {path}")
    assert path.read_text() == Path("fit.json").read_text()


def test_not_even_force_replaces_an_input():
    assert "is an input" in run("fit s.yaml d.csv --out d.csv --force", code=2).stderr
