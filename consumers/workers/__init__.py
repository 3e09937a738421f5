"""Scale-out: workers decode the topics, and pass batches of columns through one more to the monitor."""
