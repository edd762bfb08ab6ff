"""Readers of spreadsheets. Each fills in a `Sheet`, and `workbook_content` writes the text."""
