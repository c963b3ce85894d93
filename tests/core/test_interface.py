import importlib
import inspect
import pkgutil

import pytest

import acl
import acl.functions
from acl.functions._function import Function

PUBLIC = {name: getattr(acl, name) for name in acl.__all__}


def test_the_stub_lists_every_function():
    found = pkgutil.walk_packages(acl.functions.__path__, "acl.functions.")
    modules = [each.name for each in found if not each.ispkg and "._" not in each.name]
    declared = {name for module in modules for name in importlib.import_module(module).__all__}
    assert declared <= set(acl.__all__)


def test_every_public_name_is_documented():
    assert [name for name, value in PUBLIC.items() if not value.__doc__] == []


def test_unknown_names_are_attribute_errors():
    with pytest.raises(AttributeError, match="no_such_name"):
        _ = acl.no_such_name


def test_every_class_lists_its_kernels():
    classes = [value for value in PUBLIC.values() if inspect.isclass(value) and issubclass(value, Function)]
    assert acl.PoolingLayer in classes
    for function in classes:
        kernels = function.available_kernels()
        assert kernels and all(callable(kernel.is_selected) for kernel in kernels), function
        assert all(kernel.name.startswith(acl.cpu_info().available) for kernel in kernels), function
        assert not function.validate()
