from tests.gateway.hospital import hospital, make_hospital  # noqa: F401
