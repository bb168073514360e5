"""The terminal's half of `rota top`. The controller's is `daemon.overview`."""
