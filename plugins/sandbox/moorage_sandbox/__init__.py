"""Tasks for the pods of an OpenSandbox BatchSandbox."""

from moorage_sandbox.plugin import BatchSandbox

__all__ = ["BatchSandbox"]
