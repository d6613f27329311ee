import os
from pathlib import Path

DATA = Path(os.environ.get("SHOP_DATA", Path(__file__).parent.parent))

SECRET_KEY = "only for this example"
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
INSTALLED_APPS = ["orders"]
ROOT_URLCONF = "orders.views"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": DATA / "shop.sqlite3"}}
EMAIL_BACKEND = "django.core.mail.backends.console.EmailBackend"
