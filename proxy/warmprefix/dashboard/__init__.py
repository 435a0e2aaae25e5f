"""The admin API and the page behind it. `routes.mount` adds both to the admin listener."""
