"""Work out a job's calls before paying for any, and fit them to a spending cap."""
