from django.db import models


class Order(models.Model):
    item = models.CharField(max_length=20)
    placed = models.DateTimeField(null=True)
    details = models.JSONField(null=True)
