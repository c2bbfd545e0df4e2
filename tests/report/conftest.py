import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def names():
    """Markup, a formula that does not parse, a template, and letters that the font lacks."""
    return ["<script>alert(1)</script>", r"cost $\frac{a$ b", '{{ 7 * 7 }} "年齢"\x1b', "y"]


@pytest.fixture(scope="session")
def hostile(names):
    rng, rows = np.random.default_rng(0), 80
    x, z = rng.normal(size=(2, rows))
    level = rng.choice(["<img src=x onerror=alert(1)>", "$a^$"], rows)
    table = pd.DataFrame(
        dict(zip(names, [x, z, level, x + z + rng.normal(size=rows)], strict=True))
    )
    table.loc[table["y"] > 1, names[0]] = np.nan
    table.loc[::7, names[1]] = np.nan
    table.loc[::9, names[2]] = None
    return table
