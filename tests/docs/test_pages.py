import socket

import pytest

from tests.docs.pages import run_page


def page(folder, text):
    (folder / "page.md").write_text(text)
    return folder / "page.md"


def test_blocks_run_in_order_and_share_their_state(tmp_path):
    text = """
```yaml title="a.yaml"
it's: $HERE
```
```sh
name=$(cat a.yaml)
```
```sh
make everything
```
```sh
echo "$name" WHO > b.txt
```
```python
text = open("b.txt").read()
```
```python
print(text.upper(), given)
```
"""
    output = run_page(page(tmp_path, text), tmp_path, skip=["make"], replace={"WHO": "ana"}, given="given = 7")
    assert "IT'S: $HERE ANA\n 7" in output


@pytest.mark.parametrize("block", ["sh\nfalse | cat\necho on", "python\nassert 1 == 2"])
def test_a_failing_block_fails_the_page_and_is_named(tmp_path, block):
    with pytest.raises(pytest.fail.Exception, match=r"ended with 1:\n== .*page.md:1"):
        run_page(page(tmp_path, f"```{block}\n```\n"), tmp_path)


def test_a_server_listens_on_a_moved_port_until_the_page_ends(tmp_path):
    text = """
```sh
careveil cloud init cloud
careveil cloud serve cloud --no-worker &
: < /dev/tcp/127.0.0.1/$(echo :8400 | tr -d :)
echo 127.0.0.1:8400
```
"""
    port = int(run_page(page(tmp_path, text), tmp_path).rpartition("\n127.0.0.1:")[2].split()[0])
    assert port != 8400
    socket.create_server(("127.0.0.1", port)).close()
