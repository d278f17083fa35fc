from tests.servers import broker, db_url, postgres, prefix  # noqa: F401
