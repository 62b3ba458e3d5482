"""Arguments and config file to settings; exit codes; progress."""
