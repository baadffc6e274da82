"""How large a certifier may be. The back ends rely on these, and docs/language.md states them."""

MAX_BYTES = 2**20
MAX_IMPORTS = 32
# Levels of an expression, counted through the functions that it calls. A back end that takes
# eight Python frames a level still stays under the interpreter's recursion limit.
MAX_DEPTH = 100
# Operations in a function or a rule, once its calls are written out.
MAX_SIZE = 50_000
# Factors in one product, once calls are written out: squaring doubles a number's digits.
MAX_DEGREE = 1_000
# Of one `iterate`. Each counts towards MAX_SIZE.
MAX_STEPS = 1_000
MAX_DIGITS = 400
MAX_EXPONENT = 300
MAX_ERRORS = 100
# How often one traversal may replace the same neuron.
MAX_REPLACEMENTS = 100
