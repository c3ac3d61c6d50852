# These need a card, so they run only when their file is named.
collect_ignore = ["gpu"]
