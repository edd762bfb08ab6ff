"""Read files into documents, which keep their text and its places."""

from reread.documents.document import Document, Place, Section, join_documents
from reread.documents.inputs import Inputs, Source, read_documents, read_inputs, read_text
from reread.documents.read_context import ReadProgress, Skipped
from reread.documents.text import decode_text

__all__ = [
    "Document",
    "Inputs",
    "Place",
    "ReadProgress",
    "Section",
    "Skipped",
    "Source",
    "decode_text",
    "join_documents",
    "read_documents",
    "read_inputs",
    "read_text",
]
