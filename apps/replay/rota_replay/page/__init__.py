"""The HTML that `--report` writes: one page that needs no network.

`document` is the frame of every page. `replay` fills it for a replay, `whatif.page` for a
comparison, and `report.page` for `rota report`. The script in `assets` draws the charts.
"""
