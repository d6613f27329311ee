from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import JsonResponse
from django.urls import path
from django.views.decorators.http import require_POST

from orders.models import Order
from orders.tasks import confirm
from rerail.django import enqueue_on_commit


@require_POST
def place_order(request):
    order = Order(email=request.POST.get("email", ""))
    try:
        order.full_clean()
    except ValidationError as error:
        return JsonResponse(error.message_dict, status=400)
    with transaction.atomic():
        order.save()
        # Sent at once, the job could run before the order is visible, or for an order that is rolled back.
        job_id = enqueue_on_commit(confirm.prepare(order.id))
    return JsonResponse({"order": order.id, "job": job_id}, status=201)


urlpatterns = [path("orders", place_order)]
