"""Budgets: one limit on the objects of many pools, in one process or in many."""

from hotpool._observe.stats import BudgetStats
from hotpool.budget._budgets import Budget, HostBudget, RedisBudget

__all__ = ["Budget", "BudgetStats", "HostBudget", "RedisBudget"]
