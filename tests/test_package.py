"""The version, the exported types, and `python -m jax_nppstats`."""

import inspect
import re
import runpy
import sys
import typing

import pytest
from as_a_user import ROOT
from conftest import has_gpu

import jax_nppstats as nps
from jax_nppstats._compare.primitive import EXPONENTS_OF
from jax_nppstats._pointwise.metrics import COMPARISONS


def run_module(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["jax_nppstats", *arguments])
    runpy.run_module("jax_nppstats", run_name="__main__")


def test_environment_report(monkeypatch, capsys):
    run_module(monkeypatch)
    report = capsys.readouterr().out
    assert report.startswith(f"jax-nppstats: {nps.__version__}\n")
    assert "NPP: 13." in report and "backend xla: works" in report
    for backend in ("npp", "fused"):
        assert f"backend {backend}: {'works' if has_gpu() else 'unavailable'}" in report


@pytest.mark.parametrize(
    ("argument", "status", "message"),
    [("--help", 0, "which backends"), ("a.png", 2, "unrecognized arguments: a.png")],
)
def test_arguments(argument, status, message, monkeypatch, capsys):
    with pytest.raises(SystemExit) as stop:
        run_module(monkeypatch, argument)
    output = " ".join("".join(capsys.readouterr()).split())
    assert stop.value.code == status and message in output and "devices:" not in output


def test_the_changelog_starts_with_this_version():
    versions = re.findall(r"^## (\d.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)
    assert versions[0] == nps.__version__


def own_types(annotation):
    """The literals, and this package's classes, within an annotation."""
    if typing.get_origin(annotation) is typing.Literal:
        yield annotation
        return
    if getattr(annotation, "__module__", "").startswith("jax_nppstats"):
        yield annotation
    fields = annotation.__annotations__.values() if typing.is_typeddict(annotation) else ()
    for part in (*typing.get_args(annotation), *fields):
        yield from own_types(part)


def test_every_type_in_a_signature_is_exported():
    exported = [getattr(module, name) for module in (nps, nps.npp) for name in module.__all__]
    hints = [typing.get_type_hints(f) for f in exported if inspect.isfunction(f)]
    used = {part for hint in hints for one in hint.values() for part in own_types(one)}
    assert {nps.Options, nps.MetricName, nps.Backend} <= used
    assert [one for one in used if one not in exported] == []


def test_the_type_of_metric_names_lists_every_metric():
    assert set(typing.get_args(nps.MetricName)) == {*COMPARISONS, *EXPONENTS_OF, "bias", "pearson"}
