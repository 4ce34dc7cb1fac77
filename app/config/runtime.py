"""Limits on uploads, child processes, jobs and deliveries."""

from pydantic import Field, PositiveFloat, PositiveInt

from bop_audit.schemas.input_limits import MIB, InputLimits


class RuntimeSettings(InputLimits):
    max_concurrent_uploads: PositiveInt = 32
    upload_idle_seconds: PositiveFloat = 60
    min_upload_bytes_per_second: PositiveInt = 8192
    child_tasks: PositiveInt = 2
    child_memory_bytes: int = Field(2048 * MIB, ge=256 * MIB)  # an idle child has about 100 MiB
    child_seconds: PositiveFloat = 1800
    small_work_seconds: PositiveFloat = 0.5
    max_queued_jobs: PositiveInt = 1000
    worker_threads: PositiveInt = 2
    poll_seconds: PositiveFloat = 0.2
    lease_seconds: PositiveFloat = 20
    max_attempts: PositiveInt = 5
    shutdown_seconds: PositiveFloat = 20
    webhook_timeout_seconds: PositiveFloat = 15
    webhook_retry_seconds: PositiveFloat = 5
    webhook_give_up_seconds: PositiveFloat = 24 * 3600
