"""Importing this readies Django and finds its apps' tasks. `rerail.django.install` has workers do so first."""

import django
from django.apps import apps
from django.utils.module_loading import autodiscover_modules

if not apps.ready:
    django.setup()
autodiscover_modules("tasks")
