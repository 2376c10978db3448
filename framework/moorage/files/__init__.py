"""The one place that reads users' YAML and JSON, and reads it as kubectl does."""

from moorage.files.documents import Document, parse_documents, read_documents, read_file

__all__ = ["Document", "parse_documents", "read_documents", "read_file"]
