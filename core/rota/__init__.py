"""The core of rota. Plugins and programs import `rota.api`; the rest is private."""
