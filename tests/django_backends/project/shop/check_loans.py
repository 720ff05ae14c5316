"""What a loan finds, and how it ends."""

import gc
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from unittest import mock, skipIf, skipUnless

from django import db
from django.core.exceptions import ImproperlyConfigured
from django.db import connection, transaction
from django.db.backends.signals import connection_created
from django.test import TransactionTestCase, override_settings

import hotpool
from shop.models import Order
from shop.sql import IS_POSTGRES, SESSION, SET_TENANT, TENANT, ask

postgres_only = skipUnless(IS_POSTGRES, "PostgreSQL only")
mysql_only = skipIf(IS_POSTGRES, "MySQL only")


def pool():
    [found] = [pool for pool in hotpool.pools() if pool.name == "django.default"]
    return found


@contextmanager
def changed(**settings):
    connection.close()
    with mock.patch.dict(connection.settings_dict, settings):
        try:
            yield
        finally:
            connection.close()


def on_a_thread(function):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


class Loans(TransactionTestCase):
    def setUp(self):
        connection.close()
        connection.close_pool()
        gc.collect()

    def loans(self):
        """Three loans of one connection."""
        sessions = set()
        for _ in range(3):
            sessions.add(ask(SESSION))
            yield
            connection.close()
        self.assertEqual(len(sessions), 1)

    def test_the_session_is_reset(self):
        for _ in self.loans():
            self.assertIsNone(ask(TENANT))
            ask(SET_TENANT)
            ask("CREATE TEMPORARY TABLE basket (n int)")

    def test_the_reset_can_be_turned_off(self):
        with changed(POOL={"RESET_SESSION": "no"}):
            ask(SET_TENANT)
            connection.close()
            self.assertEqual(ask(TENANT), "acme")

    def test_an_open_transaction_is_rolled_back(self):
        for reset in True, False:
            with changed(POOL={"reset_session": reset}):
                for _ in self.loans():
                    self.assertEqual(Order.objects.count(), 0)
                    transaction.set_autocommit(False)
                    Order.objects.create()
                for _ in self.loans():
                    self.assertEqual(Order.objects.count(), 0)
                    ask("BEGIN")
                    Order.objects.create()
                Order.objects.create()
                connection.close()
                self.assertEqual(Order.objects.all().delete()[0], 1)

    def test_autocommit_off(self):
        with changed(AUTOCOMMIT=False):
            for _ in self.loans():
                Order.objects.create(item="kept")
                transaction.commit()
                Order.objects.create(item="lost")
        self.assertEqual([order.item for order in Order.objects.all()], ["kept"] * 3)

    def test_closing_inside_atomic_loses_the_connection(self):
        with transaction.atomic():
            Order.objects.create()
            connection.close()
            self.assertEqual(pool().num_active, 0)
            with self.assertRaises(db.Error):
                Order.objects.create()
        self.assertEqual(Order.objects.count(), 0)

    def test_setup(self):
        with changed(POOL={"setup": SET_TENANT, "ping_timeout": "2s", "max_size": "3"}):
            for _ in self.loans():
                self.assertEqual(ask(TENANT), "acme")
                ask(SET_TENANT.replace("acme", "other"))
            self.assertEqual(pool().config.max_size, 3)

    def test_connection_created_is_sent_once_for_each_loan(self):
        def receiver(connection, **_):
            ask(SET_TENANT, connection)
            calls.append(connection.alias)

        calls = []
        connection_created.connect(receiver)
        self.addCleanup(connection_created.disconnect, receiver)
        for _ in self.loans():
            self.assertEqual(ask(TENANT), "acme")
        self.assertEqual(calls, ["default"] * 3)

    @postgres_only
    def test_role_and_isolation_level(self):
        from django.db.backends.postgresql.psycopg_any import IsolationLevel

        options = {"assume_role": "pg_monitor", "isolation_level": IsolationLevel.SERIALIZABLE}
        with changed(OPTIONS=options):
            for _ in self.loans():
                self.assertEqual(connection.isolation_level, IsolationLevel.SERIALIZABLE)
                with transaction.atomic():
                    self.assertEqual(ask("SHOW transaction_isolation"), "serializable")
                self.assertEqual(ask("SELECT current_user"), "pg_monitor")
                ask("RESET ROLE")
                connection.connection.isolation_level = IsolationLevel.REPEATABLE_READ

    @postgres_only
    def test_the_time_zone_follows_the_settings(self):
        self.assertEqual(ask("SHOW TimeZone"), "UTC")
        with override_settings(USE_TZ=False, TIME_ZONE="Europe/Oslo"):
            self.assertEqual(ask("SHOW TimeZone"), "Europe/Oslo")
            connection.close()
            self.assertEqual(ask("SHOW TimeZone"), "Europe/Oslo")
        connection.close()
        self.assertEqual(ask("SHOW TimeZone"), "UTC")

    @mysql_only
    def test_init_command_and_isolation_level(self):
        for more, tenant in ("", None), (", @tenant = 'acme'", "acme"):
            command = f"SET sql_mode = 'ANSI_QUOTES', tx_isolation = 'READ-UNCOMMITTED'{more}"
            with changed(OPTIONS={"init_command": command, "isolation_level": "serializable"}):
                for _ in self.loans():
                    self.assertEqual(ask("SELECT @@sql_mode"), "ANSI_QUOTES")
                    self.assertEqual(ask("SELECT @@tx_isolation"), "SERIALIZABLE")
                    self.assertEqual(ask(TENANT), tenant)
                    ask("SET sql_mode = '', tx_isolation = 'READ-COMMITTED', @tenant = 'other'")

    @mysql_only
    def test_an_init_command_that_makes_a_table(self):
        with changed(OPTIONS={"init_command": "CREATE TEMPORARY TABLE basket (n int)"}):
            for _ in self.loans():
                ask("INSERT INTO basket VALUES (1)")
                self.assertEqual(ask("SELECT COUNT(*) FROM basket"), 1)

    def test_a_cursor_ends_with_its_loan(self):
        cursor = connection.cursor()
        connection.close()
        with self.assertRaises(db.Error):
            cursor.execute(SET_TENANT)
        self.assertIsNone(ask(TENANT))

    @postgres_only
    def test_an_unfinished_iterator_leaves_the_next_loan_alone(self):
        Order.objects.bulk_create(Order() for _ in range(5))
        for reset, binding in (True, False), (False, True):
            with changed(POOL={"reset_session": reset}, OPTIONS={"server_side_binding": binding}):
                self.assertEqual(len(list(Order.objects.iterator(chunk_size=2))), 5)
                rows = Order.objects.iterator(chunk_size=2)
                next(rows)
                held = "SELECT COUNT(*) FROM pg_cursors WHERE is_holdable"
                self.assertEqual(ask(held), 1)
                session = ask(SESSION)
                connection.close()
                rows.close()
                self.assertEqual((ask(SESSION), ask(held)), (session, 0))

    def test_a_thread_that_ends_gives_its_connection_back(self):
        def leave_work_open():
            transaction.atomic().__enter__()
            Order.objects.create()
            return ask(SESSION)

        gc.disable()
        self.addCleanup(gc.enable)
        with changed(POOL={"max_size": 1, "timeout": 5}), self.assertNoLogs("hotpool"):
            self.assertEqual(len({on_a_thread(leave_work_open) for _ in range(3)}), 1)
            self.assertEqual(Order.objects.count(), 0)

    def test_a_shared_connection_outlives_its_thread(self):
        def share():
            shared = connection.copy()
            shared.inc_thread_sharing()
            ask(SET_TENANT, shared)
            return shared

        with closing(on_a_thread(share)) as shared:
            self.assertEqual(ask(TENANT, shared), "acme")

    def test_a_fork_leaves_the_loans_of_every_thread_alone(self):
        def borrow():
            ask(SET_TENANT)
            barrier.wait(10)
            barrier.wait(10)
            return ask(TENANT)

        barrier = threading.Barrier(2)
        session = ask(SESSION)
        ask(SET_TENANT)
        with ThreadPoolExecutor(1) as thread:
            tenant = thread.submit(borrow)
            barrier.wait(10)
            if (child := os.fork()) == 0:
                try:
                    connection.close()
                    os._exit(ask(SESSION) == session)
                finally:
                    os._exit(2)
            self.assertEqual(os.waitpid(child, 0)[1], 0)
            barrier.wait(10)
            self.assertEqual((tenant.result(), ask(TENANT)), ("acme", "acme"))

    def test_running_out(self):
        with changed(POOL={"max_size": 1, "timeout": "5s"}):
            connection.ensure_connection()
            pool().configure(timeout=0.01)
            with self.assertRaisesRegex(db.OperationalError, "django.default") as caught:
                on_a_thread(Order.objects.count)
            self.assertIsInstance(caught.exception.__cause__, hotpool.PoolTimeout)
            connection.close()
            pool().configure(timeout=5)
            self.assertEqual(on_a_thread(Order.objects.count), 0)

    def test_a_waiter_survives_the_end_of_its_pool(self):
        with changed(POOL={"max_size": 1}), ThreadPoolExecutor(1) as thread:
            connection.ensure_connection()
            count = thread.submit(Order.objects.count)
            while not pool().num_waiting:
                time.sleep(0.001)
            connection.close_pool()
            connection.close()
            self.assertEqual(count.result(), 0)

    def test_a_wrong_password_fails_at_once_though_connections_are_idle(self):
        connection.ensure_connection()
        start = time.monotonic()
        with changed(PASSWORD="wrong"), self.assertRaises(db.OperationalError) as caught:
            connection.ensure_connection()
        self.assertLess(time.monotonic() - start, 4)
        self.assertIsInstance(caught.exception.__cause__, connection.Database.OperationalError)
        self.assertRegex(str(caught.exception), "password")

    def test_a_change_of_settings_closes_the_old_connections(self):
        connection.ensure_connection()
        old = pool()
        name = "postgres" if IS_POSTGRES else "other"
        with changed(NAME=name, OPTIONS={}):
            asked = ask("SELECT current_database()" if IS_POSTGRES else "SELECT DATABASE()")
            self.assertEqual((asked, old.stats().destroyed), (name, 1))
            session = ask(SESSION)
            connection.close()
            connection.settings_dict["OPTIONS"]["connect_timeout"] = 9
            self.assertNotEqual(ask(SESSION), session)
        with changed(CONN_MAX_AGE=60), self.assertRaises(ImproperlyConfigured):
            connection.ensure_connection()

    def test_health_checks_replace_a_dead_connection(self):
        with changed(CONN_HEALTH_CHECKS=True), closing(connection.copy()) as admin:
            admin.ensure_connection()
            session = ask(SESSION)
            connection.close()
            kill = "SELECT pg_terminate_backend({}, 5000)" if IS_POSTGRES else "KILL {}"
            ask(kill.format(session), admin)
            self.assertNotEqual(ask(SESSION), session)

    def test_a_closed_pool_is_replaced(self):
        connection.ensure_connection()
        connection.close()
        pool().close()
        self.assertEqual(Order.objects.count(), 0)

    def test_a_second_connect_returns_the_first_connection(self):
        connection.connect()
        connection.connect()
        self.assertEqual((pool().num_active, pool().stats().created), (1, 1))

    def test_get_new_connection_is_not_a_loan(self):
        connection.ensure_connection()
        with closing(connection.get_new_connection(connection.get_connection_params())) as own:
            self.assertIsNot(own, connection.connection)
            self.assertEqual(pool().stats().created, 1)
