"""What reread keeps on disk: the SQLite layer, the journal and the reasoning stores."""
