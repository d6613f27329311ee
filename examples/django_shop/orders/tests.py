from contextlib import suppress

from django.core import mail
from django.db import transaction
from django.test import TestCase
from shop.jobs import app

from orders.models import Order
from orders.tasks import confirm, count_confirmed
from rerail.django import enqueue_on_commit


class OrderTests(TestCase):
    def test_order_is_confirmed_once_even_if_its_job_runs_twice(self):
        with app.testing() as t:
            with self.captureOnCommitCallbacks(execute=True):
                self.client.post("/orders", {"email": "ann@example.com"})
            [job] = t.drain()
            t.run(job, attempt=2)
        self.assertTrue(Order.objects.get().confirmed)
        self.assertEqual(len(mail.outbox), 1)

    def test_rollback_sends_no_job(self):
        with (
            app.testing() as t,
            self.captureOnCommitCallbacks(execute=True),
            suppress(RuntimeError),
            transaction.atomic(),
        ):
            enqueue_on_commit(confirm.prepare(1))
            raise RuntimeError
        self.assertEqual(t.jobs, [])

    async def test_async_task_sees_the_tests_data(self):
        await Order.objects.acreate(email="ann@example.com", confirmed=True)
        async with app.testing() as t:
            self.assertEqual(await t.arun(count_confirmed.prepare()), 1)

    async def test_async_test_drains_both_kinds_of_task(self):
        order = await Order.objects.acreate(email="ann@example.com")
        async with app.testing() as t:
            await confirm.aenqueue(order.id)
            await count_confirmed.aenqueue()
            _, counted = await t.adrain()
        self.assertEqual(counted.result, 1)
