"""An application's ordinary tests, in several classes so that --parallel has work to share."""

from datetime import UTC, datetime

from django.db import connections, transaction
from django.test import TestCase, TransactionTestCase

from shop.models import Order
from shop.sql import IS_POSTGRES, ask


class InATransaction(TestCase):
    databases = ("default", "other")

    def test_a_view(self):
        self.client.get("/order")
        self.assertEqual(self.client.get("/count").json(), {"orders": 1})

    def test_aliases_are_apart(self):
        Order.objects.using("other").create(item="tea", details={"cups": 2})
        self.assertEqual(Order.objects.count(), 0)
        self.assertEqual(Order.objects.using("other").get().details, {"cups": 2})


class Committing(TransactionTestCase):
    databases = "__all__"

    def test_the_mirror_sees_commits(self):
        Order.objects.create(item="tea")
        self.assertEqual(Order.objects.using("replica").count(), 1)

    def test_every_alias_is_on_its_test_database(self):
        for db in connections.all():
            name = ask("SELECT current_database()" if IS_POSTGRES else "SELECT DATABASE()", db)
            self.assertEqual(name, db.settings_dict["NAME"])
            self.assertTrue(name.startswith("test_"))

    def test_atomic(self):
        committed = []
        with transaction.atomic():
            Order.objects.create(item="tea")
            transaction.on_commit(lambda: committed.append(True))
            with self.assertRaises(KeyError), transaction.atomic():
                Order.objects.create(item="milk")
                raise KeyError
        connections.close_all()
        self.assertEqual([order.item for order in Order.objects.all()], ["tea"])
        self.assertEqual(committed, [True])

    def test_each_alias_keeps_its_time_zone(self):
        noon = datetime(2020, 1, 1, 12, tzinfo=UTC)
        for alias, hour in [("default", "12"), ("other", "21")] * 2:
            orders = Order.objects.using(alias)
            self.assertEqual(orders.get(pk=orders.create(placed=noon).pk).placed, noon)
            text = ask("SELECT CONCAT(MAX(placed), '') FROM shop_order", connections[alias])
            self.assertEqual(text[11:13], hour)
            if IS_POSTGRES:
                ask("SET TIME ZONE 'America/Lima'", connections[alias])
            connections.close_all()
