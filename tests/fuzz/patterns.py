"""No text makes a pattern, a rule, a mask or an outline take more than linear time.

Only growth in this thread's CPU time is judged, so a busy or slow machine changes nothing.
"""

import ast
import asyncio
import gc
import importlib
import re
import time
from functools import cache, partial
from pathlib import Path
from re import _parser

import warmprefix
from tests.fuzz.bodies import LINES
from tests.support.offline import Offline
from tests.support.prompts import chat, history

SOURCE = Path(warmprefix.__file__).parent
METHODS = ("match", "fullmatch", "search", "sub", "split", "findall", "finditer")
# These grow faster than their text, and are never given a long or a hostile one.
BOUNDED = {
    "prompt.summaries._OF_A_CONVERSATION": "reads 200 bytes",
    "prompt.spelling._WHOLE_NUMBER": "reads our own JSON, whose strings are closed",
    "stabilise.line_order._RETURN": "reads 64 bytes",
}
# Eight times the text takes 8 times as long if linear, and 64 times if quadratic.
GROWTH, WORST_RATIO = 8, 28
_CLASSES = {"SPACE": " ", "DIGIT": "1", "WORD": "a"}
BACKTRACKERS = (r"^(a+)+$", r"(\s*\w*)*:(x)", r"(.*)(.*)(.*)=\d")


def cpu_seconds(work):
    gc.disable()
    try:
        started = time.thread_time()
        work()
        return time.thread_time() - started
    finally:
        gc.enable()


def assert_linear(work_of, size, negligible_s, what):
    """`work_of(size)` returns the work to time."""
    if cpu_seconds(work_of(size)) < negligible_s:
        return
    for _ in range(3):
        small, large = (cpu_seconds(work_of(n)) for n in (size // GROWTH, size))
        if large < max(negligible_s, WORST_RATIO * small):
            return
    raise AssertionError(f"{what}: {small:.4f} s, and {large:.4f} s at {GROWTH} times the size")


@cache
def uses():
    """Every (name, pattern, method) in the source: patterns that modules hold, and literals."""
    files = sorted(SOURCE.rglob("*.py"))
    trees = {".".join(f.relative_to(SOURCE).with_suffix("").parts): f.read_text() for f in files}
    everything, found = "\n".join(trees.values()), []
    for name, text in trees.items():
        if not re.search(r"^import re$", text, re.MULTILINE):
            continue
        module = importlib.import_module(f"warmprefix.{name}".removesuffix(".__init__"))
        for key, held in vars(module).items():
            for pattern in held.values() if isinstance(held, dict) and key.isupper() else [held]:
                if isinstance(pattern, re.Pattern):
                    where = text if key.startswith("_") else everything
                    methods = [it for it in METHODS if f"{key}.{it}(" in where] or ["search"]
                    found += [(f"{name}.{key}", pattern, method) for method in methods]
        for node in ast.walk(ast.parse(text)):
            match node:
                case ast.Call(ast.Attribute(ast.Name("re"), method), [ast.Constant(literal), *_]):
                    if method in METHODS:
                        found.append((f"{name}:{node.lineno}", re.compile(literal), method))
    return found


def example(rng, tree):
    """Pieces of text that follow one path through a parsed pattern."""
    for operation, argument in tree:
        match operation.name:
            case "LITERAL":
                yield chr(argument)
            case "RANGE":
                yield chr(rng.choice(argument))
            case "CATEGORY":
                yield _CLASSES.get(argument.name.removeprefix("CATEGORY_"), "-")
            case "IN" if argument[0][0].name != "NEGATE":
                yield from example(rng, [rng.choice(argument)])
            case "IN" | "ANY" | "NOT_LITERAL":
                yield rng.choice("a 1")
            case "BRANCH":
                yield from example(rng, rng.choice(argument[1]))
            case "SUBPATTERN":
                yield from example(rng, argument[-1])
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                for _ in range(max(argument[0], 1)):
                    yield from example(rng, argument[2])


def near_miss(rng, pattern):
    """A function from a size to a text that begins to match, repeats itself, and then fails."""
    pieces = list(example(rng, _parser.parse(pattern.pattern, pattern.flags))) or ["a"]
    start = rng.randrange(len(pieces))
    end = rng.choice((start + 1, start + 2, rng.randint(start + 1, len(pieces))))
    opening, pump = "".join(pieces[:start]), "".join(pieces[rng.choice((0, start, start)) : end])
    return lambda size: opening + pump * (size // len(pump)) + "\x01"


def assert_pattern_is_linear(rng, name, pattern, method):
    text_of = near_miss(rng, pattern)

    def work_of(size):
        text = text_of(size).encode("latin-1") if isinstance(pattern.pattern, bytes) else None
        text = text or text_of(size)
        apply = pattern.findall if method in ("sub", "finditer") else getattr(pattern, method)
        return partial(apply, text)

    assert_linear(work_of, 6000, 0.006, f"{name}.{method} on {text_of(24)!r}")


def patterns_are_linear(rng):
    for name, pattern, method in uses():
        if name not in BOUNDED:
            assert_pattern_is_linear(rng, name, pattern, method)


def analysis_is_linear(rng):
    """One hostile line, or very many, in system text that changes, under rules that backtrack."""
    _, pattern, _ = rng.choice([use for use in uses() if use[0].startswith("prompt.")])
    long_line = near_miss(rng, pattern)
    block = "\n".join(rng.choices(LINES, k=rng.randint(1, 3))) + "\n"
    is_long, varies = rng.random() < 0.3, rng.choice(("turn", "line", "both"))
    rule = rng.choice(BACKTRACKERS)

    def system(size, turn):
        if is_long:
            return f"{long_line(size * 12)} {turn}\n{'a' * size}!"
        numbers = {"turn": lambda _: turn, "line": str, "both": lambda at: at + turn * size}[varies]
        return "".join(block.format(n=numbers(at)) for at in range(size // block.count("\n")))

    def work_of(size):
        rules = {
            "sections": [{"line": rule, "tier": "turn"}],
            "nonces": [{"name": "n", "line": rule}],
        }
        proxy = Offline(mode="reorder", **rules if has_rules else {})
        bodies = [chat(system(size, turn), history(turn + 1)) for turn in range(3)]

        async def converse():
            for body in bodies:
                await proxy.send(body)

        return lambda: asyncio.run(converse())

    has_rules = rng.random() < 0.4
    what = (long_line(24) if is_long else block, varies, has_rules and rule)
    assert_linear(work_of, 4000, 0.25, repr(what))
