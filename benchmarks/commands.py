"""What each command costs when it has next to nothing to do."""

from pathlib import Path

from benchmarks.process import JMSIM, measure
from benchmarks.speed import duration

FILE = "configs/lme_cox.yaml"


def start_up(folder: Path) -> list[list[str]]:
    """On real input, since `--help` skips a command's imports. Each may read what an earlier one wrote."""
    data, fit, null, table = (folder / name for name in ("data.csv", "fit.json", "null.json", "table.csv"))
    study, little = folder / "lme_cox", ("--methods=jm", "--replicates=2")
    table.write_text("replicate,method,truth,estimate,se\n1,a,0,0.1,1\n2,a,0,-0.2,1\n")
    commands = {
        "init": [folder / "study.yaml"],
        "schema": [],
        "check": [FILE, "--set=methods=[jm]"],
        "run": [FILE, *little, "--jobs=1", f"--out={folder}"],
        "status": [study],
        "report": [study],
        "clean": [study],
        "submit": [FILE, *little, "--shards=2", "--dry-run", f"--out={folder / 'submitted'}"],
        "summarize": [table],
        "simulate": [FILE, f"--out={data}"],
        "explore": [FILE, data],
        "fit": [FILE, data, "--method=jm", f"--out={fit}"],
        "lrt": [null, fit],
        "contrast": [fit, "2 * z.coef.t"],
        "predict": [fit, data, "--landmark=0.5", "--times=1"],
        "accuracy": [fit, data, "--landmark=0.5", "--horizon=1"],
        "diagnose": [fit, data],
    }
    rows = []
    for name, arguments in commands.items():
        if name == "lrt":
            measure(*JMSIM, "fit", FILE, data, "--method=jm", "--set=model.correlated=[]", f"--out={null}")
        run = measure(*JMSIM, name, *arguments)
        rows.append([f"`jmsim {name}`, a tiny job", f"{duration(run.cpu)}, {run.megabytes:.0f} MB", ""])
    return rows


ROWS = {"commands": start_up}
