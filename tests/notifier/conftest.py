from tests.servers import db_url, postgres  # noqa: F401
