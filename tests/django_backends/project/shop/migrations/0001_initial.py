from django.db import migrations, models


class Migration(migrations.Migration):
    operations = (
        migrations.CreateModel(
            "Order",
            [
                ("id", models.BigAutoField(primary_key=True)),
                ("item", models.CharField(max_length=20)),
                ("placed", models.DateTimeField(null=True)),
                ("details", models.JSONField(null=True)),
            ],
        ),
    )
