"""Which of a notebook's cells would read another value if they were run again after the last one."""

import ast
import symtable


def _global_reads(table):
    """The global names that a function, class or comprehension reads, with those of the scopes inside it."""
    own = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() and symbol.is_referenced()}
    return own.union(*map(_global_reads, table.get_children()))


def _names(node):
    """The global names that some code reads, and those that it binds."""
    table = symtable.symtable(ast.unparse(node), "cell", "exec")
    binds = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_assigned() or symbol.is_imported()}
    if isinstance(node, ast.AugAssign):
        return _global_reads(table) | binds, binds
    return _global_reads(table), binds


def _steps(statements):
    """The statements in their order, with each loop, branch and block taken apart."""
    for node in statements:
        if isinstance(node, ast.For):
            yield ast.Assign([node.target], node.iter, lineno=0)
        elif isinstance(node, ast.If | ast.While):
            yield ast.Expr(node.test)
        elif isinstance(node, ast.With):
            yield ast.With(node.items, [ast.Pass()], lineno=0)
        else:
            yield node
            continue
        yield from _steps([*node.body, *getattr(node, "orelse", [])])


def rebound(cells):
    """For each name that a cell takes from earlier cells and that it or a later one binds again, those two cells."""
    used_by, taken, bound = {}, [], []  # `used_by` has the names that each function reads when it is called
    for cell in cells:
        takes, binds = set(), set()
        for step in _steps(ast.parse(cell).body):
            reads, new = _names(step)
            if isinstance(step, ast.FunctionDef | ast.ClassDef):
                used_by[step.name], reads = reads, set()
            while more := set().union(*(used_by.get(name, ()) for name in reads)) - reads:
                reads |= more
            takes, binds = takes | (reads - binds), binds | new
        taken.append(takes)
        bound.append(binds)
    return [
        (name, reader, binder)
        for reader, names in enumerate(taken)
        for name in sorted(names)
        for binder in range(reader, len(cells))
        if name in bound[binder] and any(name in earlier for earlier in bound[:reader])
    ]
