"""The only code that talks to Redis: keys, connections, and one Lua script for each transition."""
