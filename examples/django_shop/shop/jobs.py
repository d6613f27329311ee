from rerail import App
from rerail.django import install

app = App()
install(app, settings="shop.settings")
