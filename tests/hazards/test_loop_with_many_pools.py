"""The end of a loop that has many pools."""

import asyncio

from hotpool import AsyncPool


def test_the_pools_share_one_search_and_still_wait_for_cancelled_tasks(monkeypatch):
    searches, destroyed, all_tasks = [], [], asyncio.all_tasks
    monkeypatch.setattr(asyncio, "all_tasks", lambda: searches.append(None) or all_tasks())
    pools = [AsyncPool(list, destroy=destroyed.append) for _ in range(50)]

    async def clean_up_when_cancelled():
        try:
            await asyncio.Future()
        finally:
            for pool in pools:
                await asyncio.sleep(0)
                async with pool.lease() as obj:
                    obj.append("used")

    async def main():
        task = asyncio.create_task(clean_up_when_cancelled())
        for pool in pools:
            await pool.add()
        await asyncio.sleep(0)
        return task

    asyncio.run(main())
    assert (len(searches), destroyed) == (1, [["used"]] * 50)
