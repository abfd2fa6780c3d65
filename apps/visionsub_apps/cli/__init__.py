"""The command line: options, summaries and exit codes around the tasks."""
