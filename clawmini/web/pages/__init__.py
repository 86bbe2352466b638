"""A module for each page. Each has `routes`, and is listed in `app.PAGES` or loaded by `on_demand`."""
