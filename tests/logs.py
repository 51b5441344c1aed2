"""Listening logs to test with."""

import io
import tarfile

import pandas as pd

VISIBLE_COLUMNS = ["session_id", "session_position", "session_length", "track_id_clean"]


def in_second_half(plays):
    return plays["session_position"] * 2 > plays["session_length"]


def save(plays, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    plays.to_csv(path, index=False, **options)
    return path


def save_test_pair(plays, folder, name="0"):
    later = in_second_half(plays)
    save(plays[~later], folder / f"log_prehistory_{name}.csv.gz")
    save(plays.loc[later, VISIBLE_COLUMNS], folder / f"log_input_{name}.csv.gz")
    return folder


def archive(path, members):
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return path


def stored_plays(lake, table="sessions"):
    """In the types that pandas gives the CSV file."""
    plays = pd.read_parquet(f"{lake.url}/{table}").drop(columns="source")
    flags = [name for name in plays if "pause" in name or "switch" in name]
    return pd.read_csv(io.StringIO(plays.astype(dict.fromkeys(flags, "Int8")).to_csv(index=False)))
