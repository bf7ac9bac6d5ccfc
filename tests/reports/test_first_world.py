"""Whatever the agent said, the file that `init` writes reads back as what was proposed."""

import tomllib

from hypothesis import given, settings
from hypothesis import strategies as st

from windtunnel.experiments.discovery.explore import Discovery
from windtunnel.experiments.discovery.proposal import Proposal, Table, settings_of
from windtunnel.reports.first_world import world_file

VALUES = st.recursive(
    st.text() | st.integers(-(2**63), 2**63 - 1) | st.booleans() | st.floats(allow_nan=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.dictionaries(st.text(), VALUES, max_size=3), st.text())
def test_values_stay_values_and_words_stay_comments(values, words):
    words += "\nseed = 1\r\x7f"
    task = Table(("tasks", "job"), {"command": [words]})
    tables = [Table(("services", words), values, words), Table(("routes",), values, several=True)]
    found = Discovery(Proposal(tables, [(words, "a host")], [words]), {}, [], False, 1, True)
    assert tomllib.loads(world_file(found, task)) == settings_of([task, *tables])
