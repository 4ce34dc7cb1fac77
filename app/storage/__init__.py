"""Tables and queries. Functions take a connection; services own the transactions."""
