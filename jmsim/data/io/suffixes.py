"""Which format a file's name stands for."""

from pathlib import Path

EXCEL = (".xlsx", ".xlsm")
R = (".rds", ".rdata", ".rda")
STATISTICAL = {
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
    ".sav": "read_sav",
    ".zsav": "read_sav",
}
FORMATS = (*EXCEL, *R, *STATISTICAL)
UNREADABLE = (".xls", ".xlsb", ".ods", ".numbers", ".gz", ".zip")


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")
