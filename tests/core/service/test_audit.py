import pytest
from sqlalchemy import text

from careveil.service.audit import BrokenChainError
from careveil_cloud.service import Cloud


@pytest.fixture
def service(make_node):
    cloud = Cloud(make_node("cloud", cloud={}))
    for number in range(1, 6):
        write(cloud, f"user{number}")
    return cloud


def write(service, user):
    with service.database.write() as connection:
        service.audit.record(connection, user, "patient.read", ["p1"], pages=1)


def read(service):
    with service.database.read() as connection:
        return list(service.audit.entries(connection))


def tamper(service, *statements):
    with service.database.write() as connection:
        for statement in statements:
            connection.execute(text(statement))


def test_entries_come_back_in_order(service):
    assert [(e.number, e.user, e.patients) for e in read(service)] == [(n, f"user{n}", ["p1"]) for n in range(1, 6)]


def test_an_entry_is_undone_with_its_transaction(service):
    with pytest.raises(ZeroDivisionError), service.database.write() as connection:
        service.audit.record(connection, "ghost", "patient.read")
        raise ZeroDivisionError
    assert len(read(service)) == 5


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE audit_entries SET entry = replace(entry, 'user3', 'userX')", "entry 3 has been changed"),
        ("DELETE FROM audit_entries WHERE number = 2", "entry 2 has been removed"),
        ("DELETE FROM audit_entries WHERE number > 3", "after 3 have been removed"),
        ("DELETE FROM audit_entries", "after 0 have been removed"),
    ],
)
def test_tampering_is_found(service, statement, message):
    tamper(service, statement)
    with pytest.raises(BrokenChainError, match=message):
        read(service)


def test_a_cut_tail_stays_visible_after_honest_entries(service):
    tamper(
        service,
        "DELETE FROM audit_entries WHERE number > 3",
        "UPDATE audit_head SET number = 3, last = (SELECT seal FROM audit_entries WHERE number = 3)",
    )
    write(service, "honest")
    with pytest.raises(BrokenChainError, match="entry 4"):
        read(service)


def test_emptying_the_log_and_its_head_is_found(service):
    tamper(service, "DELETE FROM audit_entries", "DELETE FROM audit_head")
    with pytest.raises(BrokenChainError):
        read(Cloud(service.directory))
