import os

from django.db import transaction
from django.http import JsonResponse
from django.urls import path

from shop.models import Order
from shop.sql import SESSION, SET_TENANT, TENANT, ask


def order(request):
    found = ask(TENANT)
    ask(SET_TENANT)
    with transaction.atomic():
        number = Order.objects.create(item="tea").pk
    return JsonResponse(
        {"process": os.getpid(), "session": ask(SESSION), "tenant": found, "order": number}
    )


async def count(request):
    return JsonResponse({"orders": await Order.objects.acount()})


urlpatterns = [path("order", order), path("count", count)]
