"""Arguments and results as bytes: exact in value and type, or refused. No pickle, and no import by a stored name."""

from rerail.codec.codec import Codec
from rerail.codec.display import to_json
from rerail.codec.packing import MAX_DEPTH
from rerail.codec.unpacking import Foreign

__all__ = ["MAX_DEPTH", "Codec", "Foreign", "to_json"]
