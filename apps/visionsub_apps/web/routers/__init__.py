"""The JSON API under /api/, one router a page. A router only validates and calls a service.

A route returns `object` if its dataclass belongs to a service: FastAPI evaluates annotations at
start-up, and the services are imported on first use.
"""
