"""A CSV of jobs, as people and spreadsheets save it, turned into Jobs."""

from moorage.offline.job_table.jobs import read_job_table

__all__ = ["read_job_table"]
