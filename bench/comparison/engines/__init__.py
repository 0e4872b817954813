"""One adapter for each engine. Importing an adapter imports its engine."""
