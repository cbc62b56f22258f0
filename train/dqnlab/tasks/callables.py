"""Environment factories and wrappers as text, such as `module.Name(size=4)`, which a settings file can hold.

Nothing is pickled to disk. What cannot be imported again, such as a lambda, is known only to the process that was
given it. Text may name only environment and wrapper classes, and the user's own functions, so that a file from
elsewhere cannot call whatever it likes.
"""

import ast
import hashlib
import inspect
import os
import pickle
import pkgutil
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from dqnlab.common.errors import InputError, is_from_users_env, is_installed

given: dict[str, Callable[..., Any]] = {}  # by their text, those that this process was given


def is_callable_text(text: str) -> bool:
    """An environment's id never ends so."""
    return text.endswith((")", ">"))


def is_local(text: str) -> bool:
    """Whether it stands for a callable that cannot be imported."""
    return text.startswith("<")


def to_text(value: Any) -> Any:
    """The text for a callable. Any other value is left for the setting's own check."""
    if not callable(value):
        return value
    function, arguments = (value.func, value.keywords) if isinstance(value, partial) else (value, {})
    name = f"{getattr(function, '__module__', '')}.{getattr(function, '__qualname__', '')}"
    text = f"{name}({', '.join(f'{key}={argument!r}' for key, argument in arguments.items())})"
    is_importable = False
    with suppress(InputError):
        is_importable = (
            not name.startswith("__main__") and not getattr(value, "args", ()) and _find(text)[0] is function
        )
    if not is_importable:
        text = f"<{getattr(function, '__name__', 'function').strip('<>')} {_digest(value)}>"
    given[text] = value
    return text


def _digest(value: Any) -> str:
    """The same for the same code with the same values in it, so that such runs can be compared."""
    import cloudpickle

    try:
        return hashlib.sha256(cloudpickle.dumps(value)).hexdigest()[:8]
    except Exception:  # whatever the objects in it raise
        return os.urandom(4).hex()


def give_again(text: str, value: Any) -> None:
    """Let `value` stand for the callable that a stored run knows by this text."""
    if value is None or to_text(value) == text:
        return
    if not (is_local(text) and callable(value)):
        raise InputError(f"a run's environment cannot change when it goes on, and this one's has {text}")
    given[text] = value


def carrying(texts: Iterable[str], job: Callable[..., Any]) -> Callable[..., Any]:
    """`job`, made to take along to a worker process those of these callables that it could not import."""
    import cloudpickle

    local = {text: from_text(text) for text in texts if is_local(text)}
    try:
        return partial(_call_with, cloudpickle.dumps(local), job)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"{', '.join(local)} cannot be sent to another process: {error}") from None


def _call_with(local: bytes, job: Callable[..., Any], *arguments: Any) -> Any:
    given.update(pickle.loads(local))  # from the parent process, through its pipe
    return job(*arguments)


def from_text(text: str) -> Callable[..., Any]:
    if text in given:
        return given[text]
    if is_local(text):
        raise InputError(f"{text} was given in Python, and cannot be imported; pass it again as env= or wrappers=")
    function, positional, keywords = _find(text)
    return lambda *first, **more: function(*first, *positional, **keywords | more)


def _find(text: str) -> tuple[Callable[..., Any], list[Any], dict[str, Any]]:
    name, bracket, arguments = text.partition("(")
    try:
        call: Any = ast.parse(f"f({arguments}" if bracket else "f()", mode="eval").body
        positional = list(map(ast.literal_eval, call.args))
        keywords = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (SyntaxError, ValueError, AttributeError, TypeError):
        raise InputError(f"{text}: write it as module.Name, or module.Name(key=value) with plain values") from None
    look_in_working_directory()
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        if is_from_users_env(error):
            raise
        raise InputError(f"cannot import {name}: {error}") from None
    is_env_class = inspect.isclass(function) and hasattr(function, "unwrapped")
    if not is_env_class and not _is_users_function(function):
        raise InputError(f"{name} is neither an environment or wrapper class, nor a function in your own code")
    return function, positional, keywords


def _is_users_function(value: Any) -> bool:
    is_ours = getattr(value, "__module__", "").startswith("dqnlab")
    return inspect.isfunction(value) and not is_ours and not is_installed(value.__code__.co_filename)


def look_in_working_directory() -> None:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
