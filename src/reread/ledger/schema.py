"""The ledger's file. `log` is the truth and only grows; the rest is computed from it or from documents."""

from reread.storage.database import Format

_LOG = (
    # A correction holds the whole new form of the event that it corrects (`op` is null once that is
    # withdrawn) and shares its position, so that the latest row at each position is the one that counts.
    """CREATE TABLE log (
        id INTEGER PRIMARY KEY, position TEXT NOT NULL, time INTEGER NOT NULL, source TEXT NOT NULL,
        op TEXT, key TEXT NOT NULL, value, from_key TEXT, modulus,
        kind TEXT NOT NULL, target INTEGER, corrects INTEGER, idempotency_key TEXT, checksum INTEGER NOT NULL
    )""",
    "CREATE INDEX log_order ON log (position)",
    "CREATE INDEX log_corrections ON log (corrects) WHERE corrects IS NOT NULL",
    "CREATE UNIQUE INDEX log_retries ON log (idempotency_key) WHERE idempotency_key IS NOT NULL",
    """CREATE VIEW timeline AS
        SELECT coalesce(corrects, id) AS event, * FROM log WHERE op IS NOT NULL AND NOT EXISTS (
            SELECT 1 FROM log AS later
            WHERE later.corrects = coalesce(log.corrects, log.id) AND later.id > log.id
        )""",
)

_FOLD = (
    "CREATE TABLE head (last_id INTEGER NOT NULL, since_checkpoint INTEGER NOT NULL)",
    "INSERT INTO head VALUES (0, 0)",
    "CREATE TABLE state (key TEXT PRIMARY KEY, value NOT NULL, event INTEGER NOT NULL) WITHOUT ROWID",
    """CREATE TABLE checkpoints (
        id INTEGER PRIMARY KEY, position TEXT NOT NULL, last_event INTEGER, invalidated_by INTEGER
    )""",
    "CREATE INDEX checkpoints_valid ON checkpoints (position) WHERE invalidated_by IS NULL",
    # Only the keys written since the checkpoint before, so that its cost does not grow with the state.
    """CREATE TABLE checkpoint_values (
        key TEXT NOT NULL, checkpoint INTEGER NOT NULL, value, event INTEGER, PRIMARY KEY (key, checkpoint)
    ) WITHOUT ROWID""",
)

_TRACKING = (
    """CREATE TABLE documents (
        id INTEGER PRIMARY KEY, rank INTEGER NOT NULL, path TEXT NOT NULL, name TEXT NOT NULL,
        length INTEGER NOT NULL, digest TEXT NOT NULL
    )""",
    """CREATE TABLE readings (
        document INTEGER NOT NULL, start INTEGER NOT NULL, reading TEXT NOT NULL,
        PRIMARY KEY (document, start)
    )""",
    """CREATE TABLE tracked (
        event INTEGER PRIMARY KEY, document INTEGER NOT NULL, start INTEGER NOT NULL, what TEXT NOT NULL,
        source TEXT NOT NULL
    )""",
    "CREATE TABLE answers (prompt TEXT PRIMARY KEY, answer TEXT NOT NULL)",
)

FORMAT = Format("ledger", b"RRlg", [(*_LOG, *_FOLD, *_TRACKING)])

START, END = "", "~"  # before and after every position


def position_of(id: int, before: str = END) -> str:
    """Text that sorts just ahead of `before`, and after all that was put ahead of it earlier."""
    return f"{before[:-1]}{id:010x}~"
