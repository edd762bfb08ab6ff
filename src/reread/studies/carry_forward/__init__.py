"""Does carry-forward help? An agent does the same tool tasks with its reasoning kept and dropped."""
