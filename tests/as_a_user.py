"""Runs the examples and the manual's code in this process, which spares each a start of JAX."""

import contextlib
import importlib.util
import io
import pathlib
import re

import jax

ROOT = pathlib.Path(__file__).parent.parent


@contextlib.contextmanager
def printed_lines():
    """Also undoes the suite's strict promotion, which a user does not have."""
    lines, output = [], io.StringIO()
    with (
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        contextlib.redirect_stdout(output),
    ):
        yield lines
    lines += output.getvalue().splitlines()


def load_example(name):
    spec = importlib.util.spec_from_file_location(name, ROOT / "examples" / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def run_example(name, **constants):
    """The lines that it prints, with some of its constants replaced to make it short."""
    module = load_example(name)
    assert constants.keys() <= vars(module).keys()
    vars(module).update(constants)
    with printed_lines() as lines:
        module.main()
    return lines


def run_page(page):
    """Runs its blocks as one program, and returns the variables.

    A comment after a `print` must be what it prints.
    """
    program = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    promised = re.findall(r"^print\(.*\)  # (.*)$", program, re.MULTILINE)
    variables = {}
    with printed_lines() as lines:
        exec(compile(program, page.name, "exec"), variables)
    assert promised and lines == promised, f"{page.name} printed {lines}, not {promised}"
    return variables
