"""Load text or files as a query does, and run SQL on them with no model."""

from reread.documents import read_documents
from reread.selection.query.database import Database
from reread.selection.query.tables import find_tables


def database(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Database(find_tables(read_documents([folder / name for name in files], lambda warning: None)))


def places(finding):
    return [each.place.rpartition("/")[2] for each in finding.citations]
