from django.core.mail import send_mail
from shop.jobs import app

from orders.models import Order


@app.task
def confirm(order_id: int) -> None:
    order = Order.objects.get(id=order_id)
    if order.confirmed:  # an earlier attempt got this far
        return
    send_mail(f"Order {order.id} is confirmed", "Thank you.", "shop@example.com", [order.email])
    order.confirmed = True
    order.save(update_fields=["confirmed"])


@app.task
async def count_confirmed() -> int:
    return await Order.objects.filter(confirmed=True).acount()
