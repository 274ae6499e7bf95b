"""The workflow: which jobs a config needs, where their outputs are kept, and how they run."""
