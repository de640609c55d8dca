"""Where returns come from, in four parts.

- Reading: `returns` and `tables`, over the parser in `_reader`.
- Calendar and cleaning: `book`, `cleaning` and `frequency`.
- Simulators: `markets` and its `market_model`, `bonds` and `tensors`.
- Users' other inputs: `weights`, `labels` and `rates`.
"""
