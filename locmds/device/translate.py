"""A kernel's own source, printed as C99 or compiled in float32."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np

_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "/",
    ast.Mod: "%",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.And: "&&",
    ast.Or: "||",
    ast.USub: "-",
    ast.Not: "!",
}
# C's / and % round toward zero, so the kernel uses // and % only on integers that are not negative.
_ONLY_FOR: dict[type, str] = {ast.Div: "float", ast.FloorDiv: "int", ast.Mod: "int"}
# An argument of this type is not passed in C. It is the constant `v_site`, declared ahead.
_SITE = "site"
_TYPES = {
    "int": "int",
    "bool": "int",
    "float": "float",
    "Any": "float",
    "Array": "float *",
    "Site": _SITE,
    "None": "void",
}
_LIBM = {
    "np.sqrt": "sqrtf",
    "np.exp": "expf",
    "np.log": "logf",
    "np.cos": "cosf",
    "np.sin": "sinf",
    "np.arctan2": "atan2f",
    "abs": "fabsf",
    "min": "lesser",
    "max": "greater",
}
_PRELUDE = """\
static float lesser(float a, float b) { return b < a ? b : a; }
static float greater(float a, float b) { return b > a ? b : a; }
"""


def _parse(function: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]


def _callees_first(
    function: Any, found: dict[str, Any], callers: tuple[Any, ...] = ()
) -> dict[str, Any]:
    if function in callers:
        raise NotImplementedError(f"{function.__name__} is recursive")
    for statement in _parse(function).body:
        for node in ast.walk(statement):
            if isinstance(node, ast.Call) and inspect.isfunction(
                callee := function.__globals__.get(ast.unparse(node.func))
            ):
                _callees_first(callee, found, (*callers, function))
    if found.setdefault(function.__name__, function) is not function:
        raise NotImplementedError(f"two functions are called {function.__name__}")
    return found


def to_c(*entries: Any) -> str:
    """Static C functions for the entries and all that they call. Unknown syntax is refused."""
    functions: dict[str, Any] = {}
    for entry in entries:
        _callees_first(entry, functions)
    return "\n".join([_PRELUDE, *(_Printer(function).text() for function in functions.values())])


def _c_name(name: str) -> str:
    return f"kernel_{name.lstrip('_')}"


class _Printer:
    """A name is a float unless it is annotated `int`, or is first given an integer."""

    def __init__(self, function: Any) -> None:
        self.function, self.tree = function, _parse(function)
        self.arguments = {a.arg: _TYPES[ast.unparse(a.annotation)] for a in self.tree.args.args}
        self.locals: dict[str, str] = {}
        self.temporaries = 0

    def text(self) -> str:
        body, returns = self.block(self.tree.body), ast.unparse(self.tree.returns)
        parameters = [
            f"{kind} v_{name}".replace("* ", "*")
            for name, kind in self.arguments.items()
            if kind != _SITE
        ]
        if returns.startswith("tuple"):
            returns, parameters = "void", [*parameters, "float *result"]
        else:
            returns = _TYPES[returns]
        declared = [f"{kind} v_{name} = 0;" for name, kind in self.locals.items()]
        lines = "\n".join(f"    {line}" for line in declared + body)
        note = (
            f"/* {' '.join(summary.replace('²', '^2').split())} */\n"
            if (summary := ast.get_docstring(self.tree))
            else ""
        )
        head = f"static {returns} {_c_name(self.tree.name)}({', '.join(parameters)})"
        return f"{note}{head}\n{{\n{lines}\n}}\n"

    def refuse(self, node: Any) -> Any:
        raise NotImplementedError(
            f"{self.tree.name} has syntax with no C form: {ast.unparse(node)}"
        )

    def block(self, statements: list[Any]) -> list[str]:
        return [line for statement in statements for line in self.statement(statement)]

    def braced(self, head: str, lines: list[str]) -> list[str]:
        return [f"{head}{{", *(f"    {line}" for line in lines), "}"]

    def statement(self, node: Any) -> list[str]:
        match node:
            case ast.Expr(ast.Constant(str())):
                return []
            case ast.Expr(ast.Call()):
                return [f"{self.value(node.value)[0]};"]
            case ast.Return(None):
                return ["return;"]
            case ast.Break() | ast.Continue():
                return [f"{ast.unparse(node)};"]
            case ast.Return(ast.Tuple(values)):
                return [
                    *(f"result[{k}] = {self.value(v)[0]};" for k, v in enumerate(values)),
                    "return;",
                ]
            case ast.Return(value) if value:
                return [f"return {self.value(value)[0]};"]
            case ast.AugAssign(target, operator, value):
                return self.assign(target, *self.value(ast.BinOp(target, operator, value)))
            case ast.AnnAssign(target, _, value) if value:
                return self.assign(target, *self.value(value))
            case ast.If(test, body, otherwise):
                lines = self.braced(f"if ({self.bare(test)}) ", self.block(body))
                return lines + (self.braced("else ", self.block(otherwise)) if otherwise else [])
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), [*first, last]), body, []) if (
                len(first) < 2
            ):
                self.temporaries += 1
                counter = f"turn{self.temporaries}" if name == "_" else f"v_{name}"
                if name != "_":
                    self.locals.setdefault(name, "int")
                begin = (
                    "int " * (name == "_")
                ) + f"{counter} = {self.value(first[0])[0] if first else 0}"
                return self.braced(
                    f"for ({begin}; {counter} < {self.value(last)[0]}; {counter}++) ",
                    self.block(body),
                )
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                texts = [self.value(value) for value in values]
                lines = [f"const {kind} new{k} = {text};" for k, (text, kind) in enumerate(texts)]
                for k, (place, (_, kind)) in enumerate(zip(targets, texts, strict=True)):
                    lines += self.assign(place, f"new{k}", kind)
                return self.braced("", lines)
            case ast.Assign([ast.Tuple(targets)], ast.Call(ast.Name(name), arguments, [])):
                call = f"{_c_name(name)}({self.passed(arguments)}, got);"
                lines = [
                    line
                    for k, t in enumerate(targets)
                    for line in self.assign(t, f"got[{k}]", "float")
                ]
                return self.braced("", [f"float got[{len(targets)}];", call, *lines])
            case ast.Assign(targets, value):
                return [
                    line for target in targets for line in self.assign(target, *self.value(value))
                ]
        return list(self.refuse(node))

    def assign(self, target: Any, text: str, kind: str) -> list[str]:
        if isinstance(target, ast.Name):
            if target.id == "_":
                return []
            if (self.arguments.get(target.id) or self.locals.setdefault(target.id, kind)) != kind:
                self.refuse(target)
        elif kind == "int":
            text = f"(float){text}"
        return [f"{self.value(target)[0]} = {text};"]

    def passed(self, arguments: list[Any]) -> str:
        return ", ".join(text for text, kind in map(self.value, arguments) if kind != _SITE)

    def bare(self, node: Any) -> str:
        text = self.value(node)[0]
        return text[1:-1] if isinstance(node, ast.Compare | ast.BoolOp) else text

    def value(self, node: Any) -> tuple[str, str]:
        """The C text, and its type."""
        match node:
            case ast.Constant(float() as number):
                return f"{number!r}f", "float"
            case ast.Constant(int() as number):
                return str(int(number)), "int"
            case ast.Name(name) if kind := self.arguments.get(name) or self.locals.get(name):
                return f"v_{name}", kind
            case ast.Name(name) if isinstance(
                constant := self.function.__globals__.get(name), int | float
            ):
                return self.value(ast.Constant(constant))
            case ast.Attribute(ast.Name("np"), "nan"):
                return "NAN", "float"
            case ast.Subscript(ast.Name(name), index) if self.value(index)[1] == "int":
                return f"v_{name}[{self.value(index)[0]}]", "float"
            case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                text, kind = self.value(operand)
                return f"({_OPERATORS[type(operator)]}{text})", kind
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                (a, kind), (b, other) = self.value(left), self.value(right)
                if kind == other and _ONLY_FOR.get(type(operator), kind) == kind:
                    return f"({a} {_OPERATORS[type(operator)]} {b})", kind
            case ast.Compare(left, [comparison], [right]) if type(comparison) in _OPERATORS:
                a, b = self.value(left)[0], self.value(right)[0]
                return (
                    f"(!isnan({a}))"
                    if a == b and isinstance(comparison, ast.Eq)
                    else f"({a} {_OPERATORS[type(comparison)]} {b})"
                ), "int"
            case ast.BoolOp(joiner, values):
                return "(" + f" {_OPERATORS[type(joiner)]} ".join(
                    self.value(v)[0] for v in values
                ) + ")", "int"
            case ast.IfExp(test, chosen, otherwise):
                text, kind = self.value(chosen)
                return f"({self.value(test)[0]} ? {text} : {self.value(otherwise)[0]})", kind
            case ast.Call(callee, arguments, []):
                name, texts = ast.unparse(callee), self.passed(arguments)
                if name in ("int", "float"):
                    return f"({name}){texts}", name
                if name in _LIBM:
                    return f"{_LIBM[name]}({texts})", "float"
                if inspect.isfunction(function := self.function.__globals__.get(name)):
                    return f"{_c_name(name)}({texts})", _TYPES[
                        ast.unparse(_parse(function).returns)
                    ]
        return tuple(self.refuse(node))


@cache
def float32_kernel(entry: Any) -> Callable[..., None]:
    """`entry` compiled with every float literal and constant in single precision."""

    class Narrow(ast.NodeTransformer):
        def visit_Constant(self, node: ast.Constant) -> Any:
            return (
                ast.Call(ast.Name("float", ast.Load()), [node], [])
                if isinstance(node.value, float)
                else node
            )

    compiled: dict[str, Callable[..., None]] = {}
    for name, function in _callees_first(entry, {}).items():
        # Each function keeps its own module's constants: two modules may use one name.
        space: dict[str, Any] = {
            k: np.float32(v) if isinstance(v, float) else v for k, v in function.__globals__.items()
        }
        space |= compiled | {"float": np.float32}
        tree = Narrow().visit(_parse(function))
        tree.decorator_list, tree.returns = [], None
        exec(compile(ast.fix_missing_locations(ast.Module([tree], [])), name, "exec"), space)
        compiled[name] = numba.njit(error_model="numpy")(space[name])
    return compiled[entry.__name__]
