import math

import numpy as np
from dp_accounting.rdp import compute_epsilon
from hypothesis import example, given
from hypothesis import strategies as st

from careveil.privacy.accounting import ORDERS, epsilon_of

DIVERGENCES = st.floats(0, 1e-9) | st.floats(0, 1e4) | st.just(math.inf)


@given(cost=st.lists(DIVERGENCES, min_size=len(ORDERS), max_size=len(ORDERS)), delta=st.floats(1e-15, 0.999))
@example(cost=[0.0] * len(ORDERS), delta=1e-5)
@example(cost=[math.inf] * len(ORDERS), delta=1e-5)
def test_the_epsilon_of_any_cost_is_that_of_dp_accounting(cost, delta):
    assert epsilon_of(np.array(cost), delta) == compute_epsilon(ORDERS, cost, delta)[0]


@given(noise=st.floats(0.05, 1e4), delta=st.floats(1e-15, 0.01))
def test_the_epsilon_of_gaussian_noise_is_that_of_dp_accounting(noise, delta):
    cost = np.array(ORDERS) / (2 * noise**2)
    assert epsilon_of(cost, delta) == compute_epsilon(ORDERS, cost, delta)[0]
