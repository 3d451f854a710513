"""Has a worker ask Temporal for a new job only while it has a free slot."""

import asyncio
import threading
from collections.abc import Callable

from temporalio import worker


class WhileFree(worker.CustomSlotSupplier):
    """Allows one poll at a time. A claim takes its slot before the next poll is allowed."""

    def __init__(self, has_room: Callable[[], bool]) -> None:
        self._has_room = has_room
        self._polling = threading.Lock()  # Temporal releases it from a thread of its own

    def tuner(self) -> worker.WorkerTuner:
        unused = worker.FixedSizeSlotSupplier(2)
        return worker.WorkerTuner.create_composite(
            workflow_supplier=unused,
            activity_supplier=self,
            local_activity_supplier=unused,
            nexus_supplier=unused,
        )

    async def reserve_slot(self, ctx: worker.SlotReserveContext) -> worker.SlotPermit:
        while not (self._has_room() and self._polling.acquire(blocking=False)):
            await asyncio.sleep(0.05)
        return worker.SlotPermit()

    def try_reserve_slot(self, ctx: worker.SlotReserveContext) -> None:
        return None

    def mark_slot_used(self, ctx: worker.SlotMarkUsedContext) -> None:
        pass

    def release_slot(self, ctx: worker.SlotReleaseContext) -> None:
        self._polling.release()
