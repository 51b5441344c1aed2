"""Writing Spotify listening logs for tests, and reading back what a lake stored of them.

`plays` is a DataFrame of a log, with a row for each track that was played in a session.
"""

import io
import tarfile

import pandas as pd

# All that Spotify's test set shows of the second half of a session.
VISIBLE_COLUMNS = ["session_id", "session_position", "session_length", "track_id_clean"]
# Booleans that the logs write as 0 and 1. They write the others as False and True.
NUMERIC_FLAGS = ["context_switch", "no_pause_before_play", "short_pause_before_play", "long_pause_before_play"]


def in_second_half(plays):
    """Return whether each play is in the second half of its session, the half whose skips are predicted."""
    return plays["session_position"] * 2 > plays["session_length"]


def save(plays, path, **options):
    """Write plays to a CSV file, and return its path. `options` go to `DataFrame.to_csv`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    plays.to_csv(path, index=False, **options)
    return path


def save_test_pair(plays, folder, name="0"):
    """Write plays as Spotify's test set has them, with each half of the sessions in its own file. Return the folder."""
    is_second_half = in_second_half(plays)
    save(plays[~is_second_half], folder / f"log_prehistory_{name}.csv.gz")
    save(plays.loc[is_second_half, VISIBLE_COLUMNS], folder / f"log_input_{name}.csv.gz")
    return folder


def archive(path, members):
    """Write a .tar or .tar.gz file, and return its path. `members` maps the names in it to their bytes."""
    mode = "w:gz" if path.suffix == ".gz" else "w"
    with tarfile.open(path, mode) as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return path


def stored_plays(lake, table="sessions"):
    """Read a table of sessions in the types that pandas gives the CSV log, so that the two can be compared."""
    plays = pd.read_parquet(f"{lake.url}/{table}").drop(columns="source")
    as_in_log = plays.astype(dict.fromkeys(NUMERIC_FLAGS, "Int8"))
    return pd.read_csv(io.StringIO(as_in_log.to_csv(index=False)))
