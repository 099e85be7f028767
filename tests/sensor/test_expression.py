import numpy as np
import pytest

from softsense import InputError
from softsense.sensor.expression import Expression

COLUMNS = {"a": np.array([4.0]), "#1 负荷": np.array([2.0]), "µS": np.array([3.0]), "lost": np.array([np.nan])}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a / '#1 负荷' + 1", 3),
        ("-a ** 2 * µS", -48),
        ("max(sqrt(a), 1) - abs(-1) + log(exp(a))", 5),
        ("a / 0", np.nan),
        ("lost ** 0", np.nan),
        ("a * 9 ** 9 ** 9 ** 9", np.nan),
    ],
)
def test_arithmetic(text, expected):
    np.testing.assert_allclose(Expression(text)(COLUMNS), [expected])


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "a.real",
        "a[0]",
        "lambda: a",
        "inlet SO2",
        "",
        "1 + 1",
        "min(a)",
        "-" * 500 + "a",
        "a+" * 600,
        "a\0",
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="expression"):
        Expression(text)
